"""Finds the user's Python environments, and what is installed in them from a checkout."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy import json
lazy import subprocess
lazy from collections.abc import Iterator, Mapping
lazy from urllib.parse import unquote

VENV_CONFIG = "pyvenv.cfg"
_PROBE_TIMEOUT_SECONDS = 10
_PROBE_SCRIPT = """
import json, os, site, sys, sysconfig
scripts = [sysconfig.get_path("scripts"), os.path.join(site.getuserbase(), "bin")]
sites = [site.getusersitepackages()] * (not os.environ.get("PYTHONNOUSERSITE")) + site.getsitepackages()
version, library = sys.version.split()[0], sysconfig.get_path("stdlib")
print(json.dumps([sys.executable, sys.prefix, version, library, scripts, sites]))
"""
_TOP_LEVEL_MODULE = re.compile(r"^\w+(?:\.py(?=,)|(?=/))", re.MULTILINE)
_PATH_FILE = re.compile(r".*\.(pth|egg-link)|_.*editable.*\.py")


class PythonEnvironment(NamedTuple):
    prefix: Path
    interpreter: Path
    config: str
    """The `pyvenv.cfg` of a virtual environment on the same interpreter."""
    library_name: str
    """Such as `python3.15`."""
    script_directories: tuple[Path, ...]
    site_directories: tuple[Path, ...]
    is_virtual: bool


def read_text_or_empty(file: Path) -> str:
    """Return the content of `file`, or an empty string unless it is a readable regular file."""
    with suppress(OSError):
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""
    return ""


def read_virtual_environment(prefix: Path) -> PythonEnvironment | None:
    """Return the virtual environment at `prefix`, or None if there is no usable one."""
    if not (config := read_text_or_empty(prefix / VENV_CONFIG)) or not (prefix / "bin/python").exists():
        return None
    if not (sites := tuple(dict.fromkeys(map(Path.resolve, sorted(prefix.glob("lib*/*/site-packages")))))):
        return None
    interpreter = (prefix / "bin/python").resolve()
    return PythonEnvironment(
        prefix, interpreter, config, sites[0].parent.name, (prefix / "bin",), sites, True
    )


def probe_interpreter(program: Path, directory: Path, env: Mapping[str, str]) -> PythonEnvironment | None:
    """Run `program`, perhaps a version manager's shim, to find its environment in `directory`."""
    try:
        output = subprocess.run(
            [program, "-Ic", _PROBE_SCRIPT],
            cwd=directory,
            env=env,
            input=b"",
            capture_output=True,
            timeout=_PROBE_TIMEOUT_SECONDS,
        ).stdout
        executable, prefix, version, library, scripts, sites = json.loads(output.splitlines()[-1])
    except OSError, ValueError, IndexError, subprocess.TimeoutExpired:  # then it can run no project code
        return None
    interpreter = Path(executable).resolve()
    config = f"home = {interpreter.parent}\ninclude-system-site-packages = false\nversion = {version}\n"
    return read_virtual_environment(Path(prefix).resolve()) or PythonEnvironment(
        Path(prefix),
        interpreter,
        config,
        Path(library).name,
        tuple(map(Path, scripts)),
        tuple(path.resolve() for path in map(Path, sites) if path.is_dir()),
        False,
    )


def list_path_files(site_directory: Path) -> list[Path]:
    """Return the files that may name the directory of an editable install."""
    names = os.listdir(site_directory)
    return [site_directory / name for name in names if _PATH_FILE.fullmatch(name)]


def list_linked_paths(site_directory: Path) -> Iterator[Path]:
    """Yield the resolved paths that `site_directory` imports from by an editable install or a symlink."""
    for file in list_path_files(site_directory):
        text = read_text_or_empty(file)
        paths = re.findall(r"""['"](/[^'"\n]+)['"]""", text)
        if file.suffix != ".py":
            paths += (line.rstrip() for line in text.splitlines() if not line.startswith(("#", "import")))
        yield from ((site_directory / path).resolve() for path in paths if path and "\0" not in path)
    yield from (Path(entry.path).resolve() for entry in os.scandir(site_directory) if entry.is_symlink())


def list_copied_projects(site_directory: Path) -> Iterator[tuple[Path, set[str]]]:
    """Yield the directory and the top-level modules of each project that `pip install DIRECTORY` copied."""
    for file in site_directory.glob("*.dist-info/direct_url.json"):
        with suppress(ValueError, KeyError):
            origin = json.loads(read_text_or_empty(file))
            if origin["url"].startswith("file://") and not origin["dir_info"].get("editable"):
                modules = _TOP_LEVEL_MODULE.findall(read_text_or_empty(file.with_name("RECORD")))
                directory = Path(unquote(origin["url"].removeprefix("file://"))).resolve()
                yield directory, set(modules) - {"__pycache__"}
