"""Updates clones, and the data that nonet stores for their source, after the source has moved."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from nonet.clones.create import list_hidden_source_paths
from nonet.clones.trash import get_trash_path, is_managed_clone
from nonet.git.checkpoint_store import add_checkpoint_alternate, get_checkpoint_store_path
from nonet.git.clone_metadata import write_source_marker
from nonet.git.command import quote_for_git, run_git
from nonet.git.config import SOURCE_REMOTE
from nonet.git.object_cache import add_file, list_object_files
from nonet.git.object_transfer import share_boundary
from nonet.git.relink import list_repositories
from nonet.git.scratch_repository import connect_scratch_repository, delete_live_objects
from nonet.git.snapshot import is_intact
from nonet.merge.applied_work import APPLIED_DIRECTORY_NAME
from nonet.merge.log import move_merge_log
from nonet.model.clone import Clone
from nonet.sandbox.mark import escapes_sandbox, find_sandboxed_clone, mark_sandboxed
from nonet.util.filesystem import lock_file, remove_directory
from nonet.util.paths import (
    CHECK_CLONE_DIRECTORY_NAME,
    CHECK_CLONE_STATE_DIRECTORY_NAME,
    StateFile,
    create_private_directory,
    get_source_directory,
)
from nonet.util.relocation import set_owner


def relocate_clone(clone: Clone, source: Path) -> Clone:
    """Return `clone` as a clone of `source`. Its path is unchanged, unless it is the source itself."""
    return replace(clone, source=source, path=source if clone.here else clone.path)


def relocate_source(old_source: Path, new_source: Path, clones: list[Clone]) -> None:
    """Make `clones` of `old_source` clones of `new_source`. After a failure, this can run again."""
    relocated_clones = [relocate_clone(clone, new_source) for clone in clones]
    for clone in filter(is_managed_clone, relocated_clones):
        if sandboxed_clone := find_sandboxed_clone(clone.path):
            hidden_paths = [*sandboxed_clone.hidden, *list_hidden_source_paths(new_source)]
            mark_sandboxed(clone.path, list(dict.fromkeys(hidden_paths)))
        set_owner(clone.path, new_source)
        for path in (clone.path, get_trash_path(clone)):
            if is_intact(replace(clone, path=path)) and not escapes_sandbox(path / ".git/config"):
                write_source_marker(path, new_source)
                for repository in [Path()] if sandboxed_clone else list_repositories(path):
                    _replace_config_paths(path / repository / ".git/config", old_source, new_source)
    _move_source_data(old_source, new_source)
    for clone in relocated_clones:
        if (scratch_path := clone.state_directory / StateFile.SCRATCH_REPOSITORY).exists():
            delete_live_objects(clone)
            connect_scratch_repository(clone, scratch_path)
            add_checkpoint_alternate(clone)


def _replace_config_paths(config_path: Path, old_source: Path, new_source: Path) -> None:
    """Replace `old_source` in the values of a git config file: the remote, push rules, a hooks path."""
    if not config_path.is_file(follow_symlinks=False):
        return
    old_text, new_text = (os.fsencode(quote_for_git(str(path))[1:-1]) for path in (old_source, new_source))
    pattern = rb'(= )("?)(file://|)%b(/.*?|)\2$' % re.escape(old_text)
    content = re.sub(
        pattern,
        lambda match: b'= "%b%b%b"' % (match[3], new_text, match[4]),
        config_path.read_bytes(),
        flags=re.MULTILINE,
    )
    # Overwrite the content: replacing the file would detach a running sandbox's read-only mount of it.
    with config_path.open("r+b") as file:
        file.write(content)
        file.truncate()


def _move_source_data(old_source: Path, new_source: Path) -> None:
    old_directory = get_source_directory(old_source)
    new_directory = create_private_directory(get_source_directory(new_source))
    move_merge_log(old_source, new_source)
    _move_checkpoint_store(old_source, new_source)
    for name in ("trusted.json", "folder-trust.json", "cache", APPLIED_DIRECTORY_NAME):
        if (old_directory / name).exists() and not (new_directory / name).exists():
            (old_directory / name).rename(new_directory / name)
    for name in ("cache", CHECK_CLONE_DIRECTORY_NAME, CHECK_CLONE_STATE_DIRECTORY_NAME):
        remove_directory(old_directory / name)


def _move_checkpoint_store(old_source: Path, new_source: Path) -> None:
    old_store, new_store = get_checkpoint_store_path(old_source), get_checkpoint_store_path(new_source)
    with lock_file(old_store.with_suffix(".lock")), lock_file(new_store.with_suffix(".lock")):
        if not old_store.exists():
            return
        if not new_store.exists():
            run_git(old_store, "config", f"remote.{SOURCE_REMOTE}.url", new_source)
            old_store.rename(new_store)
            return
        files = list_object_files(old_store)
        for name in sorted(files, key=lambda name: name.endswith(".idx")):
            (new_store / name).parent.mkdir(parents=True, exist_ok=True)
            add_file(files[name], str(new_store / name), copy=False)
        share_boundary(old_store, new_store)
        updates = run_git(old_store, "for-each-ref", "--format=update %(refname) %(objectname)", "refs/nonet")
        run_git(new_store, "-c", "core.fsync=reference", "update-ref", "--stdin", stdin=updates.stdout)
        # Renamed first, so that a crash can't leave a partial store to be merged again.
        remove_directory(deletion_path := old_store.with_suffix(".merged"))
        remove_directory(old_store.rename(deletion_path))
