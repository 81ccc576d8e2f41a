"""Permission requests of the real agents, read whole and answered from outside their panes."""

import hashlib
import json
import os
import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from nonet.app.screens.inbox.state import MIN_DISPLAY_SECONDS
from nonet.model.approval import Answer
from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.inbox import AnswerRequest
from nonet.protocol.panes import CreatePanes
from nonet.protocol.terminals import SendKeys
from nonet.util import paths
from nonet.util.errors import NonetError
from tests.real_agents.accounts import configure_agents
from tests.real_agents.tool_model import ToolModel

AGENTS = ["claude", "codex", "gemini", "opencode"]
ALLOW_KEYS = {"claude": b"1", "codex": b"y", "gemini": b"1", "opencode": b"\r"}
CELL_SIZE = (39, 11)  # nine panes at 150x40
LONG_COMMAND = (
    "find . -name '*.py' -not -path './.git/*' | sort | xargs grep -n 'def total' > matches.txt \\\n"
    "  && echo 'the second line, which a small pane never shows' >> matches.txt"
)


@pytest.fixture
def model(real_agents, nonet, home):
    model = ToolModel()
    os.environ.update(configure_agents(home, model.url))
    os.environ["OPENCODE_PERMISSION"] = json.dumps({"edit": "ask"})
    paths.create_private_directory(paths.get_config_directory())
    paths.get_config_path().write_text('[agents.codex]\nargs = ["-s", "read-only", "-a", "on-request"]\n')
    nonet.send_request(SetDirectoryTrust(True))
    yield model
    model.shutdown()


def build_command_call(agent, command):
    reason = "It checks the change"
    escalation = {"justification": reason, "sandbox_permissions": "require_escalated"}
    return {
        "claude": ("Bash", {"command": command, "description": reason}),
        "codex": ("exec_command", {"cmd": command, **escalation}),
        "gemini": ("run_shell_command", {"command": command}),
        "opencode": ("bash", {"command": command, "description": reason}),
    }[agent]


def build_edit_responses(agent, clone, old, new):
    """Return the responses that replace the whole lines `old` with `new` in cart.py."""
    path = f"{clone}/cart.py"
    hunk = "\n".join([*(f"-{line}" for line in old.split("\n")), *(f"+{line}" for line in new.split("\n"))])
    patch = f"*** Begin Patch\n*** Update File: cart.py\n@@\n{hunk}\n*** End Patch"
    replacement = {"file_path": path, "old_string": old, "new_string": new}
    return {
        "claude": [[("Read", {"file_path": path})], [("Edit", replacement)]],
        "codex": [[("exec_command", {"cmd": f"apply_patch <<'END'\n{patch}\nEND"})]],
        "gemini": [[("replace", replacement | {"instruction": "Change the total"})]],
        "opencode": [[("edit", {"filePath": path, "oldString": old, "newString": new})]],
    }[agent]


def wait_for_request(nonet, real_agents, name, *previous):
    """Return the JSON of the first answerable request of the pane `name` that is not among `previous`."""
    known_ids = [item["request_id"] for item in previous]

    def has_request():
        request = nonet.get_pane(name).request
        return request and request.can_answer and request.id not in known_ids

    real_agents.wait_until(name, has_request)
    return next(item for item in nonet.run_json("inbox") if item["pane"] == name)


def start_script_in_small_pane(real_agents, model, script):
    real_agents.send_message("tax", script)
    real_agents.wait_until("tax", lambda: script in model.last_requests)
    real_agents.resize_panes(*CELL_SIZE)


def answer_item(nonet, item, *arguments):
    nonet.run_command("answer", item["pane"], *arguments, "--request", item["request_id"])


@pytest.mark.parametrize("agent", AGENTS)
def test_command_and_edit_are_read_whole_and_answered(nonet, real_agents, model, agent):
    real_agents.start_agent("tax", agent=agent)
    clone = nonet.get_pane("tax").path
    model.scripts["add-tax"] = [
        [build_command_call(agent, LONG_COMMAND)],
        *build_edit_responses(agent, clone, "    return sum(cart)", "    return sum(cart) * 1.2"),
        [build_command_call(agent, "touch denied.txt")],
    ]
    start_script_in_small_pane(real_agents, model, "add-tax")

    command = wait_for_request(nonet, real_agents, "tax")
    assert command["kind"] == "permission" and LONG_COMMAND in command["text"]
    answer_item(nonet, command, "allow")
    edit = wait_for_request(nonet, real_agents, "tax", command)
    assert edit["text"].startswith("Edit cart.py:") and "\n+    return sum(cart) * 1.2" in edit["text"]
    nonet.kill_server()
    edit = wait_for_request(nonet, real_agents, "tax", command, edit)
    answer_item(nonet, edit, "allow")
    last = wait_for_request(nonet, real_agents, "tax", command, edit)
    answer_item(nonet, last, "deny", "--reason", "Leave that file alone")

    real_agents.wait_until("tax", lambda: "Leave that file alone" in model.last_requests["add-tax"])
    assert "second line" in (clone / "matches.txt").read_text()
    assert "* 1.2" in (clone / "cart.py").read_text()
    assert not (clone / "denied.txt").exists()


