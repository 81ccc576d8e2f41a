"""The record of the work that is applied to a source's working tree, and the removal of that work.

The record has a copy of each file from before and after. Files are replaced atomically, and a removal decides
for each file by its content, so it is correct after a crash at any point. It needs no git object.
"""

import os
from collections import Counter
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from nonet.git.command import run_git
from nonet.git.scratch_repository import TreeChange
from nonet.git.worktree_files import (
    delete_temporary_files,
    find_file,
    is_same_file,
    merge_file,
    remove_empty_directories,
    replace_file,
)
from nonet.git.worktree_safety import check_index_unlocked, find_overwritten_untracked_paths
from nonet.model.applied_work import UnapplyResult
from nonet.util import storage
from nonet.util.errors import PreconditionError
from nonet.util.filesystem import lock_file, remove_directory
from nonet.util.paths import get_source_directory
from nonet.util.text import format_paths

APPLIED_DIRECTORY_NAME = "applied"


class AppliedRecord(Struct, frozen=True):
    clone_id: str
    pane: str
    changes: list[TreeChange]
    """From the source's HEAD at the time."""
    created_directories: list[bytes]
    is_complete: bool = False
    """False while files are being written, in either direction."""


class RemovalPlan(NamedTuple):
    restored: list[TreeChange]
    """The files that have exactly the applied content."""
    merged: dict[bytes, Path]
    """The files that the user has edited, each with a file that has those edits alone."""
    staged: list[TreeChange]
    """The files whose applied content the user has added to the index."""
    committed: list[bytes]
    conflicts: list[bytes]


def get_record_path(source: Path) -> Path:
    return get_source_directory(source) / APPLIED_DIRECTORY_NAME / "record.json"


def lock_applied_work(source: Path) -> AbstractContextManager[None]:
    return lock_file(get_source_directory(source) / "applied.lock", cancellable=True)


class AppliedWork:
    """One record and its copies of files. Hold `lock_applied_work` while using it."""

    def __init__(self, source: Path, record: AppliedRecord, directory: Path | None = None) -> None:
        self.source, self.record = source, record
        self.directory = directory or get_record_path(source).parent

    @classmethod
    def load(cls, source: Path) -> AppliedWork | None:
        record = storage.load_json(get_record_path(source), AppliedRecord)
        return cls(source, record) if record else None

    def save_record(self, *, is_complete: bool) -> None:
        self.record = replace(self.record, is_complete=is_complete)
        storage.save_json(get_record_path(self.source), self.record)

    def delete_record(self) -> None:
        get_record_path(self.source).unlink(missing_ok=True)
        remove_directory(self.directory)

    def get_original(self, change: TreeChange) -> Path | None:
        return self.directory / "before" / os.fsdecode(change.path) if change.old.mode else None

    def get_applied(self, change: TreeChange) -> Path | None:
        return self.directory / "after" / os.fsdecode(change.path) if change.new.mode else None

    def find_current(self, change: TreeChange) -> Path | None:
        # On macOS, both names of a rename that changes only the case open the same file.
        return find_file(self.source, change.path, match_case=self._name_counts[change.path.lower()] > 1)

    @cached_property
    def _name_counts(self) -> Counter[bytes]:
        return Counter(change.path.lower() for change in self.record.changes)

    def plan_removal(self) -> RemovalPlan:
        """Decide what to do with each file. Nothing in the source changes."""
        plan, (head_ids, index_ids) = RemovalPlan([], {}, [], [], []), self._read_object_ids()
        for change in self.record.changes:
            path, current = change.path, self.find_current(change)
            old_id, new_id = (entry.id if entry.mode else None for entry in (change.old, change.new))
            original, applied = self.get_original(change), self.get_applied(change)
            if head_ids.get(path) != old_id:  # a commit, a pull or a switch has changed the file since
                is_carried_over = is_same_file(current, applied) and head_ids.get(path) != new_id
                (plan.conflicts if is_carried_over else plan.committed).append(path)
                continue
            if index_ids.get(path) == new_id:
                plan.staged.append(change)
            elif index_ids.get(path) != old_id:
                plan.conflicts.append(path)
                continue
            if is_same_file(current, original):
                continue
            merged = self.directory / f"merged-{len(plan.merged)}"
            if is_same_file(current, applied):
                plan.restored.append(change)
            elif current and original and applied and merge_file(current, applied, original, merged):
                plan.merged[path] = merged
            else:
                plan.conflicts.append(path)
        reversed_changes = [TreeChange(path, new, old) for path, old, new in plan.restored]
        plan.conflicts.extend(find_overwritten_untracked_paths(self.source, reversed_changes))
        return plan

    def _read_object_ids(self) -> tuple[dict[bytes, str], dict[bytes, str]]:
        """Return the id of each applied path in HEAD, and in the index."""
        paths = {change.path for change in self.record.changes}

        def read_listing(id_index: int, *command: str) -> dict[bytes, str]:
            fields = run_git(self.source, *command, allowed_statuses=(0, 128)).fields
            entries = (field.split(b"\t", 1) for field in fields)
            return {path: details.split()[id_index].decode() for details, path in entries if path in paths}

        return read_listing(2, "ls-tree", "-r", "-z", "HEAD"), read_listing(1, "ls-files", "--stage", "-z")

    def check_removable(self, plan: RemovalPlan) -> None:
        if plan.conflicts:
            raise PreconditionError(
                f"The applied work of {self.record.pane} can't be separated from your later changes in "
                f"{format_paths(sorted(set(plan.conflicts)))}.",
                hint="Revert those, or leave these files as they are: nonet apply --undo --keep-edited",
                code="applied_work_edited",
            )

    def restore_files(self, plan: RemovalPlan) -> UnapplyResult:
        """Carry out `plan`, except for its conflicts. The record remains, marked as incomplete."""
        source, conflicts = self.source, set(plan.conflicts)
        if staged := [change for change in plan.staged if change.path not in conflicts]:
            check_index_unlocked(source)
        self.save_record(is_complete=False)
        if staged:
            lines = b"".join(b"%o %s\t%s\0" % (old.mode, old.id.encode(), path) for path, old, _ in staged)
            run_git(source, "update-index", "-z", "--index-info", stdin=lines)
        delete_temporary_files(source, (change.path for change in self.record.changes))
        for change in plan.restored:
            if not change.old.mode and (file := self.find_current(change)):
                file.unlink()
        remove_empty_directories(source, self.record.created_directories)
        for change in plan.restored:
            if not (original := self.get_original(change)):
                continue
            if any(
                find_overwritten_untracked_paths(source, [TreeChange(change.path, change.new, change.old)])
            ):
                conflicts.add(change.path)
            else:
                replace_file(source, change.path, original)
        for path, merged in plan.merged.items():
            replace_file(source, path, merged)
        return UnapplyResult(self.record.pane, tuple(plan.merged), (*plan.committed, *sorted(conflicts)))

    def remove(self, plan: RemovalPlan) -> UnapplyResult:
        result = self.restore_files(plan)
        self.delete_record()
        return result
