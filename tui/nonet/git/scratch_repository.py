"""The scratch repository (`view/`): it reads the objects of a clone and its source, and writes to neither."""

import os
import re
import time
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import NamedTuple
lazy import shutil
lazy import tempfile
lazy from collections.abc import Collection, Container, Iterable, Mapping

from nonet.git.command import GitCommandError, GitResult, get_alternates_environment, quote_for_git, run_git
from nonet.git.packs import delete_pack
from nonet.git.repository import check_source_exists, get_common_directory, has_ancestor
from nonet.model.clone import Clone, LiveClone
from nonet.util.cache import SizeLimitedCache
from nonet.util.errors import PreconditionError
from nonet.util.filesystem import lock_file
from nonet.util.paths import StateFile, create_private_directory

# A fixed author and date make the id of a scratch commit reproducible. The date is far in the future because
# git searches for merge bases newest first: with an early date it would traverse the whole history.
SCRATCH_AUTHOR = "scratch@nonet.invalid"
_SCRATCH_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "nonet"), ("EMAIL", SCRATCH_AUTHOR), ("DATE", "@4000000000 +0000"))
}
MERGE_LABEL_PATTERN = r"(target|pane)-0-g[0-9a-f]{12}"
"""The labels that git gives the two sides of `ScratchRepository.merge_commits`."""


_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")
_ancestry_cache = SizeLimitedCache[tuple[Clone, str, str], bool](1024, lambda _: 1)
"""Holds only positive answers: a negative one may be due to a commit that has yet to be fetched."""


class UnrelatedHistoriesError(PreconditionError):
    default_code = "unrelated_histories"


class MergedTree(NamedTuple):
    tree: str
    conflicts: tuple[bytes, ...] = ()


class TreeEntry(NamedTuple):
    """The mode and object id of a path in a tree. Mode 0 means that the path is absent."""

    mode: int
    id: str


class TreeChange(NamedTuple):
    path: bytes
    old: TreeEntry
    new: TreeEntry


class LoggedCommit(NamedTuple):
    id: str
    parents: list[str]
    authorship: str
    """The author's timestamp and email address."""
    subject: str
    message: bytes


def diff_trees(repository: Path, old: str, new: str) -> list[TreeChange]:
    """Return the entries that differ between the trees `old` and `new`, without rename detection."""
    options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
    fields = run_git(repository, "diff-tree", *options, old, new).fields
    changes = []
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = summary[1:].decode().split()
        old_entry, new_entry = TreeEntry(int(old_mode, 8), old_id), TreeEntry(int(new_mode, 8), new_id)
        changes.append(TreeChange(path, old_entry, new_entry))
    return changes


def parse_conflict_paths(fields: Iterable[bytes]) -> tuple[bytes, ...]:
    """Return the paths of a conflicted merge, from the `fields` that `merge-tree` prints."""
    # A file that a directory displaces is listed with a label as its suffix. Some conflicts,
    # such as a directory that each side renamed differently, belong to no single file.
    label_suffix = rb"~(%s|[0-9a-f]{40,})$" % MERGE_LABEL_PATTERN.encode()
    return tuple(dict.fromkeys(re.sub(label_suffix, b"", path) for path in fields if path)) or (b".",)


def get_scratch_repository_path(clone: Clone) -> Path:
    """Return the repository with the target, snapshots and merge results of `clone`, created if needed."""
    directory = clone.state_directory / StateFile.SCRATCH_REPOSITORY
    if not directory.exists():
        _create_repository(clone, directory)
    return _prepare_live_repository(clone) if isinstance(clone, LiveClone) else directory