@pytest.mark.parametrize("agent", AGENTS)
def test_parallel_calls_are_answered_one_at_a_time(nonet, real_agents, model, agent):
    real_agents.start_agent("tax", agent=agent)
    model.scripts["three-files"] = [[build_command_call(agent, f"touch file{n}") for n in range(3)]]
    start_script_in_small_pane(real_agents, model, "three-files")

    items = []
    for decision in ("allow", "allow", "deny"):
        items.append(wait_for_request(nonet, real_agents, "tax", *items))
        if decision == "deny" and agent != "gemini":  # gemini runs none before all are decided
            real_agents.wait_until("tax", lambda: len(list(nonet.get_pane("tax").path.glob("file?"))) == 2)
        answer_item(nonet, items[-1], decision)

    real_agents.wait_for_state("tax", "idle")
    names = [re.search(r"file\d", item["text"])[0] for item in items]
    created = {path.name for path in nonet.get_pane("tax").path.glob("file?")}
    assert len(set(names)) == 3 and created <= set(names[:2])


def test_questions_and_plans_of_a_sandboxed_claude_are_answered(nonet, real_agents, model, home):
    nonet.send_request(CreatePanes("tax", "claude", sandbox=True))
    real_agents.wait_for_state("tax", "idle")
    options = [{"label": label, "description": f"Use {label}"} for label in ("Postgres", "SQLite")]
    question = {"question": "Which database?", "header": "DB", "multiSelect": False, "options": options}
    model.scripts["ask-me"] = [[("AskUserQuestion", {"questions": [question]})], [("EnterPlanMode", {})]]
    real_agents.send_message("tax", "ask-me")

    item = wait_for_request(nonet, real_agents, "tax")
    assert (item["kind"], item["text"].split("\n")[:2]) == (
        "question",
        ["Which database?", "- Postgres: Use Postgres"],
    )
    answer_item(nonet, item, "allow", "--reply", "DuckDB please")
    real_agents.wait_until("tax", lambda: not model.scripts["ask-me"])
    real_agents.wait_for_state("tax", "idle")
    assert "DuckDB please" in model.last_requests["ask-me"]

    plan_path = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", model.last_requests["ask-me"])[0]
    model.scripts["plan-it"] = [
        [("Write", {"file_path": plan_path, "content": "# Add tax\n\n1. Multiply the total\n"})],
        [("ExitPlanMode", {})],
    ]
    real_agents.send_message("tax", "plan-it")
    plan = wait_for_request(nonet, real_agents, "tax", item)
    assert "Multiply the total" in plan["text"]
    answer_item(nonet, plan, "allow")
    real_agents.wait_until("tax", lambda: "approved your plan" in model.last_requests["plan-it"])


def test_users_own_hook_still_runs_in_a_resumed_codex(nonet, real_agents, model, home):
    hook = {"async": False, "command": f"touch {home}/hook-ran", "timeout": 60, "type": "command"}
    identity = json.dumps({"event_name": "permission_request", "hooks": [hook]}, separators=(",", ":"))
    with (config_path := home / ".codex/config.toml").open("a") as config:
        config.write(f"""
[[hooks.PermissionRequest]]
hooks = [{{ type = "command", command = "{hook["command"]}", timeout = 60 }}]
[hooks.state."{config_path}:permission_request:0:0"]
trusted_hash = "sha256:{hashlib.sha256(identity.encode()).hexdigest()}"
""")
    real_agents.start_agent("tax", agent="codex", prompt="hello")
    real_agents.wait_until("tax", lambda: nonet.get_pane("tax").reply)
    nonet.run_command("restart", "tax")
    model.scripts["one-file"] = [[build_command_call("codex", "touch allowed.txt")]]
    real_agents.send_message("tax", "one-file")

    answer_item(nonet, wait_for_request(nonet, real_agents, "tax"), "allow")

    real_agents.wait_until("tax", (nonet.get_pane("tax").path / "allowed.txt").exists)
    assert (home / "hook-ran").exists()


def start_nine_agents(nonet, real_agents, agents):
    """Return each pane's agent by the pane's name."""
    agents_by_name = {f"{agent}{number}": agent for number, agent in enumerate(agents)}
    for name, agent in agents_by_name.items():
        real_agents.start_agent(name, agent=agent)
    return agents_by_name


