"""Compares and combines the work of several clones, and passes it to another agent as patches."""

import os
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Sequence

from nonet.git.checkpoint_store import open_checkpoint_store
from nonet.git.clone_metadata import load_clone_metadata
from nonet.git.config import add_exclude_patterns
from nonet.git.diff import list_changed_files, write_patch
from nonet.git.live_objects import hold_live_objects, pin_preview
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.object_transfer import copy_lfs_store, copy_objects
from nonet.git.repository import get_git_directories
from nonet.git.scratch_repository import ScratchRepository, TreeEntry, get_scratch_repository_path
from nonet.git.snapshot import take_snapshot
from nonet.model.clone import Checkpoint, Clone, MergePreview
from nonet.model.diff import Comparison
from nonet.util.errors import InvalidArgumentError, NotFoundError, PreconditionError
from nonet.util.filesystem import remove_directory
from nonet.util.paths import create_private_directory
from nonet.util.text import escape_control_characters

PATCH_DIRECTORY_NAME = ".nonet-attempts"
"""The directory in a clone, ignored by git, that holds the patches of other panes."""


class CombineSource(NamedTuple):
    """A pane that contributes, and the files or directories to take from it."""

    name: str
    clone: Clone
    paths: Sequence[bytes] = ()


class _SelectedEntry(NamedTuple):
    pane_name: str
    entry: TreeEntry


def get_start_trees(clones: Sequence[Clone]) -> list[str]:
    """Return the initial tree of each of `clones`, or an empty string if it is unknown."""
    return [metadata.tree if (metadata := load_clone_metadata(clone)) else "" for clone in clones]


def compare_clones(old: Clone, new: Clone) -> Comparison:
    """Return the merge results of both clones, and make both readable in the scratch repository of `new`."""
    old_preview = _compute_pinned_preview(old)
    ScratchRepository(old).pack_objects(
        get_scratch_repository_path(new) / "objects", [old_preview.tree], [f"{old_preview.base}^{{tree}}"]
    )
    return Comparison(old_preview.tree, _compute_pinned_preview(new).tree)


def combine_clones(sources: Sequence[CombineSource]) -> Checkpoint:
    """Store the target's tip with the `paths` of all `sources` as a checkpoint that a clone can start at."""
    previews = [_compute_pinned_preview(source.clone) for source in sources]
    base = previews[0].base
    if any(preview.base != base for preview in previews):
        raise PreconditionError(
            f"{sources[0].clone.target} moved just now.", hint="Try again.", code="branch_moved"
        )
    selection: dict[bytes, _SelectedEntry] = {}
    for source, preview in zip(sources, previews, strict=True):
        for path, entry in _select_entries(source, preview).items():
            first = selection.setdefault(path, _SelectedEntry(source.name, entry))
            if first.entry != entry:
                raise InvalidArgumentError(
                    f"{escape_control_characters(path)} would come from {first.pane_name} and {source.name}.",
                    hint="Take it from one.",
                    code="overlapping_paths",
                )
    _check_no_directory_file_conflict(selection)
    repository = ScratchRepository(*(source.clone for source in sources))
    tree = repository.put_entries(base, {path: selected.entry for path, selected in selection.items()})
    with open_checkpoint_store(repository.clone) as store:
        alternates = [get_scratch_repository_path(source.clone) / "objects" for source in sources]
        copy_objects(store, get_git_directories(repository.clone.source)[1], [base, tree], *alternates)
        for source in sources:
            copy_lfs_store(get_git_directories(source.clone.path)[1], store)
    return Checkpoint("1", 0, "start", tree, base, tree)


def _compute_pinned_preview(clone: Clone) -> MergePreview:
    with hold_live_objects(clone) as live_clone:
        pin_preview(clone, preview := compute_merge_preview(live_clone, take_snapshot(live_clone)))
    return preview


