"""Pull requests, issues and review feedback. All text comes from a forge: sanitize it before display."""

import time
from enum import StrEnum
from typing import Literal

from msgspec import Struct

MAX_TITLE_CHARACTERS = 256
MAX_BODY_CHARACTERS = 65_536
_MAX_AGE_SECONDS = 180

type ChecksState = Literal["", "pending", "passed", "failed"]
type ReviewDecision = Literal["", "approved", "changes_requested", "review_required"]
type StartKind = Literal["issue", "pull_request", "branch"]


class PullRequestState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


class PullRequestStatus(Struct, frozen=True, omit_defaults=True):
    """A pull request as the forge last reported it."""

    number: int
    url: str
    state: PullRequestState = PullRequestState.OPEN
    title: str = ""
    is_draft: bool = False
    checks: ChecksState = ""
    """Empty if it has none."""
    review: ReviewDecision = ""
    has_conflicts: bool | None = None
    """None while the forge is computing that, as it does after each push."""
    unresolved_count: int = 0
    base: str = ""
    head: str = ""
    head_commit: str = ""
    merge_commit: str = ""
    revision: str = ""
    """Changes whenever its feedback may have changed."""
    read_at: float = 0.0
    """When this was read, in seconds since the epoch, or 0 if it never was."""
    problem: str = ""
    """Why the last attempt to read it failed."""
    unsent_count: int = 0
    """The comments and failed checks that the agent has not been sent."""

    @property
    def is_open(self) -> bool:
        return self.state is PullRequestState.OPEN

    @property
    def is_stale(self) -> bool:
        return self.is_open and (bool(self.problem) or time.time() - self.read_at > _MAX_AGE_SECONDS)


class PullRequestText(Struct, frozen=True):
    """What a new pull request is opened with. nonet proposes a `title` or a `body` that is None."""

    title: str | None = None
    body: str | None = None
    is_draft: bool = False


class StartPoint(Struct, frozen=True):
    """Existing work that a new pane starts from."""

    kind: StartKind
    reference: str
    """A number or a URL, or the name of a branch."""
    title: str = ""
    """Only for display."""


class Issue(Struct, frozen=True):
    number: int
    url: str
    title: str
    body: str = ""


class ForgeComment(Struct, frozen=True):
    id: str
    author: str
    is_member: bool
    text: str


class ReviewThread(Struct, frozen=True):
    """An unresolved discussion of some lines, of a file, or with no `path`, of the whole pull request."""

    comments: tuple[ForgeComment, ...]
    path: str = ""
    commit: str = ""
    """The commit whose lines `start_line` and `end_line` count, from 1. They are 0 for a whole file."""
    start_line: int = 0
    end_line: int = 0
    is_old_side: bool = False
    is_outdated: bool = False
    quote: tuple[str, ...] = ()


class FailedCheck(Struct, frozen=True):
    id: str
    name: str
    url: str = ""
    job_id: int = 0
    """0 if the forge doesn't have its log."""
    log: str = ""
    """The end of its log, or else its summary."""


class Feedback(Struct, frozen=True):
    threads: tuple[ReviewThread, ...] = ()
    failed_checks: tuple[FailedCheck, ...] = ()


class FeedbackMessage(Struct, frozen=True):
    """The feedback that the agent has not been sent, as one message."""

    text: str
    keys: tuple[str, ...]
    """They identify its comments and checks."""
    omitted_count: int = 0
    """Those that didn't fit, and are left for the next message."""


class RemoteBranch(Struct, frozen=True, omit_defaults=True):
    remote: str
    name: str
    url: str = ""
    """Set if `remote` is only a label for its remote-tracking branch, as it is for a contributor's fork."""

    @property
    def tracking_ref(self) -> str:
        return f"refs/remotes/{self.remote}/{self.name}"


class PullRequestRecord(Struct, omit_defaults=True):
    """A pane's current pull request, or what is known of it before it is opened."""

    branch: str = ""
    """The source's branch that is pushed."""
    url: str = ""
    state: PullRequestState = PullRequestState.OPEN
    head: RemoteBranch | None = None
    base: RemoteBranch | None = None
    continued_branch: str = ""
    """The existing branch whose work the pane continues. It is the pane's target."""
    untrusted_author: str = ""
    """Set if the commits on `head` need the user's approval."""
    issue: Issue | None = None
    parent_urls: list[str] = []
    """The pull requests that it is stacked on, the nearest first."""
    parent_commit: str = ""
    """The commit of their work that `branch` last built on."""
    pushed_commit: str = ""
    pushed_tree: str = ""
    """The pane's snapshot, or the part of it, that `pushed_commit` has."""

    @property
    def is_open(self) -> bool:
        return bool(self.url) and self.state is PullRequestState.OPEN

    def is_continuing(self, target: str) -> bool:
        """Return whether the pane's `target` is itself the branch that is pushed."""
        return self.branch == self.continued_branch == target


class AgentAccount(Struct, frozen=True):
    """What the agent has said about its work."""

    title: str = ""
    reply: str = ""
