"""Presses every key that the docs list, in the real app, and checks that it has its effect.

The keys come from the docs and the effects are read from the screen, so nothing here depends on the app's
action tables. A documented key without a case fails, and so does a case without a documented key.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nonet.clones.checkpoints import create_checkpoint
from nonet.model.terminal import Clipboard
from nonet.protocol.panes import CreatePanes, RemovePanes
from nonet.util import paths
from tests.support.terminal import PREFIX

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
ESCAPE = "\x1b[27u"
KEY_SEQUENCES = {
    "↑": "\x1b[A",
    "↓": "\x1b[B",
    "→": "\x1b[C",
    "←": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
    "delete": "\x1b[3~",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
    "shift+tab": "\x1b[Z",
    "tab": "\t",
    "enter": "\r",
    "space": " ",
    "esc": ESCAPE,
    "escape": ESCAPE,
}
CURSOR = "‸"


def encode_key(label):
    """Return what a terminal sends for the key that the docs write as `label`."""
    if match := re.fullmatch(r"(?:\^|Ctrl\+)(\w)", label):
        return chr(ord(match[1]) & 0x1F)
    if match := re.fullmatch(r"Alt\+(.)", label):
        return f"\x1b{match[1]}"
    return KEY_SEQUENCES.get(label.lower()) or (label if len(label) == 1 else KEY_SEQUENCES[label])


def parse_key_labels(text):
    text = re.sub(
        r"`(\d)`-`(\d)`", lambda m: " ".join(f"`{n}`" for n in range(int(m[1]), int(m[2]) + 1)), text
    )
    text = text.replace("arrows", "`↑` `↓` `←` `→`")
    return [quoted or word for quoted, word in re.findall(r"`([^` ]+)`|\b([A-Z]\w+)", text)]


def read_table_rows(file_name, first_heading):
    """Return the cells of each row of the tables in `file_name` whose first column is `first_heading`."""
    text = (DOCS_DIRECTORY / file_name).read_text()
    tables = re.findall(rf"^\| (?:{first_heading}) \|.*\n\|[-|]+\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [[cell.strip() for cell in row.split("|")[1:-1]] for table in tables for row in table.splitlines()]


def read_grid_keys():
    """Return the input sequences of each action. One that has no key is run from the palette."""
    return {
        name.strip("`"): [PREFIX + encode_key(label) for label in parse_key_labels(prefixed)]
        + [encode_key(label) for label in parse_key_labels(unprefixed)]
        or [f"{PREFIX}:{description}\r"]
        for prefixed, unprefixed, description, name in read_table_rows("keys.md", "after the prefix")
    }


def read_review_keys():
    return {
        name.strip("`").removeprefix("review."): [encode_key(label) for label in parse_key_labels(keys)]
        for keys, _, name in read_table_rows("keys.md", "keys")
        if name.startswith("`review.")
    }


def read_unnamed_keys(file_name):
    """Return the input sequence of each key in the table of keys in `file_name`, by the key's label."""
    rows = read_table_rows(file_name, "keys?")
    return {label: [encode_key(label)] for row in rows for label in parse_key_labels(row[0])}


def read_checkpoint_keys():
    text = (DOCS_DIRECTORY / "clones.md").read_text()
    paragraph = re.search(r"[Pp]refix `c`(.*?)\n\n", text, re.DOTALL)[1]
    return {label: [encode_key(label)] for label in re.findall(r"`(Enter|Esc|Tab|Space|.)`", paragraph)}


class Case(NamedTuple):
    """The effect of a key. A condition is a function, or a pattern that `KeyTester.read_screen` matches."""

    expected: str | Callable
    """A condition that is false before the key and true after it."""
    setup: str | Callable = ""
    """Keys to send, or a function to call, before the key."""
    ready: str | Callable = ""
    """A condition that shows that `setup` has taken effect."""
    then: str = ""
    """Keys to send straight after the key, to make its effect visible."""
    cleanup: str | Callable = ""


def match_absence(pattern):
    return rf"\A(?![\s\S]*{pattern})"


def expect_dialog(title, **options):
    return Case(re.escape(title), cleanup=ESCAPE, **options)


