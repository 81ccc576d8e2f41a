"""Finds the paths that are in another checkout of a clone's project, and which of those are dependencies."""

import os
from pathlib import Path
from typing import NamedTuple

from nonet.git.command import run_git
from nonet.git.repository import get_git_directories
from nonet.model.clone import Clone
from nonet.util.paths import get_source_directory

_INSTALL_DIRECTORIES = frozenset({"node_modules", "site-packages", ".git"})
# These are ignored too, but are built from the checkout's own code or written by it.
_BUILD_DIRECTORIES = frozenset("build _build .build builddir dist dist-newstyle out target zig-out".split())
_DATABASE_SUFFIXES = frozenset({".db", ".sqlite", ".sqlite3"})


def resolve_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


class Location(NamedTuple):
    checkout: Path
    relative_path: Path

    @property
    def path(self) -> Path:
        return self.checkout / self.relative_path


class Checkouts:
    """The source, its main worktree and the other panes' clones, whose shells may run nonet too."""

    def __init__(self, clone: Clone, home: Path) -> None:
        self.clone_path = resolve_path(clone.path)
        self.home = resolve_path(home)
        self._dependencies: dict[Location, bool] = {}
        roots = [clone.source, *(get_source_directory(clone.source) / "clones").glob("[!.]*")]
        if (clone.source / ".git").is_file():
            common_directory = get_git_directories(clone.source)[1]
            roots += [common_directory.parent] if common_directory.name == ".git" else []
        self.roots = sorted({*map(resolve_path, roots)} - {self.clone_path}, reverse=True)
        """A nested checkout comes before the one that contains it."""

    def locate_path(self, path: Path) -> Location | None:
        """Return where `path` enters a checkout, by any symlink, or None if it doesn't."""
        for prefix in (*reversed(path.parents), path):
            resolved = resolve_path(prefix)
            if any(map(resolved.is_relative_to, self.roots)):
                return self.locate_resolved(Path(os.path.normpath(resolved / path.relative_to(prefix))))
        return None

    def locate_resolved(self, path: Path) -> Location | None:
        if path.is_relative_to(self.clone_path):
            return None
        root = next(filter(path.is_relative_to, self.roots), None)
        return Location(root, path.relative_to(root)) if root else None

    def get_counterpart(self, location: Location) -> Path:
        return self.clone_path / location.relative_path

    def contains_home(self, checkout: Path) -> bool:
        """Return whether `checkout` is a dotfiles repository, and so has all of the user's installs."""
        return self.home.is_relative_to(checkout)

    def is_dependency(self, location: Location) -> bool:
        """Return whether `location` is something that the user installed, which a clone may use too."""
        if location not in self._dependencies:
            self._dependencies[location] = self._classify_location(location)
        return self._dependencies[location]

    def _classify_location(self, location: Location) -> bool:
        relative_path = location.relative_path
        if not relative_path.parts or not os.path.exists(location.path):
            return False
        if not _INSTALL_DIRECTORIES.isdisjoint(relative_path.parts):
            return True
        if self.contains_home(location.checkout):
            return True
        is_build_output = not _BUILD_DIRECTORIES.isdisjoint(relative_path.parts)
        return not is_build_output and relative_path.suffix not in _DATABASE_SUFFIXES and is_ignored(location)


def is_ignored(location: Location) -> bool:
    arguments = ("check-ignore", "--quiet", "--", f"./{location.relative_path}")
    return not run_git(
        location.checkout, *arguments, env={"GIT_LITERAL_PATHSPECS": "0"}, allowed_statuses=(0, 1, 128)
    ).status