def test_fourteen_approvals_take_fourteen_keys(nonet, real_agents, model):
    agents = start_nine_agents(nonet, real_agents, ["claude", "codex"] * 4 + ["claude"])
    texts = {}  # by marker: all the text of that request
    for index, (name, agent) in enumerate(agents.items()):
        command = f"{LONG_COMMAND} && touch done-{name}"
        texts[f"done-{name}"] = command
        model.scripts[f"task-{name}"] = [[build_command_call(agent, command)]]
        if index < 5:
            texts[f"rate_{name}"] = new = f"    rate_{name} = 0.2\n    return round(sum(cart) * 1.2, 2)"
            clone = nonet.get_pane(name).path
            model.scripts[f"task-{name}"] += build_edit_responses(agent, clone, "    return sum(cart)", new)
    app = nonet.open_app(size=(150, 40))
    for name in agents:
        real_agents.send_message(name, f"task-{name}")
    app.wait_until(lambda: all(pane.request for pane in nonet.list_panes().values()))
    app.press_after_prefix("i")

    def read_detail():
        return re.sub(r"\d+ \+ |[\s│↪+]", "", "\n".join(line[57:] for line in app.text.split("\n")[1:-1]))

    def find_displayed_marker():
        detail = read_detail()
        shown = (marker for marker, text in texts.items() if re.sub(r"\s", "", text) in detail)
        return next(shown, None) if "y allow" in app.text else None

    for _ in range(14):
        del texts[app.wait_until(find_displayed_marker, "a whole request")]
        reading_end_time = time.monotonic() + 2 * MIN_DISPLAY_SECONDS
        app.wait_until(lambda: time.monotonic() > reading_end_time)  # noqa: B023
        app.send_keys("y")

    app.wait_until(lambda: all(pane.status.state == "idle" for pane in nonet.list_panes().values()))
    for index, name in enumerate(agents):
        clone = nonet.get_pane(name).path
        assert (clone / f"done-{name}").exists()
        assert (f"rate_{name}" in (clone / "cart.py").read_text()) == (index < 5)


class RandomAnswerer:
    """Answers the requests of one pane, each in a way that is chosen at random, until all panes are done."""

    def __init__(self, nonet, real_agents, name, agent, outcomes):
        self.nonet, self.real_agents, self.name, self.agent = nonet, real_agents, name, agent
        self.outcomes = outcomes  # by marker: how it was answered, and whether it was allowed
        self.random, self.old_ids = random.Random(name), []
        self.app = type(real_agents)(nonet, None).app

    def try_answer(self, request_id, is_allowed):
        try:
            self.nonet.send_request(AnswerRequest(self.name, request_id, Answer(is_allowed)))
        except NonetError as error:
            assert error.code in ("request_closed", "request_has_input"), error
            return False
        return True

    def wait_for_request(self):
        def find_request():
            pane = self.nonet.get_pane(self.name)
            if pane.status.state == "idle" and not pane.status.queued_count:  # A denial ended its turn.
                self.real_agents.send_message(self.name, f"count-{self.name}")
            self.request = pane.request
            return self.request and self.request.can_answer and self.request.id not in self.old_ids

        self.real_agents.wait_until(self.name, lambda: time.sleep(0.2) or find_request())
        return self.request

    def answer_next_request(self):
        request = self.wait_for_request()
        marker, is_allowed = re.search(r"mark-\w+", request.text)[0], self.random.random() < 0.75
        route = self.random.choice(["inbox", "inbox", "pane", "both"])
        for old_id in self.old_ids[-1:]:
            assert not self.try_answer(old_id, not is_allowed)
        time.sleep(self.random.uniform(0, 0.5))
        if route == "inbox":
            assert self.try_answer(request.id, is_allowed)
        else:
            time.sleep(1.2)  # claude ignores a key that closely follows a message
            key = ALLOW_KEYS[self.agent] if is_allowed else b"\x1b"
            self.app.send_request(SendKeys(self.nonet.get_pane(self.name).id, [key]))
            if route == "both" and self.try_answer(request.id, not is_allowed):
                route, is_allowed = "inbox, after an ignored key", not is_allowed
        assert marker not in self.outcomes
        self.outcomes[marker] = route, is_allowed
        self.old_ids.append(request.id)

    def answer_requests(self, total_count):
        while len(self.outcomes) < total_count:
            self.answer_next_request()


def test_two_hundred_answers_each_reach_only_their_own_request(nonet, real_agents, model):
    agents = start_nine_agents(nonet, real_agents, ["claude"] * 4 + ["codex"] * 3 + ["gemini", "opencode"])
    for name, agent in agents.items():
        calls = [build_command_call(agent, f"touch mark-{name}_{number}") for number in range(300)]
        batch_size = 2 if agent == "claude" else 1  # The others' denial would cancel an allowed call.
        model.scripts[f"count-{name}"] = [calls[i : i + batch_size] for i in range(0, 300, batch_size)]
    outcomes = {}
    answerers = [RandomAnswerer(nonet, real_agents, *pair, outcomes) for pair in agents.items()]

    for answerer in answerers:
        answerer.wait_for_request()
    real_agents.resize_panes(*CELL_SIZE)

    with ThreadPoolExecutor(len(answerers)) as executor:
        for future in [executor.submit(answerer.answer_requests, 200) for answerer in answerers]:
            future.result()

    for answerer in answerers:  # The last allowed command has run once the next request is open.
        answerer.wait_for_request()
    created = {path.name for pane in nonet.list_panes().values() for path in pane.path.glob("mark-*")}
    print(
        len(outcomes),
        "requests:",
        Counter(outcomes.values()),
        Counter(name[5:].split("_")[0] for name in outcomes),
    )
    assert created == {marker for marker, (_, is_allowed) in outcomes.items() if is_allowed}
