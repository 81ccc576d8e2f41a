"""Creates a clone from a checkpoint of another clone."""

from msgspec.structs import replace

from nonet.clones.checkpoints import create_checkpoint, find_checkpoint
from nonet.clones.repair import create_clone_from_checkpoint
from nonet.git.checkpoint_store import read_checkpoints
from nonet.git.scratch_repository import get_scratch_repository_path
from nonet.git.stack import Layer, Stack, load_stack, save_stack
from nonet.git.target_history import get_history_path
from nonet.model.clone import Checkpoint, Clone
from nonet.util.paths import StateFile, create_private_directory


def get_fork_checkpoint(clone: Clone, checkpoint_id: str = "") -> Checkpoint:
    """Return the checkpoint with `checkpoint_id`, and ensure that the checkpoint store has it.

    The default is a new checkpoint, or the last one if `clone` is missing.
    """
    requested = find_checkpoint(clone, checkpoint_id) if checkpoint_id else None
    stored = read_checkpoints(clone, 1)
    if stored and (requested or not clone.path.exists()):
        return requested or stored[0]
    current = create_checkpoint(clone, "fork")
    return requested or current


def fork_clone(parent: Clone, checkpoint: Checkpoint, clone: Clone, *, allow_push: bool = False) -> list[str]:
    """Create `clone` from a `checkpoint` of `parent`, and return warnings for the user."""
    warnings = create_clone_from_checkpoint(clone, checkpoint, allow_push=allow_push)
    if (history_path := get_history_path(parent)).exists():
        history_path.copy_into(create_private_directory(clone.state_directory))
    stack = load_stack(parent)
    if checkpoint.time and not parent.here:  # one without a time combines the work of several panes
        fork_time = int(checkpoint.time * 1e9)
        origin = Layer(parent.id, checkpoint.head, "", fork_time, fork_time, checkpoint.tree)
        stack = replace(stack, origins=(*(old for old in stack.origins if old.time < fork_time), origin))
    if stack != Stack():
        save_stack(clone, stack)
    # Changes that were merged before the checkpoint must not reappear in the fork's diff.
    record_paths = [
        path
        for path in (parent.state_directory / StateFile.MERGE_RECORDS).glob("[0-9]*.json")
        if int(path.stem) / 1e9 <= checkpoint.time
    ]
    for path in record_paths:
        path.copy_into(create_private_directory(clone.state_directory / StateFile.MERGE_RECORDS))
    if record_paths or stack.bases:
        for pack in (get_scratch_repository_path(parent) / "objects" / "pack").iterdir():
            pack.copy_into(get_scratch_repository_path(clone) / "objects" / "pack")
    return warnings
