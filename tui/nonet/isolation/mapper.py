"""Maps each path that leads to another checkout, or to an environment of the user's, to one in the clone."""

import os
import re
from itertools import chain
from pathlib import Path
lazy from collections.abc import Iterator

from nonet.isolation.checkouts import Checkouts, Location, resolve_path
from nonet.isolation.generated import create_directory, get_original_path, write_links
from nonet.isolation.overlay import create_overlay
from nonet.isolation.python_environment import (
    VENV_CONFIG,
    PythonEnvironment,
    list_copied_projects,
    list_linked_paths,
    read_virtual_environment,
)

NODE_MODULES = "node_modules"
_DELIMITERS = r"""\s:;,'"`=()<>|&?"""
_MAX_PATH_LENGTH = 1000


def list_node_entries(directory: Path) -> Iterator[Path]:
    """Yield the packages and programs in a `node_modules` directory, without entering any package."""
    for entry in directory.glob("*"):
        is_group = (entry.name.startswith("@") or entry.name == ".bin") and not entry.is_symlink()
        yield from entry.glob("*") if is_group else [entry]


def _get_prefix(path: Path) -> Path:
    """Return the installation prefix if `path` is a `bin` directory or a program in one, or else `path`."""
    if path.name == "bin":
        return path.parent
    return path.parent.parent if path.parent.name == "bin" else path