def _select_entries(source: CombineSource, preview: MergePreview) -> dict[bytes, TreeEntry]:
    """Return the new tree entries of the changed files that `source.paths` match."""
    files = list_changed_files(get_scratch_repository_path(source.clone), preview.base, preview.tree)
    # Either path of a renamed file selects the whole rename.
    path_pairs = [(file.old.path, file.path) for file in files]
    paths: set[bytes] = set()
    for prefix in map(os.path.normpath, source.paths):
        matches = [pair for pair in path_pairs if any(_is_within(path, prefix) for path in pair)]
        if not matches:
            raise NotFoundError(
                f"{source.name} hasn't changed {escape_control_characters(prefix)}.",
                hint="`nonet compare` lists its files.",
                code="path_not_changed",
            )
        paths.update(*matches)
    if conflicts := paths.intersection(preview.conflicts):
        path = escape_control_characters(min(conflicts))
        raise PreconditionError(
            f"{path} in {source.name} conflicts with {source.clone.target}.",
            hint="Sync it first.",
            code="conflict",
        )
    changes = ScratchRepository(source.clone).diff_trees(preview.base, preview.tree)
    return {path: new_entry for path, _, new_entry in changes if path in paths}


def _is_within(path: bytes, prefix: bytes) -> bool:
    return prefix in (path, b".") or path.startswith(prefix + b"/")


def _check_no_directory_file_conflict(selection: dict[bytes, _SelectedEntry]) -> None:
    """Raise if a path is both a file and a directory: git would silently drop one of them."""
    pane_names = {path: selected.pane_name for path, selected in selection.items() if selected.entry.mode}
    for path, pane_name in pane_names.items():
        parent = path
        while parent := os.path.dirname(parent):
            if parent in pane_names:
                raise InvalidArgumentError(
                    f"{escape_control_characters(parent)} is a file in {pane_names[parent]} "
                    f"and a directory in {pane_name}.",
                    hint="Take one.",
                    code="overlapping_paths",
                )


def write_patches(sources: Sequence[CombineSource], output_directory: Path) -> list[str]:
    """Write `NAME.patch` for each of `sources` that has changes, and return those names."""
    names = []
    for source in sources:
        if not (preview := _compute_pinned_preview(source.clone)).empty:
            (patch_path := create_private_directory(output_directory) / f"{source.name}.patch").touch()
            write_patch(get_scratch_repository_path(source.clone), preview.base, preview.tree, patch_path)
            names.append(source.name)
    return names


def move_patches_into_clone(patch_directory: Path, clone: Clone) -> None:
    """Move `patch_directory`, if it exists, into a new `clone` before its agent starts."""
    if not patch_directory.exists():
        return
    add_exclude_patterns(clone.path, [PATCH_DIRECTORY_NAME.encode()])
    if (destination := clone.path / PATCH_DIRECTORY_NAME).is_file():
        destination.unlink()
    remove_directory(destination)
    patch_directory.move(destination)


def build_combine_prompt(pane_names: Sequence[str], target: str) -> str:
    file_names = ", ".join(f"{name}.patch" for name in pane_names)
    return (
        f"Other agents have each made an attempt at this task. Their changes are patches against {target}, "
        f"in {PATCH_DIRECTORY_NAME}/ at the top of this repository: {file_names}. "
        "None is applied here yet. Read them all, and then write one solution that joins the best of each. "
        "Run the tests, and say what you took from which attempt, and why."
    )


def build_critique_prompt(pane_name: str, task: str) -> str:
    return (
        f"Review the work of {pane_name}\n\n"
        "Another agent has changed this repository. Its files are here as it left them, and its whole change "
        f"is in {PATCH_DIRECTORY_NAME}/{pane_name}.patch at the top. Look for bugs, missed cases, weakened "
        "tests and needless changes. Run the tests if you can. Change no file: list what you find, the worst "
        "first, each with its file and line, and end by saying whether you would merge it."
        + (f"\n\nIts task was:\n\n{task}" if task.strip() else "")
    )
