"""Copies ignored files, such as `.env`, from the source into a clone."""

import glob
import os
import re
import sys
from itertools import batched
from pathlib import Path
lazy import subprocess
lazy from collections.abc import Iterator

from nonet.config.project import PROJECT_FILE_NAME, load_project
from nonet.git.command import run_git
from nonet.git.config import add_exclude_patterns
from nonet.util import storage
from nonet.util.errors import ConfigError, ExternalCommandError, LimitExceededError
from nonet.util.text import escape_control_characters

# Both commands copy on write where the file system can. Neither creates a hard link, through which a clone
# could change the user's file. A selected symlink is dereferenced, because it would dangle in the clone.
_COPY = ("/bin/cp", "-cRpH") if sys.platform == "darwin" else ("cp", "-RpH", "--reflink=auto")
_FALLBACK_COPY = ("/bin/cp", "-fRpH")
_INCLUDE_FILE_NAME = ".worktreeinclude"
MAX_PATTERN_COUNT = MAX_PATTERN_CHARACTERS = 1000
MAX_WILDCARD_COUNT = 6
"""Matching backtracks through every wildcard, and blocks the whole worker meanwhile."""


def load_copy_patterns(source: Path) -> list[str]:
    """Return the patterns of `.worktreeinclude` and `copy`, and one for a hooks directory in `source`."""
    include_path, project_path = source / _INCLUDE_FILE_NAME, source / PROJECT_FILE_NAME
    lines = (storage.read_text(include_path) or "").splitlines()
    patterns = [line.strip() for line in lines if not line.startswith("#")]
    _check_pattern_limits(patterns, include_path)
    project_patterns = load_project(source).copy_patterns
    _check_pattern_limits(project_patterns, project_path)
    for pattern in project_patterns:
        if ".." in pattern.split("/") or pattern.startswith(("~/", f"{source}/")):
            raise ConfigError(
                f"{project_path}: can't copy {escape_control_characters(pattern)}.",
                hint="Give a path inside the repository.",
                code="path_outside_repository",
            )
    patterns += project_patterns
    # Read all values: the last is the one with which `run_git` disables hooks.
    hooks_paths = run_git(source, "config", "--get-all", "core.hooksPath", allowed_statuses=(0, 1)).text
    for path in map(os.path.normpath, hooks_paths.splitlines()):
        if path != "." and not path.startswith(("/", "~", "..")):
            patterns.append(f"/{glob.escape(path)}")
    return [pattern for pattern in patterns if pattern]


def _check_pattern_limits(patterns: list[str], origin: Path) -> None:
    if sum(map(bool, patterns)) > MAX_PATTERN_COUNT:
        raise LimitExceededError(
            f"{origin} is over the limit of {MAX_PATTERN_COUNT:,} patterns.",
            hint="Join some with `*`.",
            code="too_many_patterns",
        )
    for pattern in patterns:
        if len(pattern) > MAX_PATTERN_CHARACTERS or len(re.findall(r"\*\*?", pattern)) > MAX_WILDCARD_COUNT:
            raise LimitExceededError(
                f"{origin}: {escape_control_characters(pattern[:60])} is over the limit of "
                f"{MAX_WILDCARD_COUNT} `*` or {MAX_PATTERN_CHARACTERS:,} characters.",
                hint="Make it simpler.",
                code="pattern_too_complex",
            )


class _CopyRule:
    """One pattern, in the syntax of `.gitignore`."""

    def __init__(self, pattern: str) -> None:
        self.is_include = not pattern.startswith("!")
        self._is_directory_only = pattern.endswith("/")
        pattern = pattern.removeprefix("!").removesuffix("/")
        pattern = re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), pattern)
        self._glob = pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"**/{pattern}"
        self._regex = re.compile(glob.translate(self._glob, recursive=True, include_hidden=True))

    def matches_path(self, path: str, is_directory: bool) -> bool:
        if (is_directory or not self._is_directory_only) and self._regex.match(path):
            return True
        parent = path.rpartition("/")[0]
        return bool(parent) and self.matches_path(parent, is_directory=True)

    def matches_inside(self, directory: str) -> bool:
        """Return whether the pattern names `directory`. `*.pem` doesn't, so `.venv` is not searched."""
        parts = self._glob.split("/")
        prefixes = ("/".join(parts[:end]) for end in range(1, len(parts)) if parts[:end] != ["**"])
        return any(Path(directory).full_match(prefix) for prefix in prefixes)


def select_ignored_paths(source: Path, patterns: list[str], ignored_paths: list[bytes]) -> list[bytes]:
    """Return those of `ignored_paths` in `source`, or of the files in them, that `patterns` select."""
    rules = [_CopyRule(pattern) for pattern in patterns]

    def select_paths(path: str, is_directory: bool) -> Iterator[str]:
        matches = (rule.is_include for rule in reversed(rules) if rule.matches_path(path, is_directory))
        is_included = next(matches, False)
        if is_directory and any(
            rule.is_include != is_included and rule.matches_inside(path) for rule in rules
        ):
            for entry in os.scandir(source / path):
                yield from select_paths(f"{path}/{entry.name}", entry.is_dir(follow_symlinks=False))
        elif is_included and (source / path).exists():
            yield path

    return sorted(
        os.fsencode(selected)
        for path in map(os.fsdecode, ignored_paths)
        for selected in select_paths(path.removesuffix("/"), path.endswith("/"))
    )


def copy_ignored_files(source: Path, clone_path: Path, paths: list[bytes]) -> tuple[bytes, ...]:
    """Copy the `paths` that `clone_path` lacks, add them to its `info/exclude`, and return them."""
    paths_by_parent: dict[Path, list[bytes]] = {}
    for path in paths:
        destination = clone_path / os.fsdecode(path)
        parent = destination.parent
        # A symlink in the checkout must not redirect the copy out of the clone.
        is_direct = parent.resolve() == clone_path.resolve() / parent.relative_to(clone_path)
        if is_direct and not os.path.lexists(destination):
            paths_by_parent.setdefault(parent, []).append(path)
    for parent, group in paths_by_parent.items():
        parent.mkdir(parents=True, exist_ok=True)
        files = [path for path in group if not _copy_internal_link(source, clone_path, os.fsdecode(path))]
        for batch in batched(files, 500, strict=False):
            _copy_files(source, batch, parent)
    copied_paths = tuple(path for group in paths_by_parent.values() for path in group)
    add_exclude_patterns(clone_path, copied_paths)
    return copied_paths


def _copy_internal_link(source: Path, clone_path: Path, name: str) -> bool:
    """Recreate `name`, and return True, if it is a symlink to a path that the clone has too."""
    if not (source / name).is_symlink() or not (target := (source / name).resolve()).is_relative_to(source):
        return False
    if not (counterpart := clone_path / target.relative_to(source)).exists():
        return False
    (clone_path / name).symlink_to(os.path.relpath(counterpart, (clone_path / name).parent))
    return True


def _copy_files(source: Path, paths: tuple[bytes, ...], destination: Path) -> None:
    result = subprocess.run([*_COPY, "--", *paths, destination], cwd=source, capture_output=True)
    if result.returncode and b"clonefile failed" in result.stderr:  # macOS 13, across volumes
        result = subprocess.run([*_FALLBACK_COPY, "--", *paths, destination], cwd=source, capture_output=True)
    if result.returncode:
        reason = escape_control_characters(result.stderr.partition(b"\n")[0])
        raise ExternalCommandError(
            f"Can't copy the ignored files ({reason}).",
            hint=f"Fix that, or change `copy` in {PROJECT_FILE_NAME}.",
            code="copy_failed",
        )
