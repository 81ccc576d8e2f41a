"""Lays out a sandbox's file system. It starts empty, so only the paths added here exist in it."""

import os
from pathlib import Path
from string import Template
lazy import shutil
lazy from collections.abc import Iterable, Iterator, Mapping

from nonet.util.errors import ConfigError
from nonet.util.text import escape_control_characters

_SYSTEM_PATHS = """/usr /bin /sbin /lib /lib32 /lib64 /etc /etc/resolv.conf /opt /sys /nix /gnu /snap
/run/current-system /home/linuxbrew""".split()
_BIN_SIBLINGS = ("lib", "lib64", "libexec", "pyvenv.cfg")
_MAX_SYMLINK_DEPTH = 40


def _list_symlinks(path: Path, depth: int = 0) -> Iterator[Path]:
    """Yield each symlink that resolving `path` follows, with its parent directory resolved."""
    for ancestor in (*reversed(path.parents), path):
        if depth < _MAX_SYMLINK_DEPTH and ancestor.is_symlink():
            yield (link := ancestor.parent.resolve() / ancestor.name)
            yield from _list_symlinks(link.parent / link.readlink(), depth + 1)


class Mounts:
    def __init__(self, home: Path, hidden: Iterable[Path]) -> None:
        self._home = home.resolve()
        self._hidden = {path.resolve() for path in hidden}
        self._symlinks: set[Path] = set()
        self._readable: set[Path] = set()
        self._binds: dict[Path, str] = {}
        self._origins: dict[Path, Path] = {}
        """What is mounted at a path, where that is not the path itself."""

    def is_hidden(self, path: Path) -> bool:
        return any(map(path.resolve().is_relative_to, self._hidden))

    def add_readable_paths(self, *paths: Path) -> None:
        """Mount read-only those of `paths` that exist and aren't hidden."""
        for path in paths:
            if path.is_absolute() and os.path.exists(path) and not self.is_hidden(path):
                self._symlinks.update(_list_symlinks(path))
                self._readable.add(path.resolve())

    def bind(self, path: Path, *, writable: bool, origin: Path | None = None) -> None:
        """Mount `path`, or `origin` there, even in a hidden directory. A sandbox can't replace it."""
        if os.path.exists(origin or path):
            self._symlinks.update(_list_symlinks(path))
            self._binds[path.resolve()] = "--bind" if writable else "--ro-bind"
            self._origins[path.resolve()] = (origin or path).resolve()

    def bind_inside(self, directory: Path, name: str, *, origin: Path) -> None:
        """Mount `origin` read-only as `name` in `directory`, which has an origin of its own."""
        self._binds[path := directory.resolve() / name] = "--ro-bind"
        self._origins[path] = origin.resolve()

    def expand_path(self, entry: str, env: Mapping[str, str]) -> Path | None:
        """Return the path that `entry` of the user's settings names, or None if it uses an unset variable."""
        try:
            path = Template(f"$HOME{entry[1:]}" if entry.startswith("~") else entry).substitute(env)
        except KeyError:
            return None
        except ValueError:
            path = entry
        if not os.path.isabs(path) or Path(path).resolve() == Path("/") or self.is_hidden(Path(path)):
            raise ConfigError(
                f"A sandbox can't be given {escape_control_characters(entry)}.",
                hint="In config.toml, name an absolute path that isn't in the source, nonet's directories, "
                "~/.ssh or ~/.gnupg.",
                code="invalid_sandbox_path",
            )
        return Path(path)

    def add_programs(self, env: Mapping[str, str], names: Iterable[str]) -> None:
        """Add the system's directories, those on the PATH of `env`, and the installations of `names`."""
        self.add_readable_paths(*map(Path, _SYSTEM_PATHS))
        search_path = env.get("PATH", os.defpath)
        for directory in map(Path, search_path.split(os.pathsep)):
            if not self._home.is_relative_to(directory.resolve()):
                self._add_bin_directory(directory)
        for name in names:
            if os.path.isabs(program := shutil.which(name, path=search_path) or ""):
                for file in (Path(program), *_find_interpreter(Path(program))):
                    self._add_installation(file)

    def _add_bin_directory(self, directory: Path) -> None:
        self.add_readable_paths(directory)
        if directory.name == "bin" and directory.parent.resolve() != self._home:
            self.add_readable_paths(*map(directory.with_name, _BIN_SIBLINGS))

    def _add_installation(self, program: Path) -> None:
        self.add_readable_paths(program)
        resolved = program.resolve()
        for file in (program, resolved):  # a virtual environment's Python is a symlink out of it
            if file.parent.name == "bin":
                self._add_bin_directory(file.parent)
        if "node_modules" in resolved.parts:
            self.add_readable_paths(Path(*resolved.parts[: resolved.parts.index("node_modules") + 1]))

    def build_arguments(self) -> list[str]:
        """Return the mount options for bwrap. A mount shadows earlier ones, so the deepest are last."""
        visible = {*self._readable, *self._binds}
        mounts = {path: "--ro-bind" for path in self._readable if visible.isdisjoint(path.parents)}
        mounts |= self._binds
        mounts |= {
            path: "--tmpfs" for path in self._hidden if path.is_dir() and not visible.isdisjoint(path.parents)
        }
        arguments = [
            word for link in sorted(self._symlinks) for word in ("--symlink", os.readlink(link), str(link))
        ]
        for path, option in sorted(mounts.items()):
            origin = [] if option == "--tmpfs" else [str(self._origins.get(path, path))]
            arguments += [option, *origin, str(path)]
        return arguments


def _find_interpreter(program: Path) -> list[Path]:
    """Return the interpreter in the shebang line of `program`, as a list of at most one path."""
    try:
        with program.open("rb") as file:
            first_line = file.readline(500)
    except OSError:
        return []
    return [Path(os.fsdecode(word)) for word in first_line[2:].split()[:1] if first_line.startswith(b"#!/")]
