"""The environment in which a clone's programs run its own code, with the user's dependencies."""

import os
import re
from functools import lru_cache
from itertools import product
from pathlib import Path
lazy import shlex
lazy import shutil
lazy from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from nonet.clones.ignored_files import copy_ignored_files
from nonet.config.project import load_project
from nonet.git.clone_metadata import get_copied_paths
from nonet.git.command import run_git
from nonet.isolation.check_command import CheckCommand
from nonet.isolation.checkouts import Checkouts, is_ignored, resolve_path
from nonet.isolation.clone_files import check_no_tracked_link_to_checkout, redirect_untracked_files
from nonet.isolation.generated import (
    create_program_directory,
    format_launcher,
    get_environment_directory,
    get_original_path,
)
from nonet.isolation.mapper import PathMapper
from nonet.isolation.python_environment import VENV_CONFIG, probe_interpreter
from nonet.isolation.startup_scripts import (
    extend_node_options,
    extend_python_path,
    remove_node_redirect,
    update_overlay_scripts,
)
from nonet.model.clone import Clone
from nonet.sandbox.extension import SandboxExtension
from nonet.sandbox.mark import is_untrusted
from nonet.util.filesystem import lock_file
from nonet.util.paths import create_private_directory

_UNMAPPED_VARIABLE = re.compile(r"HOME|SHELL|SSH_AUTH_SOCK|XDG_\w+_(HOME|DIR)|NONET_\w+")
_SEARCH_PATH_VARIABLES = ("PYTHONPATH", "NODE_PATH")
_VENV_VARIABLES = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_PYTHON_MANIFEST = re.compile(rb"[/\t](pyproject\.toml|setup\.py|setup\.cfg|requirements[\w.-]*\.txt)\0")
_GENERATED_PATTERNS = ("*version*.py", "*/*version*.py", "*.egg-info")


class Isolation(Struct, frozen=True):
    variables: dict[str, str] = {}
    """The variables that differ from the user's."""
    sandbox: SandboxExtension = SandboxExtension()
    """What a sandbox needs for those variables to work."""
    check_script: str = ""
    """`check_script`, with its paths in the clone."""


def isolate_clone(
    clone: Clone,
    env: Mapping[str, str],
    *,
    redirect_files: bool = False,
    is_check_clone: bool = False,
    check_script: str = "",
    exempt_directories: Iterable[Path] = (),
) -> Isolation:
    """Prepare the environment for programs in `clone` that would otherwise get `env`.

    `redirect_files` also rewrites untracked files in the clone, so nothing may be running there.
    `is_check_clone` redirects Python even if no install points to a checkout. With `check_script`, raise for
    a symlink or a script that can't be redirected. Imports from `exempt_directories` are not redirected.
    """
    if clone.here:
        return Isolation()
    directory = get_environment_directory(clone)
    # Once sandboxed code has run, its links must not choose what nonet reads, writes or mounts.
    redirect_files &= not (directory.exists() and is_untrusted(clone.path))
    with lock_file(create_private_directory(directory) / "lock"):
        mapper = PathMapper(Checkouts(clone, Path(env.get("HOME") or Path.home())), directory)
        mapper.dependencies.update(exempt_directories)
        staged_files = run_git(clone.path, "ls-files", "-z", "--stage", allowed_statuses=(0, 128)).stdout
        if check_script:
            check_no_tracked_link_to_checkout(mapper, staged_files)
        is_python_project = bool(_PYTHON_MANIFEST.search(staged_files))
        has_python_files = is_python_project or b".py\0" in staged_files
        variables = _map_variables(mapper, clone.source, env, has_python_files, is_python_project)
        sandbox = _plan_sandbox(mapper)
        if redirect_files:
            if get_copied_paths(clone) or _has_setup_or_copy(clone.source):
                redirect_untracked_files(mapper, clone.source)
            _copy_generated_modules(mapper)
        update_overlay_scripts(mapper)
        if is_python_project or mapper.installed_locations or (has_python_files and is_check_clone):
            variables["PYTHONPATH"] = extend_python_path(mapper, variables.get("PYTHONPATH", ""))
        if mapper.linked_packages:
            variables["NODE_OPTIONS"] = extend_node_options(mapper, variables.get("NODE_OPTIONS", ""))
        _redirect_uv(mapper, variables)
        if check_script:
            command = CheckCommand(mapper, variables.get("PATH", os.defpath), staged_files)
            check_script = command.redirect_script(check_script)
            variables["PATH"] = command.hide_built_programs()
    changed_variables = {name: value for name, value in variables.items() if env.get(name) != value}
    return Isolation(changed_variables, replace(sandbox, variables=changed_variables), check_script)


