"""Finds work that is in a clone but in none of its snapshots: other branches, stashes and worktrees."""

import logging
import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from nonet.git.clone_metadata import load_clone_metadata
from nonet.git.command import GitCommandError, run_git
from nonet.git.merge_preview import merge_own_work
from nonet.git.merge_records import load_merge_records
from nonet.git.repository import find_commit, resolve_target
from nonet.git.scratch_repository import ScratchRepository, UnrelatedHistoriesError
from nonet.git.snapshot import is_intact
from nonet.git.stashes import list_stashes
from nonet.model.clone import Clone, Snapshot, UnmergedWork, WorkKind
from nonet.util import storage

_logger = logging.getLogger(__name__)

_DISMISSED_FILE = "dismissed-commits.json"


class Worktree(NamedTuple):
    path: Path
    head: str
    branch: str
    """Empty if its HEAD is detached."""


def find_unmerged_work(clone: Clone) -> tuple[UnmergedWork, ...]:
    """Return the worktrees, branches and stashes of `clone` whose changes a merge would not include."""
    if clone.here or not is_intact(clone):
        return ()
    # One process suffices in the usual case, in which HEAD or a remote branch contains every ref.
    ref_options = ("--branches", "--glob=refs/stas[h]", "--ignore-missing", "--not", "HEAD", "--remotes")
    worktrees = list_worktrees(clone)
    if not worktrees and not run_git(clone.path, "rev-list", *ref_options, "-1", "--").stdout:
        return ()

    dismissed = storage.load_json(clone.state_directory / _DISMISSED_FILE, list[str]) or []
    metadata = load_clone_metadata(clone)
    excluded = list(dismissed)
    if metadata and find_commit(clone.source, metadata.start):
        excluded.append(metadata.start)
    revisions = [*(worktree.head for worktree in worktrees), *(f"^{commit}" for commit in excluded)]
    command = ("rev-list", "--ignore-missing", "--stdin", *ref_options, "--")
    candidates = set(run_git(clone.path, *command, stdin="\n".join([*revisions, ""]).encode()).text.split())
    tip = resolve_target(clone).tip

    def is_unmerged(commit: str) -> bool:
        return commit in candidates and not _is_merged(clone, tip, commit)

    worktrees = [tree for tree in worktrees if is_unmerged(tree.head) or _is_dirty(clone, tree)]
    checked_out = {worktree.branch for worktree in worktrees}
    return (
        *(UnmergedWork(WorkKind.WORKTREE, _format_path(clone, worktree.path)) for worktree in worktrees),
        *(
            UnmergedWork(WorkKind.BRANCH, os.fsencode(name))
            for name, commit in list_branches(clone).items()
            if name not in checked_out and is_unmerged(commit)
        ),
        *(
            UnmergedWork(WorkKind.STASH, b"stash@{%d}" % index)
            for index, stash in enumerate(list_stashes(clone))
            if stash.commit not in dismissed
        ),
    )


def dismiss_unmerged_work(clone: Clone) -> None:
    """Stop reporting the current branch tips and stashes, which belong to the clone's previous task."""
    commits = [*list_branches(clone).values(), *(stash.commit for stash in list_stashes(clone))]
    storage.save_json(clone.state_directory / _DISMISSED_FILE, commits)


def list_branches(clone: Clone) -> dict[str, str]:
    """Return the tip of each local branch, by short name."""
    listing = run_git(clone.path, "for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads")
    rows = (line.partition(" ") for line in listing.text.split("\n") if line)
    return {name: commit for commit, _, name in rows}


def list_worktrees(clone: Clone) -> list[Worktree]:
    """Return the linked worktrees, without the main worktree."""
    if clone.here or not (clone.path / ".git" / "worktrees").is_dir():
        return []
    listing = os.fsdecode(run_git(clone.path, "worktree", "list", "--porcelain", "-z").stdout)
    entries = [
        dict(line.partition(" ")[::2] for line in block.split("\0")) for block in listing.split("\0\0")
    ]
    return [
        Worktree(Path(entry["worktree"]), entry["HEAD"], entry.get("branch", "").removeprefix("refs/heads/"))
        for entry in entries[1:]
        if "HEAD" in entry
    ]


def _format_path(clone: Clone, path: Path) -> bytes:
    root = clone.path.resolve()
    return bytes(path.relative_to(root) if path.is_relative_to(root) else path)


def _is_dirty(clone: Clone, worktree: Worktree) -> bool:
    """Return whether `worktree` has uncommitted changes, or exists and can't be read."""
    if not worktree.path.exists():
        return False
    # Started in the clone, so that git stays in the clone's sandbox.
    command = ("-C", worktree.path, "status", "--porcelain", "--untracked-files=normal")
    status = run_git(clone.path, *command, allowed_statuses=(0, 128))
    return bool(status.status or status.stdout)


@lru_cache(1024)
def _is_merged(clone: Clone, tip: str, commit: str) -> bool:
    """Return whether `tip` has the changes of `commit`. After a squash it doesn't have the commit itself."""
    scratch = ScratchRepository(clone)
    try:
        unchanged, snapshot = (scratch.get_tree(tip), ()), Snapshot(scratch.get_tree(commit), commit)
        if scratch.merge_commits(tip, commit) == unchanged:
            return True
        merged, shared = merge_own_work(scratch, tip, snapshot)
        if merged == (scratch.get_tree(shared.position.onto), ()):
            return True
    except (UnrelatedHistoriesError, GitCommandError) as error:  # the agent may have pruned `commit`
        _logger.info("Can't compare %s with the target of %s: %s", commit, clone.path, error)
        return False
    return any(
        scratch.has_ancestor(record.head, commit) and scratch.has_ancestor(tip, record.commit)
        for record in load_merge_records(clone, limit=None)
    )