class KeyTester:
    def __init__(self, app):
        self.app = app

    def read_screen(self):
        """Return the screen's text with `CURSOR` inserted at the cursor, then a line for each copied text."""
        lines = self.app.emulator.get_lines()
        if self.app.emulator.is_mode_set(25):
            x, y = self.app.emulator.cursor
            lines[y] = f"{lines[y][:x]:{x}}{CURSOR}{lines[y][x:]}"
        copied = [event for event in self.app.signals if isinstance(event, Clipboard)]
        return "\n".join([*lines, *(f"copied: {event.content.decode()}" for event in copied)])

    def check_keys(self, documented_keys, cases, reset=None):
        """Run `cases` in order, each with all its `documented_keys`. `reset` is run before each key."""
        assert documented_keys.keys() == cases.keys()
        for name, case in cases.items():
            for key in documented_keys[name]:
                if reset:
                    self._run_step(reset.setup)
                    self.app.wait_until(
                        lambda: self._evaluate_condition(reset.expected), f"the reset before {name}"
                    )
                self._check_key(name, key, case)

    def _check_key(self, name, key, case):
        self.app.signals.clear()
        self._run_step(case.setup)
        self.app.wait_until(
            lambda: self._evaluate_condition(case.ready) and not self._evaluate_condition(case.expected),
            f"the setup of {name}",
        )
        self.app.send_keys(key, case.then)
        self.app.wait_until(
            lambda: self._evaluate_condition(case.expected), f"{case.expected} after {name} ({key!r})"
        )
        self._run_step(case.cleanup)
        if case.cleanup:
            self.app.wait_until(lambda: not self._evaluate_condition(case.expected), f"the cleanup of {name}")

    def _run_step(self, step):
        step() if callable(step) else self.app.send_keys(step)

    def _evaluate_condition(self, condition):
        return condition() if callable(condition) else re.search(condition, self.read_screen(), re.MULTILINE)


def install_editor(home):
    """Install a program named `edit`, which prints its arguments and waits for Enter."""
    (home / "bin/edit").write_text('#!/bin/sh\necho "editing $*"; read line\n')
    (home / "bin/edit").chmod(0o755)


def format_assignments(name, count, edits=None):
    return "".join(f"{(edits or {}).get(line, f'{name}_{line} = {line}')}\n" for line in range(1, count + 1))