def _has_setup_or_copy(source: Path) -> bool:
    project = load_project(source)
    return bool(project.setup_script or project.copy_patterns) or (source / ".worktreeinclude").exists()


def _plan_sandbox(mapper: PathMapper) -> SandboxExtension:
    """Plan the mounts. A sandbox hides the source, but an editable install needs its directory to exist."""
    locations = mapper.installed_locations | mapper.linked_packages
    targets = {location.path: mapper.checkouts.get_counterpart(location) for location in locations}
    directories = {
        *mapper.checkouts.roots,
        *(parent for path in (*targets, *mapper.package_directories) for parent in path.parents),
    }
    return SandboxExtension(
        readable_paths=[mapper.directory, *mapper.package_directories],
        writable_paths=list(mapper.overlays.values()),
        empty_directories=[path for path in targets if path in directories],
        symlinks={path: target for path, target in targets.items() if path not in directories},
    )


def _map_variables(
    mapper: PathMapper, source: Path, env: Mapping[str, str], has_python_files: bool, is_python_project: bool
) -> dict[str, str]:
    entries = env.get("PATH", os.defpath).split(os.pathsep)
    directories = [
        path for entry in entries if entry.startswith("/") and (path := get_original_path(Path(entry)))
    ]
    user_path = os.pathsep.join(map(str, directories))
    prefixes = (
        get_original_path(Path(env[name])) for name in _VENV_VARIABLES if env.get(name, "").startswith("/")
    )
    mapper.active_prefixes.update(resolve_path(prefix) for prefix in prefixes if prefix)

    # The directory on PATH of each default interpreter that is no virtual environment's, and its overlay.
    base_overlays: dict[Path, Path] = {}
    programs = (shutil.which(name, path=user_path) for name in ("python3", "python") if has_python_files)
    for program in {Path(path).parent: Path(path) for path in programs if path}.values():
        if (program.parent.parent / VENV_CONFIG).exists():
            if is_python_project:
                mapper.active_prefixes.add(resolve_path(program.parent.parent))
        elif (environment := probe_interpreter(program, source, {**env, "PATH": user_path})) and (
            mapper.inspect_environment(environment) or is_python_project
        ):
            base_overlays[program.parent] = mapper.get_overlay(environment)

    variables = {name: _map_value(mapper, name, value) for name, value in env.items() if name != "PATH"}
    if "PATH" in env:
        variables["PATH"] = _map_program_path(mapper, entries, base_overlays)
    # A shell's start-up files may put the user's own pip first on PATH again, as pyenv's and conda's do.
    if any(
        not environment.is_virtual and mapper.inspect_environment(environment)
        for environment in mapper.overlays
    ):
        variables["PIP_REQUIRE_VIRTUALENV"] = "1"
    # uv installs into the active conda environment, whichever Python is first on PATH.
    conda_overlay = base_overlays.get(Path(env.get("CONDA_PREFIX", ""), "bin"))
    if conda_overlay and not variables.get("VIRTUAL_ENV"):
        variables["VIRTUAL_ENV"] = str(conda_overlay)
    return variables


