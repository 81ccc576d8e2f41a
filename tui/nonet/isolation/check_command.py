"""Closes the routes to another checkout that the check's own command, scripts and programs contain."""

import os
import re
import shlex
from functools import lru_cache
from mmap import ACCESS_READ, mmap
from pathlib import Path
lazy from collections.abc import Iterator

from nonet.isolation.checkouts import Location, resolve_path
from nonet.isolation.generated import create_program_directory
from nonet.isolation.mapper import PathMapper
from nonet.isolation.python_environment import read_text_or_empty
from nonet.util.errors import PreconditionError
from nonet.util.text import escape_control_characters

_MAX_SCRIPT_COUNT = 200
_MAX_SCRIPT_BYTES = 256 << 10
_RUNNER_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml",),
    "tox": ("tox.ini", "tox.toml"),
    "docker": ("compose.yaml", "docker-compose.yml"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
_SCRIPT_SUFFIXES = (".sh", ".bash", ".mk")
_COMMENT_LINE = re.compile(r"^[ \t]*(#(?!!)|//).*", re.MULTILINE)
_HOME_PREFIX = re.compile(r"""(?:(?<![\w/])~|\$HOME|\$[{(]HOME[})])"?(?=/)""")
_WORD = re.compile(r"[\w./+-]+")


class CheckCommand:
    """Inspects a check that runs with `search_path`. `staged_files` is from `ls-files -z --stage`."""

    def __init__(self, mapper: PathMapper, search_path: str, staged_files: bytes) -> None:
        self._mapper, self._checkouts, self._staged_files = mapper, mapper.checkouts, staged_files
        self._search_path = search_path.split(os.pathsep)
        self._program_directories = {
            name: entry
            for entry in reversed(self._search_path)
            if entry.startswith("/") and os.path.isdir(entry) and os.access(entry, os.R_OK)
            for name in os.listdir(entry)
        }
        self._words: set[str] = set()

    def redirect_script(self, script: str) -> str:
        """Return `script` with its paths in the clone. Raise for a path that can't be replaced."""

        def replace_path(match: re.Match[str]) -> str:
            location = self._locate_route(match[0])
            path = (
                f"{self._checkouts.get_counterpart(location)}{'/' * match[0].endswith('/')}"
                if location
                else ""
            )
            return path if path and shlex.quote(path) == path else match[0]

        script = self._mapper.path_pattern.sub(replace_path, script)
        for name, text in self._list_scripts(script):
            paths = dict.fromkeys(self._mapper.path_pattern.findall(text))
            if location := next(filter(None, map(self._locate_route, paths)), None):
                cause = escape_control_characters(f"{name} names {location.path}")
                raise PreconditionError(
                    f"{cause}, so the check would not run on the merge result.",
                    hint="Make that path relative.",
                    code="path_to_checkout",
                )
        return script

    def hide_built_programs(self) -> str:
        """Return the search path without the builds of another checkout that the scripts name.

        A build in the clone is still found, since its directory comes first.
        """
        entries = list(self._search_path)
        for name in sorted(self._words & self._program_directories.keys()):
            entry = self._program_directories[name]
            if self._is_built_from_checkout(program := Path(entry, name)):
                entries.insert(entries.index(entry), str(self._create_refusing_program(program)))
        return os.pathsep.join(entries)

    def _locate_route(self, path: str) -> Location | None:
        location = self._checkouts.locate_path(Path(path)) if len(path) < 1000 else None
        if not location or self._checkouts.contains_home(location.checkout):
            return None
        return None if self._checkouts.is_dependency(location) else location

    def _list_scripts(self, script: str) -> Iterator[tuple[str, str]]:
        """Yield the name and text of `script`, and of each script that it runs."""
        root, pending, seen = self._checkouts.clone_path, [("The check", script, True)], set[Path]()
        while pending and len(seen) < _MAX_SCRIPT_COUNT:
            name, text, is_followed = pending.pop()
            text = _HOME_PREFIX.sub(lambda _: str(self._checkouts.home), _COMMENT_LINE.sub("", text))
            yield name, text
            words = set(_WORD.findall(text) if is_followed else ()) - self._words
            self._words |= words
            for file in {file for word in words for file in self._list_named_scripts(word)} - seen:
                seen.add(file)
                is_inside = file.is_relative_to(root)
                pending.append(
                    (str(file.relative_to(root) if is_inside else file), read_text_or_empty(file), is_inside)
                )

    def _list_named_scripts(self, word: str) -> list[Path]:
        root = self._checkouts.clone_path
        files = [root / word]
        if directory := self._program_directories.get(word):
            files.append(Path(directory, word))
        files = [file for file in files if file.suffix in _SCRIPT_SUFFIXES or _read_header(file) == b"#!"]
        files += (root / name for name in _RUNNER_FILES.get(word, ()))
        return [file for file in files if _read_header(file) and file.stat().st_size <= _MAX_SCRIPT_BYTES]

    def _is_built_from_checkout(self, program: Path) -> bool:
        checkouts, target = self._checkouts, resolve_path(program)
        if target.is_relative_to(checkouts.clone_path) or _read_header(target) in (b"", b"#!"):
            return False
        if location := checkouts.locate_resolved(target):
            name = re.escape(os.fsencode(program.name))
            sources = rb"[\t/](?:cmd/%s/|%s\.(?:c|cc|cpp|go|rs|zig)\0)" % (name, name)
            if program.name == location.checkout.name or re.search(sources, self._staged_files):
                return True
        elif "install" in self._words or not target.is_relative_to(checkouts.home):
            return False  # The check replaces it, as `go install` does, or it is the system's.
        roots = tuple(root for root in checkouts.roots if not checkouts.contains_home(root))
        crates = read_text_or_empty(program.parent.parent / ".crates.toml").splitlines()
        if any(
            f"path+file://{root}" in line and f'"{program.name}"' in line for line in crates for root in roots
        ):
            return True
        paths = _list_embedded_paths(target, target.stat().st_mtime_ns, roots)
        return any(not path or b"\t%s\0" % path in self._staged_files for path in paths)

    def _create_refusing_program(self, program: Path) -> Path:
        message = f"nonet: {program} was built from your checkout. Build it in the check, or in `setup`."
        script = f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(message)} >&2\nexit 127\n"
        return create_program_directory(self._mapper.directory, {program.name: os.fsencode(script)})


def _read_header(file: Path) -> bytes:
    """Return the first two bytes of `file`, or none if it is no readable regular file."""
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return b""
    with file.open("rb") as stream:
        return stream.read(2)


@lru_cache(64)
def _list_embedded_paths(program: Path, mtime_ns: int, roots: tuple[Path, ...]) -> set[bytes]:
    """Return the paths under `roots` in `program`. A compiler records its directory and its source files."""
    with program.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        patterns = (re.escape(bytes(root)) + rb"(?:/([\w./-]+))?\0" for root in roots)
        return {path for pattern in patterns for path in re.findall(pattern, content)}
