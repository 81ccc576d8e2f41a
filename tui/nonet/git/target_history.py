"""Tracks which commits of a clone came from its target, and which of those the user has since removed.

After an amend, a rebase or a reset, git alone would treat the removed commits as the pane's work. The
source's reflog can expire and the agent can edit the clone's refs, so nonet saves this history itself.
"""

import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
lazy from collections.abc import Iterable

from msgspec import Struct

from nonet.git.clone_metadata import load_clone_metadata
from nonet.git.command import run_git
from nonet.git.config import SOURCE_REMOTE
from nonet.git.repository import get_target_refs
from nonet.git.scratch_repository import ScratchRepository
from nonet.model.clone import Clone
from nonet.util import storage

_MAX_BASES = 200
_MAX_HEADS = 50
_MAX_REFLOG_ENTRIES = 500

_lock = threading.Lock()


class TargetHistory(Struct, frozen=True):
    """The recorded commits for one target, oldest first."""

    bases: tuple[str, ...] = ()
    """Commits that were on the target before they were in the clone's history."""
    heads: tuple[str, ...] = ()
    """The clone's heads that have been examined. They have no further commit that came from the target."""


def get_history_path(clone: Clone) -> Path:
    return clone.state_directory / "target-history.json"


def record_start(clone: Clone, target_tip: str) -> None:
    """Begin the history of a clone that starts on `target_tip`."""
    storage.save_json(get_history_path(clone), {clone.target: TargetHistory((target_tip,), (target_tip,))})


def find_removed_bases(scratch: ScratchRepository, target_tip: str, head: str) -> tuple[str, ...]:
    """Return the newest ancestors of `head` that came from the target and that `target_tip` lacks."""
    bases = _record_bases(scratch, target_tip, head)
    if head == target_tip or not _lacks_any_commit(scratch.clone, target_tip, bases):
        return ()
    merge_bases = _find_merge_bases(scratch, head, bases)
    return tuple(commit for commit in merge_bases if not scratch.has_ancestor(target_tip, commit))


def _record_bases(scratch: ScratchRepository, target_tip: str, head: str) -> tuple[str, ...]:
    """Add the target's commits that are new in `head` to the saved history, and return all of its bases."""
    clone = scratch.clone
    with _lock:
        history = _load_histories(clone).get(clone.target, TargetHistory())
    if head in history.heads:
        return history.bases
    if head == target_tip:
        merge_bases = [head]
    else:
        former_tips = _read_former_tips(clone, is_first_read=not history.heads)
        merge_bases = _find_merge_bases(scratch, head, [target_tip, *former_tips])
    # The user may have pulled the agent's own commits by hand. Those stay the pane's work.
    heads = history.heads
    new_bases = [base for base in merge_bases if not heads or _has_unreachable_commit(scratch, [base], heads)]
    with _lock, suppress(OSError):  # on a full disk, the next call examines `head` again
        histories = _load_histories(clone)
        history = histories.get(clone.target, history)
        bases = tuple(dict.fromkeys([*history.bases, *new_bases]))[-_MAX_BASES:]
        histories[clone.target] = TargetHistory(bases, (*history.heads, head)[-_MAX_HEADS:])
        storage.save_json(get_history_path(clone), histories)
    return bases


def _load_histories(clone: Clone) -> dict[str, TargetHistory]:
    return storage.load_json(get_history_path(clone), dict[str, TargetHistory]) or {}


def _read_former_tips(clone: Clone, *, is_first_read: bool) -> list[str]:
    """Return the tips that the target has had since `clone` was created, as far as the reflogs show."""
    if (metadata := load_clone_metadata(clone)) is None:
        return []
    refs, creation_time = get_target_refs(clone), int(metadata.time)
    options = ("--ignore-missing", "--walk-reflogs", f"-{_MAX_REFLOG_ENTRIES}", f"--max-age={creation_time}")
    tips = set(run_git(clone.source, "rev-list", *options, *refs, "--").text.split())
    # A reflog has whole seconds, so `start` may be listed although it left the target just before.
    tips.discard(metadata.start)
    if is_first_read:
        for repository, revisions in (
            (clone.source, [f"{ref}@{{{creation_time}}}" for ref in refs]),
            (clone.path, [f"refs/remotes/{SOURCE_REMOTE}/{clone.target}", refs[1]]),
        ):
            command = ("rev-list", "--ignore-missing", "--no-walk", *revisions, "--")
            tips.update(run_git(repository, *command, allowed_statuses=(0, 128)).text.split())
    return sorted(tips)


def _find_merge_bases(scratch: ScratchRepository, head: str, commits: Iterable[str]) -> list[str]:
    """Return the newest ancestors of `head` that any of `commits` contains. Skip those that were pruned."""
    existing = scratch.run_git("rev-list", "--ignore-missing", "--no-walk", *commits, "--").text.split()
    if not existing:
        return []
    return scratch.run_git("merge-base", "--all", head, *existing, allowed_statuses=(0, 1)).text.split()


def _has_unreachable_commit(scratch: ScratchRepository, commits: Iterable[str], tips: Iterable[str]) -> bool:
    """Return whether any of `commits` exists and is an ancestor of none of `tips`."""
    return bool(scratch.run_git("rev-list", "--ignore-missing", "-1", *commits, "--not", *tips, "--").stdout)


@lru_cache(256)
def _lacks_any_commit(clone: Clone, tip: str, commits: tuple[str, ...]) -> bool:
    return commits not in ((), (tip,)) and _has_unreachable_commit(ScratchRepository(clone), commits, [tip])
