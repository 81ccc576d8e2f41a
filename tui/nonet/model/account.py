"""What an agent says about its work, and what its transcript shows, for the review."""

from typing import Literal

from msgspec import Struct

from nonet.util.text import escape_control_characters, format_list

type TestResult = Literal["passed", "failed", "unknown"]


class AgentTestRun(Struct, frozen=True):
    command: str
    result: TestResult
    """`unknown` if it has no exit code, or if that is another command's and its output is inconclusive."""
    exit_code: int | None
    time: float


class AgentAccount(Struct, frozen=True):
    reply: str = ""
    """The last final reply."""
    is_reply_outdated: bool = False
    """A later turn has no final reply."""
    answer: str = ""
    """The reply to the last round of comments, which may be `reply`."""
    test_runs: list[AgentTestRun] = []
    """The most recent ones, oldest first."""
    test_run_count: int = 0
    paths_changed_after_tests: list[str] = []

    def list_replies(self) -> list[tuple[str, str]]:
        """Return the heading and the Markdown of each reply to show."""
        reply_heading = "Reply to an earlier turn" if self.is_reply_outdated else "Last reply"
        reply = "" if self.reply == self.answer else self.reply
        replies = [(reply_heading, reply), ("Answer to your comments", self.answer)]
        return [(heading, text) for heading, text in replies if text]

    @property
    def test_warning(self) -> str:
        """Return why the agent's tests don't vouch for its work, or an empty string."""
        if self.test_runs and self.test_runs[-1].result == "failed":
            return "The agent's last test run failed."
        if paths := self.paths_changed_after_tests:
            names = format_list(list(map(escape_control_characters, paths)), 2)
            return f"{names} changed after the agent's last test run."
        return ""


class HunkOrigin(Struct, frozen=True):
    """The turn that wrote a hunk."""

    turn_number: int
    turn_count: int
    prompt: str
    reply: str
    time: float
    entry_id: int | None
    """The edit, or else the turn's prompt. None if the pane has no transcript."""
    is_inferred: bool
    """No recorded edit has these lines, but they appeared between two checkpoints."""