def prepare_live_store(clone: Clone) -> Path:
    """Return the object directory for the snapshots of a `LiveClone`. Create it if it is missing."""
    directory = create_private_directory(clone.state_directory / "live") / "snapshots"
    for name in ("info", "pack"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    return directory


def _prepare_live_repository(clone: Clone) -> Path:
    """Return a repository whose alternates are the durable one and the live store. Create it if needed."""
    directory = clone.state_directory / "live" / "view"
    if (directory / "HEAD").exists():
        return directory
    prepare_live_store(clone)
    with lock_file(clone.state_directory / "live" / "view.lock"):
        if not (directory / "HEAD").exists():
            for name in ("refs", "objects/info", "objects/pack"):
                (directory / name).mkdir(parents=True, exist_ok=True)
            (directory / "objects/info/alternates").write_text("../../snapshots\n../../../view/objects\n")
            for name in ("config", "shallow"):
                (directory / name).unlink(missing_ok=True)
                (directory / name).symlink_to(f"../../view/{name}")
            (directory / "generation").touch()
            temporary_path = (clone.state_directory / StateFile.SCRATCH_REPOSITORY / "HEAD").copy(
                directory / "HEAD.draft"
            )
            temporary_path.rename(directory / "HEAD")
    return directory


def delete_live_objects(clone: Clone) -> None:
    shutil.rmtree(clone.state_directory / "live", ignore_errors=True)


def _create_repository(clone: Clone, directory: Path) -> None:
    check_source_exists(clone.source)
    object_format = run_git(clone.source, "rev-parse", "--show-object-format").text
    parent = create_private_directory(clone.state_directory)
    temporary_path = Path(tempfile.mkdtemp(dir=parent, prefix=".view."))
    try:
        run_git(
            temporary_path, "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}"
        )
        connect_scratch_repository(clone, temporary_path)
        temporary_path.rename(directory)
    except OSError:
        if not directory.exists():  # otherwise another thread has created it
            raise
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


def connect_scratch_repository(clone: Clone, directory: Path) -> None:
    """Make the repository in `directory` read the objects of `clone`, and its source's objects and config."""
    common_directory = get_common_directory(clone.source)
    alternates = [common_directory / "objects", *([] if clone.here else [clone.path / ".git/objects"])]
    lines = "".join(f"{quote_for_git(str(alternate))}\n" for alternate in alternates)
    (directory / "objects/info/alternates").write_bytes(os.fsencode(lines))
    (directory / "shallow").unlink(missing_ok=True)
    (directory / "shallow").symlink_to(common_directory / "shallow")
    # The source's config names the promisor remote from which a partial clone fetches missing blobs.
    include = f"[include]\npath = {quote_for_git(str(common_directory / 'config'))}\n[core]\nbare = true\n"
    initial_config = (directory / "config").read_bytes().partition(b"[include]\n")[0]
    (directory / "config").write_bytes(initial_config + os.fsencode(include))


def delete_merge_results(clone: Clone) -> None:
    """Delete the loose, live and pinned scratch objects of `clone`. Merge records are in other packs."""
    delete_live_objects(clone)
    directory = clone.state_directory / StateFile.SCRATCH_REPOSITORY
    (directory / "pinned.json").unlink(missing_ok=True)
    for pack in list(directory.glob("objects/pack/pinned-*.pack")):
        delete_pack(pack)
    for loose_directory in list(directory.glob("objects/??")):
        shutil.rmtree(loose_directory)
        (directory / "config").touch()  # starts a new generation of the commit cache


class ScratchRepository:
    """Runs git in the source, for its branches, attributes and merge drivers, on the scratch objects.

    The config of `clone` is never read, so no program that an agent names there is run.
    The scratch objects of `other_clones` are readable too.
    """

    def __init__(self, clone: Clone, *other_clones: Clone) -> None:
        check_source_exists(clone.source)
        self.clone, self._other_clones = clone, other_clones
        self.path = get_scratch_repository_path(clone)
        self.object_directory = self.path / "objects"
        self._generation_path = self.path / ("generation" if isinstance(clone, LiveClone) else "config")
        self._generation = self._generation_path.stat().st_mtime_ns
        self._env = {"GIT_OBJECT_DIRECTORY": str(self.object_directory)}
        # Successive steps of a merge ask for the same diff and the same log.
        self._last_diff: tuple[tuple[str, ...], list[TreeChange]] = (), []
        self._last_log: tuple[tuple[str, ...], list[LoggedCommit]] = (), []
        if other_clones:
            alternates = (get_scratch_repository_path(other) / "objects" for other in other_clones)
            self._env |= get_alternates_environment(*alternates)

    def run_git(
        self,
        *args: str | bytes | Path,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        user_environment: Mapping[str, str] | None = None,
        allowed_statuses: Container[int] = (0,),
    ) -> GitResult:
        return run_git(
            self.clone.source,
            *args,
            stdin=stdin,
            env={**self._env, **(env or {})},
            user_environment=user_environment,
            allowed_statuses=allowed_statuses,
        )

    def invalidate_commit_cache(self) -> None:
        """Make later instances write their scratch commits again, since those may have been deleted."""
        os.utime(self._generation_path, ns=(now := time.time_ns(), now))

    def get_tree(self, commit: str) -> str:
        return self.run_git("rev-parse", f"{commit}^{{tree}}").text

    def create_commit(self, tree: str, *parents: str, message: str = "") -> str:
        """Create a scratch commit. It determines the base of a merge, and is never put on a branch."""
        clones = (self.clone, *self._other_clones)
        return _create_commit(clones, self._generation, tree, tuple(dict.fromkeys(parents)), message)

    def has_ancestor(self, commit: str, ancestor: str) -> bool:
        """Return whether `commit` reaches `ancestor`. The answer is False if `git gc` has deleted either."""
        if commit == ancestor or _ancestry_cache.get((self.clone, commit, ancestor)):
            return True
        is_ancestor = has_ancestor(self.clone.source, commit, ancestor, self._env)
        if is_ancestor and _are_object_ids(commit, ancestor):
            _ancestry_cache.update({(self.clone, commit, ancestor): True})
        return is_ancestor

    def list_commits(self, tip: str, excluded: Collection[str], *options: str) -> list[LoggedCommit]:
        """Return the commits that `tip` reaches and `excluded` don't, newest first."""
        arguments = (*options, tip, "--not", *excluded)
        if self._last_log[0] != arguments or not _are_object_ids(tip, *excluded):
            command = ("rev-list", "--no-commit-header", "--format=%H %P%x00%at %ae%x00%s%x00%B%x00")
            fields = self.run_git(*command, *arguments, "--").fields
            commits = []
            for ids, authorship, subject, message in batched(fields, 4, strict=True):
                commit, *parents = ids.decode().split()
                texts = authorship.decode(errors="replace"), subject.decode(errors="replace")
                commits.append(LoggedCommit(commit, parents, *texts, message))
            self._last_log = arguments, commits
        return list(self._last_log[1])

    def find_merge_base(self, first: str, second: str) -> str:
        """Return the merge base of two commits, or an empty string if they have none."""
        return self.run_git("merge-base", first, second, allowed_statuses=(0, 1)).text

    def merge_commits(self, target: str, pane: str, *, pane_first: bool = False) -> MergedTree:
        """Merge the commits `target` and `pane`. A conflict without markers gets the first side's file."""
        # git labels markers with the revisions as given, and parses these as output of `git describe`.
        sides = [f"target-0-g{target[:12]}", f"pane-0-g{pane[:12]}"]
        command = ("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages")
        result = self.run_git(*command, *(sides[::-1] if pane_first else sides), allowed_statuses=(0, 1, 128))
        if "unrelated histories" in result.stderr:
            raise UnrelatedHistoriesError(
                f"The clone shares no history with {self.clone.target}.", hint="Retarget the pane."
            )
        if not result.fields:
            raise GitCommandError(result)
        tree, *paths = result.fields
        return MergedTree(tree.decode(), parse_conflict_paths(paths) if result.status else ())

    def apply_change(self, old: str, new: str, onto: str) -> MergedTree:
        """Apply the change from tree `old` to tree `new` to the tree `onto`, as a cherry-pick does."""
        base = self.create_commit(old)
        return self.merge_commits(self.create_commit(onto, base), self.create_commit(new, base))

    def diff_trees(self, old: str, new: str) -> list[TreeChange]:
        if self._last_diff[0] != (old, new) or not _are_object_ids(old, new):
            self._last_diff = (old, new), diff_trees(self.path, old, new)
        return list(self._last_diff[1])

    def take_paths(self, tree: str, paths: Iterable[bytes], origin: str) -> str:
        """Return `tree` with `paths` as they are in the tree `origin`."""
        path_set = set(paths)
        changes = self.diff_trees(tree, origin) if path_set else []
        return self.put_entries(tree, {path: new for path, _, new in changes if path in path_set})

    def put_entries(self, tree: str, entries: Mapping[bytes, TreeEntry]) -> str:
        """Return `tree` with `entries` set, or removed if their mode is 0."""
        if not entries:
            return self.get_tree(tree)
        lines = b"".join(b"%o %s\t%s\0" % (e.mode, e.id.encode(), path) for path, e in entries.items())
        with tempfile.TemporaryDirectory(dir=self.clone.state_directory) as directory:
            env = {"GIT_INDEX_FILE": f"{directory}/index"}
            full_index = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
            self.run_git(*full_index, "read-tree", tree, env=env)
            self.run_git(*full_index, "update-index", "-z", "--index-info", stdin=lines, env=env)
            return self.run_git(*full_index, "write-tree", env=env).text

    def pack_objects(
        self, destination: Path, included: Iterable[str], excluded: Iterable[str], *alternates: Path
    ) -> None:
        """Pack what `included` reaches and `excluded` doesn't into the object directory `destination`."""
        lines = "".join([*(f"{name}\n" for name in included), *(f"^{name}\n" for name in excluded)])
        if destination == self.object_directory:  # a pack is durable, even if a `LiveClone` writes it
            destination = get_scratch_repository_path(self.clone.as_durable()) / "objects"
        (destination / "pack").mkdir(exist_ok=True)
        # git writes a pack in GIT_OBJECT_DIRECTORY and then renames it, which fails across file systems.
        env = {"GIT_OBJECT_DIRECTORY": str(destination)}
        env |= get_alternates_environment(self.object_directory, *alternates)
        command = ("pack-objects", "-q", "--revs", "--non-empty", destination / "pack/pack")
        self.run_git(*command, stdin=lines.encode(), env=env)


def _are_object_ids(*revisions: str) -> bool:
    return all(map(_OBJECT_ID.fullmatch, revisions))


@lru_cache(1024)
def _create_commit(
    clones: tuple[Clone, ...], generation: int, tree: str, parents: tuple[str, ...], message: str
) -> str:
    """Create a commit once for each `generation`: previews, conflict checks and merges need the same ones."""
    options = [word for parent in parents for word in ("-p", parent)]
    command = ("commit-tree", "--no-gpg-sign", *options, f"{tree}^{{tree}}")
    return ScratchRepository(*clones).run_git(*command, stdin=message.encode(), env=_SCRATCH_IDENTITY).text