def test_grid_and_compare_keys_have_their_effect(attempts, nonet, source, home):
    """The two screens share a session, because both need nine panes."""
    install_editor(home)
    names = attempts.create_attempts(9)
    files = {"fix-1": {"cart.py": "good\n"}, "fix-2": {"cart.py": "bad\n", "new.txt": "new\n"}}
    for name in names:
        attempts.end_turn(name, files.get(name, {}))
    attempts.wait_for_results("passed", "failed", *["no change"] * 7)
    nonet.send_request(CreatePanes("extra", command=["cat"], lane="second"))
    nonet.send_request(CreatePanes("last", command=["cat"], lane="third", here=True))
    app = nonet.open_app(size=(160, 32), env={"EDITOR": "edit"})
    tester = KeyTester(app)
    original_pids = {}

    def set_up_focus(slot):
        return {"setup": f"\x1b{slot}", "ready": f"▌{slot} "}

    def set_up_selection(number):
        return {"setup": str(number), "ready": f"▌{number} "}

    def edit_second_attempt():
        attempts.get_clone("fix-2").write_file("later.txt", "later\n")

    def fail_first_attempt():
        (home / "outage").write_text("Overloaded")
        attempts.send_message("fix-1", "fail")
        attempts.wait_for_state("fix-1", "failed")
        (home / "outage").unlink()

    def has_recovered():
        return attempts.get_status("fix-1").state == "idle" and "✗ 1 failed" not in app.text

    def merge_extra_pane():
        attempts.get_clone("extra").write_file("cart.py", "good\n")
        nonet.run_command("merge", "extra")

    def add_remote():
        source.run_git("remote", "add", "origin", source.path)
        source.run_git("config", "branch.main.remote", "origin")
        source.run_git("config", "branch.main.merge", "refs/heads/main")
        app.send_keys("\x1b6")

    def has_fetched():
        return "fix-6: " in app.text and (source.path / ".git/refs/remotes/origin/main").exists()

    def record_pid():
        app.send_keys("\x1b4")
        attempts.wait_for_state("fix-4", "idle")
        original_pids["fix-4"] = nonet.get_pane("fix-4").pid

    def has_restarted():
        return nonet.get_pane("fix-4").pid not in (0, None, original_pids["fix-4"])

    def open_second_app():
        tester.app = nonet.open_app(size=(300, 10))

    def prevent_demo():
        """Make `nonet demo` fail at once, with an error that names this path: the whole demo is slow."""
        (paths.get_data_directory() / "demo").touch()
        open_second_app()

    def has_exited():
        return not tester.app.exchange_bytes(0)

    app.press_after_prefix("g")
    app.wait_for_text("9 attempts")
    tester.check_keys(
        read_unnamed_keys("attempts.md"),
        {
            **{
                str(number): Case(f"▌{number} ", **set_up_selection(number % 9 + 1))
                for number in range(1, 10)
            },
            "j": Case("▌2 ", **set_up_selection(1)),
            "k": Case("▌1 ", **set_up_selection(2)),
            "Tab": Case("▌ cart.py", cleanup="q"),
            "d": Case("fix-1 → fix-2", **set_up_selection(1), cleanup="1d"),
            "Space": Case("1 file marked", **set_up_selection(1), cleanup=" "),
            "c": expect_dialog("─ Combine ─"),
            "C": Case("fix-2 .* failed", edit_second_attempt, "fix-2 .* unchecked"),
            "v": Case("0/1 viewed", cleanup="q"),
            "Enter": Case(r"\d/1 viewed[\s\S]*Picked fix-1", cleanup="q"),
            "u": Case(match_absence("picked"), ready="fix-1 .* picked"),
            "V": Case("is reviewing fix-1"),
            "g": Case(r"▌3 [\s\S]*─ fix-3 ─", **set_up_selection(3)),
        },
    )
    project_file = source.path / ".nonet.toml"
    tester.check_keys(
        read_grid_keys(),
        {
            **{f"focus-{slot}": Case(f"▌{slot} ", **set_up_focus(slot % 9 + 1)) for slot in range(1, 10)},
            "focus-left": Case("▌4 ", **set_up_focus(5)),
            "focus-down": Case("▌8 ", **set_up_focus(5)),
            "focus-up": Case("▌2 ", **set_up_focus(5)),
            "focus-right": Case("▌6 ", **set_up_focus(5)),
            "next-needing": Case("▌9 ", lambda: attempts.open_dialog("fix-9"), "1 needs you"),
            "inbox": Case("^ Inbox ", cleanup="q"),
            "switch": expect_dialog("Panes", **set_up_focus(1)),
            "zoom": Case("zoomed", cleanup=PREFIX + "z"),
            "panel": Case(match_absence("▌1 "), cleanup=PREFIX + "p"),
            "widen-panel": Case("^.{80,110}│▌1 ", cleanup=(PREFIX + "=") * 2),
            "history": Case(r"history \d+/", cleanup="q"),
            "transcript": Case("fix-1 has no transcript"),
            "search": expect_dialog("Search all panes"),
            "message": expect_dialog("Message fix-1"),
            "message-several": expect_dialog("Message several panes"),
            "queue": expect_dialog("Message fix-1"),
            **dict.fromkeys(
                ("continue", "continue-all", "skip-failure"),
                Case(has_recovered, fail_first_attempt, "✗ 1 failed"),
            ),
            "explain": expect_dialog("Why fix-1 is idle"),
            "trust-folder": expect_dialog("May agents trust shop?"),
            "share-rules": Case("fix-1 has no permission rule"),
            "review": Case(r"\d/1 viewed", cleanup="q"),
            "compare": Case("9 attempts", cleanup="q"),
            "timeline": Case(r"\d checkpoints", cleanup="q"),
            "merge-queue": expect_dialog("Merge queue"),
            "retarget": expect_dialog("Have fix-1 merge into"),
            "trust": expect_dialog("Run the commands of shop?"),
            "new": expect_dialog("New pane"),
            "remove": expect_dialog("Remove fix-1?"),
            "shell": Case("─ 1 fix-1 .* shell ", cleanup=PREFIX + "t"),
            "editor": Case(r"editing \.", cleanup="\r"),
            "rename": expect_dialog("Rename fix-1", ready="▌1 "),
            "move": expect_dialog("Move fix-1"),
            "fork": expect_dialog("Fork fix-1"),
            "reuse": expect_dialog("Reuse fix-1"),
            "hand-over": Case("No other agent is installed"),
            "log": expect_dialog("Log of fix-1"),
            "rename-lane": expect_dialog("Rename the lane"),
            "arrange": Case(r"─ 1 fix-1 .*─ 1 fix-1 ", cleanup=PREFIX + " "),
            "save-layout": Case("Saved ", then="daily\r"),
            "open-layout": expect_dialog("Open a layout"),
            "theme": expect_dialog("colourblind"),
            "redraw": Case(match_absence("garbage"), lambda: app.emulator.feed(b"\x1b[5;5Hgarbage")),
            "palette": expect_dialog("Actions"),
            "help": expect_dialog("Esc close"),
            "check": Case("fix-1: .*passed"),
            "feedback": Case("fix-1 has no pull request"),
            "send-failure": Case("no check of fix-1 has failed"),
            "dev": Case("has no `dev` command"),
            "stop-dev": Case("fix-1 runs none"),
            "apply": Case("fix-1 is applied"),
            "unapply": Case(match_absence("fix-1 is applied")),
            "critique": Case("is reviewing fix-2", **set_up_focus(2)),
            "restart": Case(has_restarted, record_pid),
            "restart-fresh": Case(has_restarted, record_pid),
            "undo": expect_dialog("Take back the last merge?", setup=merge_extra_pane),
            "sync": Case("fix-5: .*main", **set_up_focus(5)),
            "fetch": Case(has_fetched, add_remote, "▌6 "),
            "init": expect_dialog("Write .nonet.toml in shop?", setup=project_file.unlink),
            "next-lane": Case("─ 1 extra "),
            "previous-lane": Case("─ 1 fix-1 "),
            "restore": expect_dialog("Bring back", setup=lambda: nonet.send_request(RemovePanes("extra"))),
            "gc": Case(r"Nothing to free|Free \d", cleanup=ESCAPE),
            "sessions": Case("There is no other session"),
            "detach": Case(has_exited),
            "demo": Case("/demo", prevent_demo),
            "stop": Case(has_exited, open_second_app, then="\r"),
        },
        reset=Case(match_absence("╭")),  # a progress dialog closes by itself, but takes keys until then
    )


