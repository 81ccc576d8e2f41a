"""The agent's account, and the turn that wrote a hunk, on a real clone."""

import os
import time

import pytest

from nonet.clones.checkpoints import create_checkpoint
from nonet.diff.file_cache import call_in_scratch_repository, read_diffs
from nonet.model.diff import Comparison
from nonet.review.account import read_account
from nonet.review.hunk_origin import find_hunk_origin
from nonet.review.rounds import open_review
from nonet.review.store import edit_review
from tests.support.clones import AgentClone
from tests.support.errors import raises_code
from tests.support.transcripts import ClaudeTranscript, TranscriptIndex


class RecordedPane:
    def __init__(self, source, home):
        self.clone = AgentClone(source).clone
        self.index = TranscriptIndex(self.clone.state_directory, directory=self.clone.path)
        self.transcript = ClaudeTranscript(home / ".claude/projects/shop/one.jsonl")

    def edit_file(self, old_text, new_text, *, by_command=False):
        path = self.clone.path / "cart.py"
        path.write_text(path.read_text().replace(old_text, new_text))
        if by_command:
            self.transcript.add_command("sed -i")
        else:
            self.transcript.add_edit(path, old_text, new_text)

    def end_turn(self, reply):
        self.transcript.add_reply(reply)
        create_checkpoint(self.clone, "turn")

    def read_account(self):
        return read_account(self.clone, self.index.update(), [b"cart.py"], 0)

    def find_origin(self, line):
        self.index.update()
        review = open_review(self.clone, None, None)
        comparison, [change] = Comparison(review.preview.base, review.preview.tree), review.full.files
        [diff] = call_in_scratch_repository(read_diffs, self.clone, comparison, [change])
        return find_hunk_origin(self.clone, comparison, change, diff.hunks[-1], line)


@pytest.fixture
def pane(source, home):
    return RecordedPane(source, home)


def test_last_failed_test_run_is_flagged(pane):
    pane.transcript.add_command("pytest -k one")
    pane.transcript.add_command("pytest", exit_code=1)
    pane.transcript.add_command("ls")
    pane.transcript.add_tool_call("Bash", {"command": "npm test"}, "Denied.", is_error=True)

    account = pane.read_account()

    assert [(run.command, run.result) for run in account.test_runs] == [
        ("pytest -k one", "passed"),
        ("pytest", "failed"),
    ]
    assert "failed" in account.test_warning


@pytest.mark.parametrize(("change", "expected"), [("", []), ("edit", ["cart.py"]), ("command", ["cart.py"])])
def test_change_after_last_test_run_is_flagged(pane, change, expected):
    pane.edit_file("sum", "max")
    pane.transcript.add_command("pytest")
    if change == "edit":
        pane.transcript.add_edit("cart.py", "max", "min")
    elif change == "command":
        os.utime(pane.clone.path / "cart.py", (time.time() + 1,) * 2)

    assert pane.read_account().paths_changed_after_tests == expected


def test_answer_is_reply_to_last_comments(pane):
    with edit_review(pane.clone) as review:
        review.sent_message = "cart.py:2\n\tRename it."
    pane.transcript.add_turn("Add tax", "Added.")
    pane.transcript.add_turn("cart.py:2\n    Rename it.", "Renamed.")
    pane.transcript.add_turn("Thanks", "Welcome.")

    assert pane.read_account().list_replies() == [
        ("Last reply", "Welcome."),
        ("Answer to your comments", "Renamed."),
    ]


@pytest.mark.parametrize("by_command", [False, True])
def test_origin_is_turn_that_wrote_line_at_cursor(pane, by_command):
    pane.transcript.add_prompt("Add tax")
    pane.edit_file("    return sum(cart)", "    tax = 0.2\n    return sum(cart) * tax")
    pane.end_turn("Added.")
    pane.transcript.add_prompt("Raise it")
    pane.edit_file("    tax = 0.2", "    tax = 0.3", by_command=by_command)
    pane.end_turn("Raised.")
    pane.transcript.add_turn("Thanks", "Welcome.")

    origins = map(pane.find_origin, (1, 2))

    assert [(origin.turn_number, origin.prompt, origin.reply, origin.is_inferred) for origin in origins] == [
        (2, "Raise it", "Raised.", by_command),
        (1, "Add tax", "Added.", False),
    ]


def test_hunk_from_outside_any_turn_has_no_origin(pane):
    pane.transcript.add_turn("Add tax", "Added.")
    (pane.clone.path / "cart.py").write_text("by the user\n")

    with raises_code("hunk_origin_not_found"):
        pane.find_origin(0)