def _redirect_uv(mapper: PathMapper, variables: dict[str, str]) -> None:
    """Make uv install into an overlay even after a shell's start-up files activate the user's environment."""
    overlays = {str(environment.prefix): overlay for environment, overlay in mapper.overlays.items()}
    if not overlays or not (uv := shutil.which("uv", path=variables.get("PATH", ""))):
        return
    cases = "".join(
        f"{shlex.quote(prefix)}) export VIRTUAL_ENV={shlex.quote(str(overlay))};;\n"
        for prefix, overlay in overlays.items()
    )
    script = f'#!/bin/sh\ncase ${{VIRTUAL_ENV:-$CONDA_PREFIX}} in\n{cases}esac\nexec {shlex.quote(uv)} "$@"\n'
    directory = create_program_directory(mapper.directory, {"uv": os.fsencode(script)})
    variables["PATH"] = f"{directory}{os.pathsep}{variables['PATH']}"


def _map_value(mapper: PathMapper, name: str, value: str) -> str:
    if "/" not in value or _UNMAPPED_VARIABLE.fullmatch(name):
        return value
    if name == "NODE_OPTIONS":
        value = remove_node_redirect(value)
    if name in _SEARCH_PATH_VARIABLES or (
        name.endswith("PATH") and os.pathsep in value and "://" not in value
    ):
        entries = (new for old in value.split(os.pathsep) for new in mapper.map_entry(old, fallback=True))
        return os.pathsep.join(dict.fromkeys(entries))
    if value.startswith("/") and os.path.lexists(value):  # one path, perhaps with spaces
        return "".join(mapper.map_entry(value, fallback=False))
    return mapper.map_text(value)


def _map_program_path(mapper: PathMapper, entries: list[str], base_overlays: Mapping[Path, Path]) -> str:
    mapped_entries = []
    for entry in entries:
        if overlay := base_overlays.get(Path(entry)):
            mapped_entries.append(str(overlay / "bin"))
        for mapped in mapper.map_entry(entry, fallback=True):
            if mapped == entry and (launchers := _create_launchers(mapper, entry)):
                mapped_entries.append(str(launchers))
            mapped_entries.append(mapped)
    is_changed = mapped_entries != entries
    return os.pathsep.join(dict.fromkeys(mapped_entries) if is_changed else entries)


def _create_launchers(mapper: PathMapper, entry: str) -> Path | None:
    """Return a directory that shadows each symlink in `entry` that needs mapping, as after `npm link`."""
    if not entry.startswith("/") or not os.path.isdir(entry) or not os.access(entry, os.R_OK):
        return None
    roots = tuple(f"{root}/" for root in mapper.checkouts.roots)
    programs = {
        name: mapped
        for name, target, is_in_venv in _list_program_links(entry, os.stat(entry).st_mtime_ns)
        if (is_in_venv or target.startswith(roots))
        and (mapped := mapper.map_path(Path(target))) != Path(target)
    }
    # Not symlinks: where the clone lacks the program, the search would continue to the user's.
    scripts = {name: format_launcher(program) for name, program in programs.items()}
    return create_program_directory(mapper.directory, scripts) if scripts else None


@lru_cache(64)
def _list_program_links(directory: str, mtime_ns: int) -> list[tuple[str, str, bool]]:
    """Return each symlink's name and target, and whether that is in a virtual environment."""
    links = [(entry.name, os.path.realpath(entry)) for entry in os.scandir(directory) if entry.is_symlink()]
    return [(name, path, os.path.exists(f"{os.path.dirname(path)}/../{VENV_CONFIG}")) for name, path in links]


def _copy_generated_modules(mapper: PathMapper) -> None:
    """Copy the ignored version modules and metadata that an editable install generated in the checkout."""
    checkouts = mapper.checkouts
    for installed, pattern in product(mapper.installed_locations, _GENERATED_PATTERNS):
        for file in filter(None, map(checkouts.locate_resolved, installed.path.glob(pattern))):
            counterpart = checkouts.get_counterpart(file)
            if counterpart.parent.is_dir() and not counterpart.exists() and is_ignored(file):
                copy_ignored_files(file.checkout, checkouts.clone_path, [bytes(file.relative_path)])