def test_review_keys_have_their_effect(nonet, source, home):
    install_editor(home)
    source.commit_files("Add numbers", {"a.py": format_assignments("a", 90)})
    clone = nonet.create_pane("tax", options=("-p", "Add the tax"))
    long_line = f"long = '{'-' * 100}' + tail"
    edits = {5: "first = 1", 40: "  a_40 = 40", 50: long_line}
    clone.write_file("a.py", format_assignments("a", 90, edits))
    clone.write_file("b.py", format_assignments("b", 99))
    clone.write_file("uv.lock", "pinned = 1\n")
    for name in ("second", "third"):
        nonet.create_pane(name).write_file(f"{name}.txt", f"from the {name} pane\n")
        nonet.wait_for_pane(name, lambda pane: pane.changes.files)
    nonet.wait_for_pane("tax", lambda pane: pane.changes.files == 3)
    app = nonet.open_app("attach", "tax", size=(100, 40), env={"EDITOR": "edit"})
    app.press_after_prefix("v")

    def match_cursor_line(text):
        return f"^▌.* {text}"

    def match_top_line(text):
        """Match `text` on the first line below the title, the flags and the file's pinned header."""
        return rf"\A(?:.*\n){{3}}.* {text}"

    def add_comment():
        app.send_keys("]cRename it\r")
        app.wait_for_text("Comment on a.py:5 · not sent yet")

    def select_comment():
        add_comment()
        app.send_keys("g}")

    def write_newer_file():
        clone.write_file("c.py", "newer = 1\n")
        app.wait_for_text("The agent has gone on")

    def reopen_review():
        app.send_keys(PREFIX, "v")
        app.wait_for_text("first = 1")

    def review_then_edit():
        app.send_keys("A")
        app.wait_for_text("4/4 viewed")
        app.send_keys("q")
        app.wait_for_text("? help")
        clone.write_file("d.py", "newest = 1\n")
        nonet.wait_for_pane("tax", lambda pane: pane.changes.to_review)
        reopen_review()

    at_first_hunk = {"setup": "]", "ready": match_cursor_line("a_5 = 5")}
    in_second_file = {"setup": "J", "ready": match_top_line("b_1 = 1")}
    searching = {"setup": "/b_9\r", "ready": "1 of 11"}
    KeyTester(app).check_keys(
        read_review_keys(),
        {
            "down": Case(match_cursor_line("first = 1"), **at_first_hunk),
            "up": Case(match_cursor_line("a_4 = 4"), **at_first_hunk),
            "page-down": Case(match_top_line("b_36 "), **in_second_file),
            "half-down": Case(match_top_line("b_18 "), **in_second_file),
            "page-up": Case(match_top_line("b_1 "), "J ", match_top_line("b_36 ")),
            "half-up": Case(match_top_line("b_19 "), "J ", match_top_line("b_36 ")),
            "first": Case("first = 1", **in_second_file),
            "last": Case("b_99 = 99"),
            "next-hunk": Case(match_cursor_line("a_40 = 40"), **at_first_hunk),
            "previous-hunk": Case(match_cursor_line("a_5 = 5"), "]]", match_cursor_line("a_40 = 40")),
            "next-file": Case(match_top_line("b_1 = 1")),
            "previous-file": Case("first = 1", **in_second_file),
            "search": Case("Search code and paths", cleanup=ESCAPE),
            "next-match": Case("2 of 11", **searching, cleanup=ESCAPE),
            "previous-match": Case("11 of 11", **searching, cleanup=ESCAPE),
            "back": Case(match_absence("1 of 11"), **searching),
            "press": Case("▸ M a.py", cleanup="\r"),
            "fold": Case("▸ M a.py", cleanup="z"),
            "whole-file": Case("a_20 = 20", cleanup="o"),
            "split": Case("a_5 = 5 .*│.* first = 1", cleanup="s"),
            "wrap": Case(match_absence("tail"), cleanup="w"),
            "right": Case(match_absence("long = "), "w", match_absence("tail"), cleanup="w"),
            "left": Case("long = .*…", "wl", match_absence("long = "), cleanup="w"),
            "ignore-space": Case(match_absence("a_40 = 40"), cleanup="W"),
            "tree": Case(r"^ A b\.py .*│", cleanup="t"),
            "select": Case(r"^▌.*a_5 = 5.*\n▌.*first = 1", **at_first_hunk, then="j", cleanup=ESCAPE),
            "comment": Case("Comment on a.py:5", **at_first_hunk, cleanup=ESCAPE),
            "delete-comment": Case(match_absence("Rename it"), select_comment, "d delete"),
            "next-comment": Case(
                "d delete", lambda: (add_comment(), app.send_keys("G")), "b_99", cleanup="g"
            ),
            "send": expect_dialog("Comments for tax"),
            "feedback": Case("tax has no pull request"),
            "viewed": Case("1/3 viewed", cleanup="gv"),
            "all-viewed": Case("3/3 viewed", cleanup="A"),
            "leave-hunk": Case("1 hunk left out", **at_first_hunk, cleanup="x"),
            "leave-file": Case("✗ left out", cleanup="X"),
            "merge": expect_dialog("Merge tax"),
            "apply": Case("applied to your tree", cleanup="P"),
            "next-flag": Case("▸ A uv.lock"),
            "account": Case("tax has no transcript"),
            "origin": Case(  # The files were written at about the time of the only turn's checkpoint.
                "Changed during turn 1|No finished turn wrote",
                cleanup=lambda: app.send_keys(ESCAPE * ("Changed during" in app.text)),
            ),
            "transcript": Case("tax has no transcript"),
            "toggle-account": Case("There is no reply"),
            "story": expect_dialog("Add the tax"),
            "help": expect_dialog("leave this hunk out"),
            "editor": Case(r"editing \+5 ", cleanup="\r"),
            # Not after a change of pane: a review that has just opened takes a newer snapshot by itself.
            "newer": Case("0/4 viewed", write_newer_file),
            "next-pane": Case("from the second pane", cleanup="<"),
            "previous-pane": Case("from the third pane", cleanup=">"),
            "scope": Case("Only what is new", review_then_edit, cleanup="a"),
            "close": Case(r"\? help", cleanup=reopen_review),
            "send-failure": Case("nothing to send"),
            "sync": Case(
                lambda: (clone.path / "e.py").exists(), lambda: source.commit_files("Add e", {"e.py": ""})
            ),
        },
        reset=Case(r"\A tax (?![\s\S]*^▌)[\s\S]*first = 1", setup="g"),
    )