class PathMapper:
    """Creates overlays and mirrors in `directory` as paths need them, and records what they depend on."""

    def __init__(self, checkouts: Checkouts, directory: Path) -> None:
        self.checkouts, self.directory = checkouts, directory
        self.active_prefixes: set[Path] = set()
        """Virtual environments that a plain `pip install` would change."""
        self.overlays: dict[PythonEnvironment, Path] = {}
        self.dependencies: set[Path] = set()
        """The user's paths that stay in use."""
        self.package_directories: set[Path] = set()
        """Those of them that a package manager filled, which alone a sandbox may read."""
        self.installed_locations: set[Location] = set()
        """What the inspected environments import from a checkout."""
        self.linked_packages: set[Location] = set()
        """What the user's `node_modules` that stay in use link to in a checkout."""
        self.copied_modules: dict[Path, Path] = {}
        """Modules that were installed as copies, and their counterparts in the clone."""
        self._has_project_install: dict[PythonEnvironment, bool] = {}
        self._mirrors: dict[Path, Path] = {}
        roots = "|".join(re.escape(str(root)) for root in checkouts.roots)
        self.path_pattern = re.compile(
            rf"(?:(?<![\w./~$}})-])|(?<=//)|(?<=-[A-Za-z])|(?<=^-))(?:{roots}|/(?!/))[^{_DELIMITERS}]*"
        )

    def map_text(self, text: str) -> str:
        """Return `text` with each absolute path in it mapped."""
        return self.path_pattern.sub(
            lambda match: (self.map_entry(match[0], fallback=False) or [""])[0], text
        )

    def map_entry(self, entry: str, *, fallback: bool) -> list[str]:
        """Return the replacements for `entry`, or its original spelling if it needs none.

        With `fallback` it is an entry of a search path, so it may become several.
        """
        if not entry.startswith("/") or len(entry) > _MAX_PATH_LENGTH:
            return [entry]
        if (original := get_original_path(Path(entry))) is None:
            return []
        paths = self.list_candidates(original) if fallback else [self.map_path(original)]
        return [entry if path == Path(entry) else f"{path}{'/' * entry.endswith('/')}" for path in paths]

    def map_path(self, path: Path) -> Path:
        candidates = self.list_candidates(path)
        return next(filter(os.path.exists, candidates), candidates[-1])

    def list_candidates(self, path: Path) -> list[Path]:
        """Return what replaces `path`: the clone's counterpart first, then any proxy for a dependency."""
        location = self.checkouts.locate_path(path)
        counterparts = [self.checkouts.get_counterpart(location)] if location else []
        if match := self._find_virtual_environment(path):
            environment, relative_path = match
            if counterparts and self._is_in_clone(_get_prefix(counterparts[0]) / VENV_CONFIG):
                return counterparts
            if (
                location
                or environment.prefix in self.active_prefixes
                or self.inspect_environment(environment)
            ):
                return [*counterparts, self.get_overlay(environment) / relative_path]
        if location and not self.checkouts.is_dependency(location):
            return counterparts
        if NODE_MODULES in path.parts and not resolve_path(path).is_relative_to(self.checkouts.clone_path):
            if counterparts and self._is_in_clone(counterparts[0]):
                return counterparts
            directory = Path(*path.parts[: path.parts.index(NODE_MODULES) + 1])
            return [*counterparts, self._get_mirror(directory) / path.relative_to(directory)]
        if location and (target := resolve_path(path)) != location.path:  # an ignored symlink
            return [*counterparts, self.map_path(target)]
        if location:
            self.dependencies.add(location.path)
        return [*counterparts, path]

    def _is_in_clone(self, path: Path) -> bool:
        return os.path.exists(path) and resolve_path(path).is_relative_to(self.checkouts.clone_path)

    def _find_virtual_environment(self, path: Path) -> tuple[PythonEnvironment, Path] | None:
        """Return the user's virtual environment of which `path` is the prefix, `bin` or a program."""
        prefix = _get_prefix(path)
        resolved = resolve_path(prefix)
        if resolved.is_relative_to(self.checkouts.clone_path) or resolve_path(path) in self.checkouts.roots:
            return None
        environment = read_virtual_environment(resolved)
        return (environment, path.relative_to(prefix)) if environment else None

    def get_overlay(self, environment: PythonEnvironment) -> Path:
        if environment not in self.overlays:
            self.inspect_environment(environment)
            self.overlays[environment] = create_overlay(self.directory, environment)
            self.package_directories.update(environment.site_directories)
            if environment.is_virtual:
                self.package_directories.update(environment.script_directories)
        return self.overlays[environment]

    def inspect_environment(self, environment: PythonEnvironment) -> bool:
        """Record what `environment` has installed from a checkout, and return whether there is any."""
        if environment not in self._has_project_install:
            self._has_project_install[environment] = any(
                [*map(self._inspect_site, environment.site_directories)]
            )
        return self._has_project_install[environment]

    def _inspect_site(self, site_directory: Path) -> bool:
        checkouts, has_project_install = self.checkouts, False
        for location in filter(None, map(checkouts.locate_resolved, list_linked_paths(site_directory))):
            if checkouts.is_dependency(location):
                self.dependencies.add(location.path)
            else:
                self.installed_locations.add(location)
                has_project_install = True
        for directory, modules in list_copied_projects(site_directory):
            if (project := checkouts.locate_resolved(directory)) and not checkouts.is_dependency(project):
                for name in modules:
                    matches = chain(
                        directory.glob(name), directory.glob(f"src/{name}"), directory.glob(f"*/{name}")
                    )
                    module = next(matches, directory / name).relative_to(project.checkout)
                    self.copied_modules[site_directory / name] = checkouts.clone_path / module
                has_project_install = True
        return has_project_install

    def map_node_entries(self, directory: Path) -> dict[str, Path]:
        """Return the targets for a mirror of the `node_modules` at `directory`, by relative path."""
        targets = {}
        for entry in list_node_entries(directory):
            location = self.checkouts.locate_resolved(resolve_path(entry)) if entry.is_symlink() else None
            target = entry
            if location and not self.checkouts.is_dependency(location):
                target = self.checkouts.get_counterpart(location)
                if entry.parent.name != ".bin":
                    self.linked_packages.add(location)
            targets[str(entry.relative_to(directory))] = target
        return targets

    def _get_mirror(self, directory: Path) -> Path:
        """Return a `node_modules` like `directory` whose linked packages are those of the clone."""
        if directory not in self._mirrors:
            targets = self.map_node_entries(directory)
            self.package_directories.add(directory)
            self._mirrors[directory] = directory
            if any(target != directory / name for name, target in targets.items()):
                parent = create_directory(
                    self.directory,
                    "node",
                    sorted(targets.items()),
                    lambda output_directory, _: write_links(output_directory / NODE_MODULES, targets),
                    directory.parent,
                )
                self._mirrors[directory] = parent / NODE_MODULES
        return self._mirrors[directory]
