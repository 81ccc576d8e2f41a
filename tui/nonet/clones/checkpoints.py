"""Creates, lists and reads the checkpoints of a clone."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
lazy import tempfile

from nonet.clones.repair import take_snapshot_with_repair
from nonet.git.checkpoint_store import (
    append_checkpoint,
    get_checkpoint_store_path,
    get_clone_objects_environment,
    open_checkpoint_store,
    read_checkpoints,
)
from nonet.git.clone_metadata import CloneMetadata, load_clone_metadata, pop_baseline
from nonet.git.command import GitCommandError, run_git
from nonet.git.diff import list_changes, write_patch
from nonet.git.live_lfs import retain_lfs_objects
from nonet.git.live_objects import hold_live_objects
from nonet.git.raw_files import save_raw_tree
from nonet.git.relink import repair_history
from nonet.git.snapshot import take_snapshot
from nonet.model.changes import FileChange
from nonet.model.clone import Checkpoint, Clone, Snapshot
from nonet.util.errors import NotFoundError
from nonet.util.paths import create_private_directory
from nonet.util.text import escape_control_characters

_logger = logging.getLogger(__name__)

_MAX_NOTE_CHARACTERS = 200


def create_checkpoint(
    clone: Clone, reason: str, note: str = "", snapshot: Snapshot | None = None
) -> Checkpoint:
    """Save `snapshot`, by default the current commits and files of `clone`, as a checkpoint.

    If nothing has changed, and `reason` is `turn` or that of the last checkpoint, return the last one.
    """
    with hold_live_objects(clone) as live_clone, ThreadPoolExecutor(1) as executor:
        if snapshot is None:
            snapshot = take_snapshot_with_repair(clone, lambda _: take_snapshot(live_clone))
        else:
            repair_history(clone.source, quick=True)
        retain_lfs_objects(clone, snapshot.head, snapshot.tree)
        raw_tree_future = executor.submit(save_raw_tree, live_clone, snapshot)
        return _store_checkpoint(live_clone, reason, note, snapshot, raw_tree_future)


def list_checkpoints(clone: Clone) -> list[Checkpoint]:
    """Return the checkpoints of `clone`, oldest first."""
    if checkpoints := read_checkpoints(clone):
        return checkpoints
    metadata = load_clone_metadata(clone)
    return [_build_start_checkpoint(metadata)] if metadata else []


def find_checkpoint(clone: Clone, checkpoint_id: str) -> Checkpoint:
    checkpoints = list_checkpoints(clone)
    for checkpoint in checkpoints:
        if checkpoint.id == checkpoint_id.strip():
            return checkpoint
    choices = {0: "There are none", 1: "There is only 1"}.get(
        len(checkpoints), f"Choose from 1 to {len(checkpoints)}"
    )
    raise NotFoundError(
        f"There is no checkpoint {escape_control_characters(checkpoint_id)}.",
        hint=f"{choices}; `nonet checkpoints` lists them.",
        code="checkpoint_not_found",
    )


def read_checkpoint_patch(clone: Clone, checkpoint_id: str, max_bytes: int) -> tuple[bytes, bool]:
    """Return up to `max_bytes` of the patch that leads to a checkpoint, and whether it was truncated."""
    checkpoint = find_checkpoint(clone, checkpoint_id)
    if checkpoint.before == checkpoint.tree:
        return b"", False
    with tempfile.NamedTemporaryFile(dir=create_private_directory(clone.state_directory)) as file:
        store = get_checkpoint_store_path(clone.source)
        write_patch(store, checkpoint.before, checkpoint.tree, Path(file.name))
        return file.read(max_bytes), bool(file.read(1))


def _store_checkpoint(
    clone: Clone, reason: str, note: str, snapshot: Snapshot, raw_tree_future: Future[str]
) -> Checkpoint:
    metadata = load_clone_metadata(clone)
    head = _find_head_without_copied_files(clone, snapshot.head, metadata)
    with open_checkpoint_store(clone) as store:
        last = next(iter(read_checkpoints(clone, 1)), None)
        if last is None and metadata:
            last = _build_start_checkpoint(metadata)
            append_checkpoint(store, clone, last)
        baseline = pop_baseline(clone) or (last.tree if last else head)
        if (
            last
            and (last.tree, last.head, baseline) == (snapshot.tree, head, snapshot.tree)
            and last.raw_tree == raw_tree_future.result()
            and reason in ("turn", last.reason)
        ):
            return last
        changes = _list_changes_if_available(store, clone, baseline, snapshot.tree)
        checkpoint = Checkpoint(
            id=str(int(last.id) + 1 if last else 1),
            time=time.time(),
            reason=reason,
            tree=snapshot.tree,
            head=head,
            before=baseline,
            note=" ".join(note.split())[:_MAX_NOTE_CHARACTERS],
            files=len(changes),
            added=sum(change.added for change in changes),
            removed=sum(change.removed for change in changes),
            raw_tree=raw_tree_future.result(),
        )
        raw_changes = []
        if last and last.raw_tree and checkpoint.raw_tree:
            raw_changes = _list_changes_if_available(store, clone, last.raw_tree, checkpoint.raw_tree)
        has_new_baseline = last is not None and baseline != last.tree
        append_checkpoint(store, clone, checkpoint, has_new_baseline, changes, raw_changes)
    return checkpoint


def _build_start_checkpoint(metadata: CloneMetadata) -> Checkpoint:
    """Return checkpoint 1. It is stored only with checkpoint 2, so that `nonet new` doesn't wait for it."""
    return Checkpoint(
        "1", metadata.time, "start", metadata.tree, metadata.start, metadata.tree, raw_tree=metadata.raw_tree
    )


def _find_head_without_copied_files(clone: Clone, head: str, metadata: CloneMetadata | None) -> str:
    """Return `head`, or the commit before the first that has a copied file, which may be a secret."""
    if not metadata or not metadata.copied or head == metadata.start:
        return head
    command = ("rev-list", "--full-history", "--topo-order", head, "--not", "--remotes", metadata.start)
    pathspecs = b"--\n" + b"".join(path + b"\n" for path in metadata.copied)
    commits = run_git(clone.path, *command, "--stdin", stdin=pathspecs).text.split()
    if not commits:
        return head
    parent = run_git(clone.path, "rev-parse", "-q", "--verify", f"{commits[-1]}^", allowed_statuses=(0, 1))
    return parent.text or metadata.start


def _list_changes_if_available(store: Path, clone: Clone, old_tree: str, new_tree: str) -> list[FileChange]:
    try:
        return list_changes(store, old_tree, new_tree, get_clone_objects_environment(clone))
    except GitCommandError as error:  # a partial clone may lack `old_tree`, and the list is optional
        _logger.info("Can't list the changes of a checkpoint of %s: %s", clone.path, error)
        return []