def test_checkpoint_keys_have_their_effect(nonet):
    nonet.create_pane("tax").write_file("tax.py", "RATE = 0.2\n")
    create_checkpoint(nonet.load_record("tax").clone, "turn", "Set the rate")
    app = nonet.open_app(size=(80, 24))
    app.press_after_prefix("c")
    app.wait_for_text("RATE = 0.2")

    KeyTester(app).check_keys(
        read_checkpoint_keys(),
        {
            "Enter": Case("back to the list", cleanup="q"),
            "r": expect_dialog("Rewind tax?"),
            "f": expect_dialog("Fork tax"),
        },
    )


def test_history_keys_have_their_effect(nonet):
    nonet.create_pane(
        "log", "sh", "-c", "seq 200 | sed 's/.*/line & alpha beta/'; stty -echo; cat", options=("--here",)
    )
    app = nonet.open_app(size=(80, 24))
    app.wait_for_text("line 200")
    at_number = {"setup": "kkw", "ready": f"line {CURSOR}199"}
    at_top = {"setup": "g", "ready": f"{CURSOR}line 1 "}
    searching = {"setup": "/line 19\rn", "ready": f"{CURSOR}line 198"}
    cases = {
        ("h", "←"): Case(f"line{CURSOR} 199", **at_number),
        ("l", "→"): Case(f"line 1{CURSOR}99", **at_number),
        ("k", "↑"): Case(f"line {CURSOR}198", **at_number),
        ("j", "↓"): Case(f"line {CURSOR}200", **at_number),
        ("w",): Case(f"199 {CURSOR}alpha", **at_number),
        ("e",): Case(f"19{CURSOR}9 alpha", **at_number),
        ("b", "0"): Case(f"{CURSOR}line 199", **at_number),
        ("$",): Case(f"199 alpha bet{CURSOR}a", **at_number),
        ("g",): Case(f"{CURSOR}line 1 "),
        ("G",): Case(f"line 200 .*\n{CURSOR}", **at_top),
        ("PageUp", "Ctrl+B"): Case("history 21/180"),
        ("PageDown", "Ctrl+F"): Case("history 159/180", **at_top),
        ("Ctrl+U",): Case("history 10/180"),
        ("Ctrl+D",): Case("history 170/180", **at_top),
        ("/",): Case(f"{CURSOR}line 42 ", then="LINE 42\r"),
        ("n",): Case(f"{CURSOR}line 197", **searching),
        ("N",): Case(f"{CURSOR}line 199", **searching),
        ("v", "Space"): Case("^copied: 199$", **at_number, then="ey"),
        ("V",): Case("^copied: line 199 alpha beta$", **at_number, then="y"),
        ("y", "Enter"): Case("^copied: line$", "kve", f"lin{CURSOR}e 200"),
        ("q", "Esc"): Case(match_absence(r"history \d")),
    }

    def reopen_history():
        app.send_keys("q")  # The pane's program receives it if the last case closed the history.
        app.wait_for_text_to_disappear("older, newer")
        app.press_after_prefix("[")

    KeyTester(app).check_keys(
        read_unnamed_keys("terminal.md"),
        {label: case for labels, case in cases.items() for label in labels},
        reset=Case("history 0/180", setup=reopen_history),
    )
