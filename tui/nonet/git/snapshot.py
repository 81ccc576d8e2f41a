"""Writes a clone's files as a git tree, without modifying the agent's index."""

import logging
import os
import re
import shutil
import stat
import zlib
from pathlib import Path
from typing import Self
lazy import tempfile
lazy from collections.abc import Callable, Collection, Container

from nonet.git.clone import parse_submodules
from nonet.git.clone_metadata import get_copied_paths, load_clone_metadata, read_source_marker
from nonet.git.command import (
    ANY_STATUS,
    GitCommandError,
    GitResult,
    get_alternates_environment,
    get_config_environment,
    run_git,
)
from nonet.git.diff import MAX_TEXT_BYTES
from nonet.git.live_lfs import get_live_lfs_directory
from nonet.git.merge_records import get_latest_merge_time
from nonet.git.relink import repair_history
from nonet.git.repository import check_source_exists, find_target, get_git_directories
from nonet.git.scratch_repository import get_scratch_repository_path, prepare_live_store
from nonet.git.status import (
    STATUS_COMMAND,
    WorktreeStatus,
    find_unreadable_ancestor,
    is_under,
    parse_status,
    parse_unreadable_directories,
)
from nonet.model.clone import Clone, LiveClone, Snapshot
from nonet.sandbox.mark import escapes_sandbox, is_untrusted
from nonet.util.errors import ExternalCommandError, PreconditionError
from nonet.util.paths import create_private_directory
from nonet.util.text import escape_control_characters

_logger = logging.getLogger(__name__)

MAX_HINTS = 200
RULE_FILES = (b".gitignore", b".gitattributes", b".gitmodules")
_MAX_ATTEMPTS = 4
# Each of these would hide a change, write into the agent's `.git` or reject a file.
_DISABLED_KEYS = "core.splitIndex core.ignoreStat core.untrackedCache core.safecrlf index.sparse".split()
# Writes directly to a pack, which the checkpoint store and the source copy without compressing it either.
_UNCOMPRESSED_OPTIONS = ("-c", f"core.bigFileThreshold={MAX_TEXT_BYTES}", "-c", "pack.compression=0")
_SAMPLE_COUNT, _SAMPLE_BYTES = 16, 16 << 10


def take_snapshot(clone: Clone) -> Snapshot:
    """Return a snapshot of every file of `clone` that isn't ignored."""
    with Snapshotter(clone) as snapshotter:
        return snapshotter.take_snapshot()


def get_snapshot_object_directory(clone: Clone) -> Path:
    """Return the object directory for snapshots of `clone`. For a `here` pane it is outside the source."""
    if isinstance(clone, LiveClone):
        return prepare_live_store(clone)
    return get_scratch_repository_path(clone) / "objects" if clone.here else clone.path / ".git" / "objects"


def is_intact(clone: Clone) -> bool:
    """Return whether `clone` still has the `.git` that nonet created."""
    required_paths = (clone.path / ".git" / name for name in ("HEAD", "objects", "refs"))
    return read_source_marker(clone.path) is not None and all(map(Path.exists, required_paths))


