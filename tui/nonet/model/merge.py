"""The options and results of a merge, a check and a sync."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from nonet.model.clone import Clone, Snapshot
from nonet.model.pull_request import PullRequestText
from nonet.util.text import format_count, format_list, format_paths

CHECK_STAGE = "Running the check"


class MergeMode(StrEnum):
    """Where work lands."""

    MERGE = "merge"
    BRANCH = "branch"
    PR = "pr"


class MergeInput(Struct, frozen=True):
    """The properties of a pane that a merge needs."""

    clone: Clone
    name: str
    prompt: str = ""
    parents: tuple[MergeInput, ...] = ()
    """The open panes that it is stacked on."""

    def get_parent(self, clone_id: str) -> MergeInput:
        return next(parent for parent in self.parents if parent.clone.id == clone_id)


class MergeOptions(Struct, frozen=True):
    """How to land one pane's work."""

    mode: MergeMode = MergeMode.MERGE
    branch: str = ""
    """For `branch` and `pr`. Empty for the pane's default branch name."""
    snapshot: Snapshot | None = None
    """If None, the merge takes a new snapshot."""
    message: str = ""
    keep_commits: bool = False
    check: bool = True
    accept: int = 0
    """The number of an earlier attempt, whose commit is to land with the changes that a hook made."""
    allow_secrets: bool = False
    pinned: bool = False
    """The merge queue took `snapshot`, so the user may not have seen it."""
    text: PullRequestText = PullRequestText()
    """For a pull request that has yet to be opened."""

    @property
    def is_reviewed(self) -> bool:
        return self.snapshot is not None and not self.pinned


class BatchItem(NamedTuple):
    """One pane of a batch."""

    merge_input: MergeInput
    options: MergeOptions
    user_environment: Mapping[str, str]
    stop_group: str = ""
    """Unless this is empty, a failure skips the later items that have the same value."""


class MergeStatus(StrEnum):
    RUNNING = "running"
    MOVING = "moving"
    """The check has passed, and the branch is about to be updated."""
    LANDED = "landed"
    EMPTY = "empty"
    CONFLICT = "conflict"
    FAILED = "failed"
    """The check or a hook failed."""
    REFORMATTED = "reformatted"
    REFUSED = "refused"
    SKIPPED = "skipped"
    """It was in a batch that stopped at an earlier pane."""
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    UNDONE = "undone"


class MergeAttempt(Struct):
    """One attempt to merge one pane's work: an entry of the merge log."""

    number: int
    time: float
    pane: str
    clone: str
    source: Path
    mode: MergeMode = field(name="way")
    branch: str
    log: Path
    """The file with the output of the hooks and the check. It may not exist."""
    status: MergeStatus = field(default=MergeStatus.RUNNING, name="outcome")
    detail: str = ""
    """`status` as a sentence."""
    snapshot: str = ""
    subject: str = ""
    before: str = ""
    """The parent of the first new commit."""
    tree: str = ""
    """The merge result, before any hook."""
    commit: str = ""
    new_branch: bool = False
    paths: tuple[bytes, ...] = ()
    """The files in conflict, or those that a hook changed."""
    url: str = ""
    has_secrets: bool = False
    """It was refused for secrets, which `MergeOptions.allow_secrets` overrides."""
    batch: int = 0
    """The number of the first attempt of its batch, or 0 if it was alone."""

    @property
    def stops_queue(self) -> bool:
        return self.status not in (MergeStatus.LANDED, MergeStatus.EMPTY)


class CheckResult(Struct, frozen=True):
    """The result of the project's check on one tree."""

    tree: str
    commands: dict[str, str]
    passed: bool
    detail: str
    log: Path


class CombinedCheckResult(Struct, frozen=True):
    """The result of the project's check on the work of several panes."""

    panes: list[str]
    """The names of those that have work."""
    failing_sets: list[list[str]] = []
    """The smallest sets of them that fail. An empty set means that the target fails by itself."""
    output: str = ""
    """The end of the check's output for the first of those sets."""

    def describe(self) -> str:
        if not self.failing_sets:
            return f"The check passed with {format_list(self.panes, 9) or 'the target alone'}."
        return " ".join(map(_describe_failing_set, self.failing_sets))


def _describe_failing_set(names: list[str]) -> str:
    if len(names) < 2:
        return f"{names[0] if names else 'The target'} fails the check by itself."
    return f"{names[-1]} breaks with {format_list(names[:-1], len(names))}."


class JobProgress(Struct, frozen=True):
    """A new stage of a merge or check, or more output of its commands."""

    stage: str = ""
    output: str = ""


class MergeDefaults(Struct, frozen=True):
    """The initial values of the merge dialog."""

    message: str
    commit_count: int
    mode: MergeMode
    available_modes: list[MergeMode]
    target: str
    branch: str
    """The branch for the modes `branch` and `pr`."""
    check: str
    trusted: bool
    pull_request: int = 0
    """The number of the open one, which the mode `pr` updates."""


class SyncResult(Struct, frozen=True):
    commit_count: int
    """How many of the target's commits were new to the clone."""
    conflicts: tuple[bytes, ...] = ()
    note: str = ""
    has_markers: bool = False
    """The conflicts are in the clone's files, to be resolved."""
    sent_to_agent: bool = False
    rebased: bool = False
    """The clone had commits that were removed from the target."""
    parent: str = ""
    """The pane that it is stacked on, with which it was synced instead of with the target."""
    unstacked: bool = False
    """Its parent has landed, so it was moved to the target."""

    def describe(self, target: str) -> str:
        paths, target = format_paths(self.conflicts), self.parent or target
        if self.sent_to_agent:
            sentence = f"The conflicts with {target} in {paths} are with the agent. Review what comes back."
        elif self.has_markers:
            sentence = f"The conflicts with {target} are marked in {paths}, and have yet to be resolved."
        elif paths:
            sentence = f"It conflicts with {target} in {paths}, so nothing was changed."
        elif self.rebased and self.parent:
            sentence = f"Rebased onto the current work of {target}."
        elif self.unstacked:
            sentence = f"Rebased onto {target}, where its parent has landed."
        elif self.rebased:
            sentence = f"Rebased onto {target}, without the commits that were removed from it."
        elif self.commit_count:
            sentence = f"Brought in {format_count(self.commit_count, 'commit')} from {target}."
        else:
            sentence = f"Already up to date with {target}."
        return f"{sentence} {self.note}".strip()
