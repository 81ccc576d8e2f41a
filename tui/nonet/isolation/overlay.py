"""A clone's own virtual environment, which imports the user's packages but installs only into itself."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from nonet.isolation.generated import create_directory, format_launcher, write_links
from nonet.isolation.python_environment import VENV_CONFIG, PythonEnvironment, read_text_or_empty

_INTERPRETER_NAME = re.compile(r"(python|pypy)[\d.]*t?")
# A shebang that names Python, or the three lines that installers write where a shebang can't hold the path.
_PYTHON_HEADER = re.compile(
    rb"#!(?:/\S*/(?:python|pypy)[\d.]*t?(?P<options> -\w+)?|/bin/sh\n'''exec' .*\n' ?''')[ \t]*\n"
)
_MAX_SHEBANG_BYTES = 127
_MAX_HEADER_BYTES = 4096


def replace_interpreter(script: bytes, interpreter: Path) -> bytes | None:
    """Return `script` with `interpreter` in its shebang, or None if it is no Python script."""
    if not (header := _PYTHON_HEADER.match(script)):
        return None
    options, path = header["options"] or b"", bytes(interpreter)
    shebang = b"#!%b%b\n" % (path, options)
    if len(shebang) > _MAX_SHEBANG_BYTES or re.search(rb"\s", path):
        quoted_path = os.fsencode(shlex.quote(str(interpreter)))
        shebang = b"#!/bin/sh\n'''exec' %b%b \"$0\" \"$@\"\n' '''\n" % (quoted_path, options)
    return shebang + script[header.end() :]


def get_redirect_script(overlay: Path) -> Path:
    """Return the path of the script that each interpreter of `overlay` runs at start-up."""
    return overlay.with_suffix(".py")


def create_overlay(root: Path, environment: PythonEnvironment) -> Path:
    """Return the overlay of `environment` in `root`, with a version of each of the user's scripts."""

    def write_overlay(directory: Path, overlay: Path) -> None:
        site_directory = directory / "lib" / environment.library_name / "site-packages"
        site_directory.mkdir(parents=True)
        (directory / VENV_CONFIG).write_bytes(os.fsencode(environment.config))
        names = ("python", "python3", environment.library_name)
        write_links(
            directory, {f"bin/{name}": environment.interpreter for name in names} | {"lib64": Path("lib")}
        )
        # The first by name makes the user's packages importable by the overlay's other path files. The last
        # moves them behind what those added, and runs the user's path files.
        sites = b"".join(bytes(site) + b"\n" for site in environment.site_directories)
        (site_directory / "!nonet.pth").write_bytes(sites)
        (site_directory / "~nonet.pth").write_bytes(_format_path_file(environment, overlay))

    origin = environment.prefix if environment.is_virtual else None
    overlay = create_directory(root, "python", environment, write_overlay, origin)
    with suppress(NotADirectoryError, FileNotFoundError):  # the agent has deleted or replaced `bin`
        _add_scripts(overlay, environment)
    return overlay


def _format_path_file(environment: PythonEnvironment, overlay: Path) -> bytes:
    sites = list(map(str, environment.site_directories))
    script = f"__import__('io').FileIO({str(get_redirect_script(overlay))!a})"
    lines = [
        f"import sys; sys.path.sort(key={sites!a}.__contains__)",
        *(f"import site; site.addsitedir({site!a})" for site in sites),
        f"import sys; file = {script}; code = file.read(); file.close(); exec(code, {{'__name__': 'nonet'}})",
    ]
    return os.fsencode("\n".join(lines) + "\n")


def _add_scripts(overlay: Path, environment: PythonEnvironment) -> None:
    # A sandboxed agent can write to the overlay, so no symlink in it is followed.
    directory_fd = os.open(overlay / "bin", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        with os.scandir(directory_fd) as entries:
            mtimes = {entry.name: entry.stat(follow_symlinks=False).st_mtime for entry in entries}
        for name, content in _convert_new_scripts(overlay, environment, mtimes).items():
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=directory_fd)
            fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755, dir_fd=directory_fd)
            with open(fd, "wb") as file:
                file.write(content)
    finally:
        os.close(directory_fd)


def _convert_new_scripts(
    overlay: Path, environment: PythonEnvironment, mtimes: dict[str, float]
) -> dict[str, bytes]:
    """Return the scripts that the overlay lacks or has older versions of, given its `mtimes` by name."""
    # Without these, a `pip` further along PATH would install into the environment that it belongs to.
    scripts = dict.fromkeys(
        {"pip", "pip3"} - set(mtimes), format_launcher(overlay / "bin/python", "-m", "pip")
    )
    for directory in environment.script_directories:
        for file in filter(Path.is_file, directory.glob("*")):
            is_new = file.stat().st_mtime > mtimes.get(file.name, -1)
            if is_new and (content := _convert_script(file, overlay, environment)):
                scripts[file.name] = content
    return scripts


def _convert_script(file: Path, overlay: Path, environment: PythonEnvironment) -> bytes | None:
    """Return the overlay's version of `file`, or None if it needs none."""
    if not os.access(file, os.R_OK) or _INTERPRETER_NAME.fullmatch(file.name):
        return None
    if environment.is_virtual and file.name.casefold().startswith("activate"):
        return os.fsencode(read_text_or_empty(file).replace(str(environment.prefix), str(overlay)))
    with file.open("rb") as stream:
        header = _PYTHON_HEADER.match(stream.read(_MAX_HEADER_BYTES))
    if header and (environment.is_virtual or _is_shebang_for(header[0], environment.interpreter)):
        return replace_interpreter(file.read_bytes(), overlay / "bin/python")
    return format_launcher(file) if environment.is_virtual and os.access(file, os.X_OK) else None


def _is_shebang_for(header: bytes, interpreter: Path) -> bool:
    """Return whether the shebang in `header` is `interpreter` itself, not a virtual environment on it."""
    program = Path(os.fsdecode(header[2:].split()[0]))
    return program.resolve() == interpreter and not (program.parent.parent / VENV_CONFIG).exists()