class Snapshotter:
    """Takes successive snapshots through a private index, so that each costs only what changed.

    The index is copied from the agent's again whenever that changes, so the two never diverge.
    A changed file that `admit_path` rejects stays as it was in the previous snapshot.
    """

    def __init__(self, clone: Clone, admit_path: Callable[[bytes], bool] = lambda path: True) -> None:
        self.clone, self._admit_path = clone, admit_path
        self.skipped: set[bytes] = set()
        """The files that the last snapshot skipped because of their size."""
        self._agent_index_signature: tuple[int, ...] | None = None
        self._nested: set[bytes] = set()
        self._unreadable: set[bytes] = set()
        self._submodules: list[bytes] = []
        self._copied: set[bytes] = set()
        self._tree = self._previous_tree = ""

    def __enter__(self) -> Self:
        self._check_repository()
        self._git_directory, common_directory = get_git_directories(self.clone.path)
        self._index = _create_index_directory(self.clone) / "index"
        settings = dict.fromkeys(_DISABLED_KEYS, "false")
        if isinstance(self.clone, LiveClone) and not is_untrusted(self.clone.path):
            settings["lfs.storage"] = str(get_live_lfs_directory(self.clone))
        # With explicit paths, git doesn't search the parent directories if this repository is deleted.
        self._env = get_config_environment(settings) | {
            "GIT_DIR": str(self._git_directory),
            "GIT_WORK_TREE": str(self.clone.path),
            "GIT_INDEX_FILE": str(self._index),
        }
        if self.clone.here or isinstance(self.clone, LiveClone):
            self._env["GIT_OBJECT_DIRECTORY"] = str(get_snapshot_object_directory(self.clone))
            self._env |= get_alternates_environment(common_directory / "objects")
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._index.parent, ignore_errors=True)

    def run_git(
        self, *args: str | bytes, stdin: bytes = b"", allowed_statuses: Container[int] = (0,)
    ) -> GitResult:
        """Run git in the clone, on the private index."""
        return run_git(self.clone.path, *args, stdin=stdin, env=self._env, allowed_statuses=allowed_statuses)

    def take_snapshot(
        self, hints: Collection[bytes] | None = None, max_file_bytes: int | None = None
    ) -> Snapshot:
        """Scan the paths in `hints`, by default all, and skip changed files larger than `max_file_bytes`."""
        for _ in range(_MAX_ATTEMPTS - 1):
            try:
                return self._attempt_snapshot(hints, max_file_bytes)
            # The agent was in the middle of an operation, or object files are damaged.
            except (ExternalCommandError, PreconditionError) as error:
                _logger.info("Retrying the snapshot of %s: %s", self.clone.path, error)
                self.reset_index()
                repair_history(self.clone.source)
        return self._attempt_snapshot(hints, max_file_bytes)

    def reset_index(self) -> None:
        """Make the next snapshot start from the agent's index, and scan all paths."""
        self._agent_index_signature = None

    def _can_use_hints(self, hints: Collection[bytes]) -> bool:
        opaque_directories = {*self._nested, *self._submodules, *self._unreadable}
        return len(hints) <= MAX_HINTS and not any(is_under(path, opaque_directories) for path in hints)

    def _attempt_snapshot(self, hints: Collection[bytes] | None, max_file_bytes: int | None) -> Snapshot:
        self._check_repository()
        if hints is not None and any(path.endswith(RULE_FILES) for path in hints):
            self.reset_index()
        latest_merge_time = get_latest_merge_time(self.clone)
        if self._copy_agent_index() or (hints is not None and not self._can_use_hints(hints)):
            hints = None
        # Without a pathspec git scans all paths. With only `.git`, for empty `hints`, it just reports HEAD.
        pathspecs: tuple[bytes, ...] = () if hints is None else (*hints, b".git")
        result = self.run_git(*STATUS_COMMAND, "-uall", "--ignore-submodules=none", "--", *pathspecs)
        status = parse_status(result.fields)
        if hints is None:
            self.skipped, self._unreadable = set(), set()
            self._nested = {*status.nested, *filter(self._has_unpublished_commits, self._submodules)}
        else:
            self.skipped.difference_update(hints)
            self._nested.update(status.nested)
        self._unreadable |= parse_unreadable_directories(result.stderr)
        if self._stage_changes(status, max_file_bytes) or not self._tree:
            self._tree = self._previous_tree = self.run_git("write-tree", "--missing-ok").text
        nested = tuple(sorted(path for path in self._nested if not is_under(path, self._copied)))
        self._unreadable = {find_unreadable_ancestor(self.clone.path, path) for path in self._unreadable}
        unreadable = tuple(sorted(path for path in self._unreadable if not is_under(path, self._copied)))
        head = status.head or self._get_start_commit()
        return Snapshot(self._tree, head, nested, latest_merge_time, unreadable)

    def _check_repository(self) -> None:
        if self.clone.here:
            check_source_exists(self.clone.source)
        elif not is_intact(self.clone):
            state = "has lost its .git" if self.clone.path.is_dir() else "is gone"
            raise PreconditionError(
                f"The clone {escape_control_characters(str(self.clone.path))} {state}.",
                hint="Restart the pane to repair it.",
                code="clone_damaged",
            )

    def _get_start_commit(self) -> str:
        """Return the commit that substitutes for HEAD on an unborn branch."""
        if metadata := load_clone_metadata(self.clone):
            return metadata.start
        raise PreconditionError(
            f"{escape_control_characters(str(self.clone.path))} is on a branch with no commit.",
            hint="Commit first.",
            code="no_commits",
        )

    def _copy_agent_index(self) -> bool:
        """Replace the private index with the agent's, if that has changed. Return whether it had."""
        try:
            if escapes_sandbox(self._git_directory / "index"):
                raise FileNotFoundError
            with (self._git_directory / "index").open("rb") as agent_index:
                status = os.fstat(agent_index.fileno())
                signature: tuple[int, ...] = (status.st_ino, status.st_mtime_ns, status.st_size)
                if signature == self._agent_index_signature:
                    return False
                self._index.unlink(missing_ok=True)  # a sandboxed git could have left a symlink there
                self._index.write_bytes(agent_index.read())
            # git trusts an entry only if it is older than the index, so the copy needs the same mtime.
            os.utime(self._index, ns=(status.st_mtime_ns, status.st_mtime_ns))
        except FileNotFoundError:
            signature = ()
            self.run_git("read-tree", "--empty")
            self.run_git("read-tree", "HEAD", allowed_statuses=(0, 128))
        self._tree = ""
        self._copied = set(get_copied_paths(self.clone))
        self._normalize_index(self.run_git("ls-files", "-z", "-v", "--stage").stdout)
        self._agent_index_signature = signature
        return True

    def _normalize_index(self, listing: bytes) -> None:
        """Clear the flags in `listing` that hide edits, and remove copied files that the agent staged."""
        self._submodules = [path for path, _ in parse_submodules(listing)]
        flagged = re.findall(rb"\0([a-zS]) [^\t]+\t([^\0]+)", b"\0" + listing)
        self._update_index("--no-assume-unchanged", [path for tag, path in flagged if tag.islower()])
        existing = [path for tag, path in flagged if tag in b"sS" and self._stat_path(path)]
        self._update_index("--no-skip-worktree", existing)
        candidates = [path for path in self._copied if b"\t" + path in listing]
        if candidates and (staged := self.run_git("ls-files", "-z", "--", *candidates).fields):
            tracked_in_target = self._list_target_files(candidates)
            self._copied.difference_update(tracked_in_target)
            self._update_index("--force-remove", [path for path in staged if path not in tracked_in_target])

    def _list_target_files(self, paths: list[bytes]) -> list[bytes]:
        """Return the files under `paths` that the target tracks, or none if it no longer exists."""
        if not (self.clone.source / ".git").exists() or (target := find_target(self.clone)) is None:
            return []
        command = ("ls-tree", "-rz", "--name-only", target.tip, "--")
        return run_git(self.clone.source, *command, *paths, allowed_statuses=(0, 128)).fields

    def _has_unpublished_commits(self, submodule: bytes) -> bool:
        directory = self.clone.path / os.fsdecode(submodule)
        if self.clone.here or not (directory / ".git").exists():
            return False
        command = ("rev-list", "-1", "HEAD", "--not", "--remotes")
        return bool(run_git(directory, *command, allowed_statuses=(0, 128)).stdout)

    def _stat_path(self, path: bytes) -> os.stat_result | None:
        try:
            return os.lstat(os.path.join(bytes(self.clone.path), path))
        except PermissionError:  # its directory can be listed, but not searched
            self._unreadable.add(os.path.dirname(path))
            return None
        except OSError:
            return None

    def _stage_changes(self, status: WorktreeStatus, max_file_bytes: int | None) -> bool:
        """Stage the changes of `status` in the private index. Return whether there were any."""
        deleted, modified, incompressible, deferred = list(status.deleted), [], [], []
        for path in status.changed:
            if is_under(path, self._copied):
                continue
            info = self._stat_path(path)
            if info is None or stat.S_IFMT(info.st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                deleted.append(path)
            elif max_file_bytes is not None and info.st_size > max_file_bytes and path not in status.unmerged:
                self.skipped.add(path)
            elif path not in status.unmerged and not self._admit_path(path):
                deferred.append(path)
            elif info.st_size > MAX_TEXT_BYTES and _is_incompressible(self.clone.path / os.fsdecode(path)):
                incompressible.append(path)
            else:
                modified.append(path)
        self._update_index("--force-remove", deleted)
        self._add_paths(modified)
        self._add_paths(incompressible, *_UNCOMPRESSED_OPTIONS)
        if deferred and not self._tree and self._previous_tree:  # the index has just been replaced
            self._copy_previous_entries(deferred)
        return bool(deleted or modified or incompressible)

    def _copy_previous_entries(self, paths: list[bytes]) -> None:
        command = ("ls-tree", "-z", self._previous_tree, "--")
        entries = self.run_git(*command, *paths[:MAX_HINTS], allowed_statuses=(0, 128)).fields
        blobs = b"".join(entry + b"\0" for entry in entries if entry.split()[1] == b"blob")
        self.run_git("update-index", "--replace", "-z", "--index-info", stdin=blobs)

    def _update_index(self, option: str, paths: list[bytes]) -> None:
        if paths:
            self.run_git("update-index", option, "-z", "--stdin", stdin=b"\0".join(paths) + b"\0")

    def _add_paths(self, paths: list[bytes], *options: str) -> None:
        """Stage `paths`. One file that is deleted while git reads it fails the command, so bisect then."""
        if not paths:
            return
        command = (*options, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        result = self.run_git(*command, stdin=b"\0".join(paths) + b"\0", allowed_statuses=ANY_STATUS)
        if result.status == 0:
            return
        if result.is_disk_full:
            raise GitCommandError(result)
        self._index.with_suffix(".lock").unlink(missing_ok=True)  # a truncated file kills git with SIGBUS
        if len(paths) > 1:
            self._add_paths(paths[: len(paths) // 2], *options)
            self._add_paths(paths[len(paths) // 2 :], *options)
        elif self._stat_path(paths[0]) is None:
            self._update_index("--force-remove", paths)
        else:
            reason = escape_control_characters(result.stderr.partition("\n")[0])
            raise ExternalCommandError(
                f"Can't save {escape_control_characters(paths[0])} ({reason}).",
                hint="Fix that, or have git ignore the file.",
                code="snapshot_failed",
            )


def _create_index_directory(clone: Clone) -> Path:
    """Create a directory for a private index, and delete those of processes that were killed."""
    parent = create_private_directory(clone.state_directory / "indexes")
    for directory in parent.glob("[0-9]*-*"):
        try:
            os.kill(int(directory.name.partition("-")[0]), 0)
        except OSError:
            shutil.rmtree(directory, ignore_errors=True)
    return Path(tempfile.mkdtemp(dir=parent, prefix=f"{os.getpid()}-"))


def _is_incompressible(path: Path) -> bool:
    """Return whether samples of `path` don't compress, as with video. git would spend 30 s per GB on it."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            stride = os.fstat(file.fileno()).st_size // _SAMPLE_COUNT
            sample = b"".join(
                os.pread(file.fileno(), _SAMPLE_BYTES, n * stride) for n in range(_SAMPLE_COUNT)
            )
    except OSError:  # git reports the error
        return False
    return len(zlib.compress(sample, 1)) > 0.95 * len(sample)
