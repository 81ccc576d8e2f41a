"""Failed and interrupted turns, through the real server."""

import psutil
import pytest

from nonet.protocol.failures import ContinuePanes
from nonet.protocol.panes import CreatePanes, RestartPanes
from nonet.protocol.session import StopSession
from tests.support.errors import raises_code
from tests.support.waiting import wait_until

RATE_LIMIT = "API Error: 429 Too Many Requests"


@pytest.fixture
def outage(home):
    (path := home / "outage").write_text(RATE_LIMIT)
    return path


def test_failed_pane_holds_its_queue_until_continue(nonet, agents, outage):
    agents.start_agent("tax", prompt="work on tax", state="working")
    agents.send_message("tax", "second")
    agents.finish_turn("tax")

    result = nonet.run_unchecked("wait", "tax", "--for", "idle")
    assert (result.returncode, result.stdout) == (1, "tax failed\n")
    assert nonet.run_json("ls")[0]["failure"] == {
        "kind": "rate_limit",
        "message": RATE_LIMIT,
        "resets_at": None,
    }
    with raises_code("message_not_delivered"):
        agents.send_message("tax", "third", wait=True)
    assert agents.read_received_messages("tax") == ["work on tax"]

    outage.unlink()
    assert nonet.run_command("continue", "--all") == "tax\n"
    assert nonet.run_command("wait", "tax") == "tax idle\n"
    _, continuation, *queued = agents.read_received_messages("tax")
    assert continuation.endswith("work on tax") and queued == ["second", "third"]


@pytest.mark.parametrize("method", ["now", "typed", "skip"])
def test_user_resumes_a_failed_pane(nonet, agents, outage, method):
    agents.start_agent("tax", prompt="first", state="failed")
    agents.send_message("tax", "queued")
    outage.unlink()

    if method == "now":
        agents.send_message("tax", "mine", now=True)
    elif method == "typed":
        agents.send_keys("tax", "mine", "\r")
    else:
        nonet.send_request(ContinuePanes("tax", skip=True))

    agents.wait_for_messages("tax", ["first", *["mine"] * (method != "skip"), "queued"])
    assert agents.get_status("tax").failure is None


def test_each_failed_turn_alerts_once(nonet, agents, outage, home):
    (alerts_path := home / "alerts").touch()
    agents.configure(settings=f"""on_attention = 'echo "$NONET_EVENT $NONET_DETAIL" >> {alerts_path}'""")
    agents.start_agent("tax", prompt="first", state="failed")
    wait_until(alerts_path.read_text)

    nonet.send_request(RestartPanes("tax", False))
    nonet.send_request(ContinuePanes("tax"))

    wait_until(lambda: len(agents.read_received_messages("tax")) == 2 <= alerts_path.read_text().count("\n"))
    assert alerts_path.read_text().splitlines() == [f"failed has failed: rate limit: {RATE_LIMIT}"] * 2


def test_failed_attempt_cannot_win_a_race(nonet, attempts, outage):
    attempts.create_attempts(2, race=True)
    attempts.end_turn("fix-1", {"cart.py": "good\n"})
    attempts.wait_for_state("fix-1", "failed")
    outage.unlink()

    attempts.end_turn("fix-2", {"cart.py": "good too\n"})

    nonet.wait_for_pane("fix-2", lambda pane: pane.attempt.race == "won")
    assert nonet.get_pane("fix-1").attempt.race == "lost"
    assert attempts.get_results() == ["failed", "passed"]


def kill_session(nonet):
    """End the keeper, the server and the programs at once, as a power cut does."""
    keeper = psutil.Process(nonet.welcome.keeper_pid)
    processes = [keeper, *keeper.children(recursive=True)]
    for method in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            method(process)
    wait_until(lambda: not any(process.is_running() for process in processes[:1]))


@pytest.mark.parametrize("ending", ["stop", "reboot"])
def test_cut_off_turn_returns_as_interrupted_and_unread_marks_survive(nonet, agents, ending):
    agents.start_agent("docs", prompt="quick")
    nonet.wait_for_pane("docs", lambda pane: pane.status.unread)
    agents.start_agent("tax", prompt="work on tax", state="working")
    agents.send_message("tax", "queued")
    state_path = nonet.load_record("tax").clone.state_directory / "agent.json"
    wait_until(lambda: '"active":true' in state_path.read_text())

    nonet.send_request(StopSession()) if ending == "stop" else kill_session(nonet)
    agents.attach()

    agents.wait_for_state("tax", "failed")
    agents.wait_for_state("docs", "idle")
    assert agents.get_status("tax").failure.kind == "interrupted"
    assert agents.get_status("docs").unread
    assert agents.read_received_messages("tax") == ["work on tax"]


def test_continue_starts_a_stopped_pane(nonet, agents):
    nonet.send_request(CreatePanes("tax", "scripted", "work on tax"))
    agents.wait_for_state("tax", "working")
    nonet.send_request(StopSession())

    assert nonet.send_request(ContinuePanes("--all")) == ["tax"]

    wait_until(lambda: len(agents.read_received_messages("tax")) == 2)
    agents.wait_for_state("tax", "idle")
