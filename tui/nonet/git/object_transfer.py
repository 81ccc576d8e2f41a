"""Copies objects between local repositories, without modifying the one that they come from."""

from pathlib import Path
lazy from collections.abc import Iterable

from nonet.git.command import TRUSTING_UPLOAD_PACK, get_alternates_environment, run_git
from nonet.git.config import SOURCE_REMOTE
from nonet.git.object_cache import copy_file
from nonet.git.relink import link_object_cache
from nonet.git.repository import get_git_directories
from nonet.sandbox.mark import escapes_sandbox, is_untrusted
from nonet.util.paths import get_source_directory

_FILE_PROTOCOL_ONLY = {"GIT_ALLOW_PROTOCOL": "file"}
_UPLOAD_PACK_OPTION = f"--upload-pack={TRUSTING_UPLOAD_PACK}"
_TRACKING_PREFIX = f"refs/remotes/{SOURCE_REMOTE}/"
# With the source's remote-tracking branches, `origin/main` means the same commit in a clone.
_REMOTES_REFSPEC = "refs/remotes/*:refs/remotes/*"


def clone_objects(source: Path, directory: Path, *, bare: bool = False) -> None:
    """Create a repository in `directory` with all objects of `source`, no files, and no shared inode."""
    common_directory = get_git_directories(source)[1]
    git_directory = directory if bare else directory / ".git"
    # `git clone` sends a shallow repository object by object, fails if it is partial too, and can't omit
    # the branches of a remote that is named `SOURCE_REMOTE`.
    is_shallow = (common_directory / "shallow").exists()
    if is_shallow or run_git(source, "for-each-ref", "--count=1", _TRACKING_PREFIX).stdout:
        object_format = run_git(source, "rev-parse", "--show-object-format").text
        options = [f"--object-format={object_format}", *["--bare"] * bare]
        run_git(directory.parent, "init", "-q", *options, "--", directory)
        _add_history(source, directory, git_directory)
        share_boundary(common_directory, git_directory)
        _fetch_refs(source, directory, is_partial=_is_partial_clone(common_directory))
        return
    command = (
        *("-c", "safe.directory=*"),  # the query above has shown that git trusts the source
        *("-c", f"remote.{SOURCE_REMOTE}.fetch={_REMOTES_REFSPEC}"),
        *("clone", "-q", "--shared", _UPLOAD_PACK_OPTION, "--origin", SOURCE_REMOTE),
        *(["--bare", "--no-tags"] if bare else ["--no-checkout"]),
    )
    run_git(directory.parent, *command, "--", source, directory, env=_FILE_PROTOCOL_ONLY)
    _add_history(source, directory, git_directory)
    (git_directory / "objects/info/alternates").unlink()


def _fetch_refs(source: Path, directory: Path, *, is_partial: bool) -> None:
    """Add `source` as a remote of `directory`, which already has its objects, and fetch its refs."""
    promisor_key = f"remote.{SOURCE_REMOTE}.promisor"
    run_git(directory, "remote", "add", SOURCE_REMOTE, source)
    if is_partial:
        run_git(directory, "config", promisor_key, "true")
    refspecs = (f"refs/heads/*:{_TRACKING_PREFIX}*", _REMOTES_REFSPEC, f"^{_TRACKING_PREFIX}*")
    options = ("-q", "--tags", "--no-auto-maintenance", _UPLOAD_PACK_OPTION)
    run_git(directory, "fetch", *options, SOURCE_REMOTE, *refspecs, env=_FILE_PROTOCOL_ONLY)
    run_git(directory, "config", "--unset", promisor_key, allowed_statuses=(0, 5))


def _is_partial_clone(git_directory: Path) -> bool:
    return any((git_directory / "objects" / "pack").glob("*.promisor"))


def _add_history(repository: Path, destination: Path, git_directory: Path) -> None:
    """Fill the `git_directory` of `destination`: a checkpoint store, a clone or a submodule of a clone."""
    sources_directory = get_source_directory(repository).parent
    if repository.is_relative_to(sources_directory):  # a clone substitutes for a missing source
        _copy_missing_files(repository / ".git/objects", git_directory / "objects", excluded_name="info")
        return
    parts = destination.relative_to(sources_directory).parts
    submodule = Path(*parts[3 if parts[1] in ("clones", "trash") else 2 :])
    link_object_cache([repository, *repository.parents][len(submodule.parts)], submodule, git_directory)


def copy_objects(destination: Path, origin: Path, revisions: Iterable[str], *alternates: Path) -> None:
    """Copy all that `revisions` reach from the git directory `origin`, or `alternates`, to `destination`.

    Unlike a fetch, this needs no ref in `origin`, reads none of its config, and never uses the network for
    the blobs that a partial clone omits.
    """
    share_boundary(origin, destination)
    exclusions = run_git(destination, "for-each-ref", "--format=^%(objectname)").stdout
    options = ["--missing=allow-any"] if _is_partial_clone(origin) or _is_partial_clone(destination) else []
    command = ("pack-objects", "-q", "--revs", "--non-empty", *options, f"{destination}/objects/pack/pack")
    stdin = "".join(f"{revision}\n" for revision in revisions).encode() + exclusions
    run_git(
        destination, *command, stdin=stdin, env=get_alternates_environment(origin / "objects", *alternates)
    )
    copy_lfs_store(origin, destination)


def share_boundary(origin: Path, destination: Path) -> None:
    """Add the shallow boundary of the git directory `origin`, if it has one, to that of `destination`."""
    if not (origin / "shallow").exists() or is_untrusted(origin) or is_untrusted(destination):
        return
    commits = set((origin / "shallow").read_bytes().split())
    if (destination / "shallow").exists():
        commits -= set((destination / "shallow").read_bytes().split())
    with (destination / "shallow").open("ab") as file:
        file.writelines(commit + b"\n" for commit in commits)


def copy_lfs_store(origin: Path, destination: Path) -> None:
    """Copy the LFS objects that `destination` lacks. Only the verified object cache provides hard links."""
    _copy_missing_files(origin / "lfs" / "objects", destination / "lfs" / "objects")


def _copy_missing_files(origin: Path, destination: Path, excluded_name: str = "") -> None:
    for directory, subdirectories, names in origin.walk():
        subdirectories[:] = [name for name in subdirectories if name != excluded_name]
        output_directory = destination / directory.relative_to(origin)
        for name in names:
            original, copy = directory / name, output_directory / name
            if copy.exists() or escapes_sandbox(original) or escapes_sandbox(copy) or not original.is_file():
                continue
            output_directory.mkdir(parents=True, exist_ok=True)
            copy_file(original, copy)
