"""Proposes a `.nonet.toml` from the manifests and lock files of a project."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Iterator

import msgspec
lazy import tomli_w

from nonet.config.project import PROJECT_FILE_NAME
from nonet.git.command import run_git
from nonet.git.status import STATUS_COMMAND, WITH_IGNORED, parse_status
from nonet.util import storage
from nonet.util.errors import ConfigError, PreconditionError
from nonet.util.text import escape_control_characters

_LOCAL_SETTINGS_NAME = re.compile(
    r"\.env(\..+|rc)?|.+\.env|\.dev\.vars|\.npmrc|.+\.local(\.\w+)?|master\.key"
)
_NODE_INSTALL_COMMANDS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
}
_PYTHON_INSTALL_COMMANDS = {"uv.lock": "uv sync", "poetry.lock": "poetry install", "pdm.lock": "pdm install"}
_DEV_DEPENDENCIES = re.compile(
    r"^\[(project.optional-dependencies|dependency-groups)\](?:\n(?!\[).*)*?\n(dev|tests?) *=", re.MULTILINE
)
_SETTING_COMMENTS = {
    "copy": "Ignored files that each clone gets from here, written as in .gitignore.",
    "setup": "Runs in each new clone, before its agent starts.",
    "check": "Runs on the result of each merge, before it lands.",
    "auto_check": "Checks each pane when its turn ends, and the finished panes together.",
}


class _ToolchainCommands(NamedTuple):
    setup: list[str]
    check: list[str]


class _PackageManifest(msgspec.Struct, rename="camel"):
    scripts: dict[str, str] = {}
    package_manager: str = ""


def propose_project(source: Path) -> str:
    """Return the text of a project file for `source`. A setting with no detected value is commented out."""
    toolchains, make = list(_detect_toolchains(source)), _detect_make_commands(source)
    settings = {
        "copy": _detect_copy_patterns(source),
        "setup": make.setup or [command for toolchain in toolchains for command in toolchain.setup],
        "check": make.check or [command for toolchain in toolchains for command in toolchain.check],
    }
    sections = []
    for name, value in settings.items():
        line = tomli_w.dumps({name: value[0] if len(value) == 1 and name != "copy" else value})
        sections.append(f"# {_SETTING_COMMENTS[name]}\n{line if value else f'# {line}'}")
    sections.append(
        f"# {_SETTING_COMMENTS['auto_check']}\n{'' if settings['check'] else '# '}auto_check = true\n"
    )
    return "\n".join(sections)


def write_project(source: Path, text: str) -> None:
    path = source / PROJECT_FILE_NAME
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise PreconditionError(
            f"{escape_control_characters(str(path))} exists already.",
            hint="Edit it, or delete it first.",
            code="path_exists",
        ) from None


def _detect_copy_patterns(source: Path) -> list[str]:
    """Return a pattern for each ignored file of `source` that holds local settings."""
    ignored_paths = parse_status(run_git(source, *STATUS_COMMAND, *WITH_IGNORED).fields).ignored
    return [
        re.sub(r"([][*?\\])", r"\\\1", path)
        for path in map(escape_control_characters, ignored_paths)
        if _LOCAL_SETTINGS_NAME.fullmatch(os.path.basename(path))
    ]


def _detect_toolchains(source: Path) -> Iterator[_ToolchainCommands]:
    if manifest := storage.read_text(source / "package.json"):
        yield _detect_node_commands(source, manifest)
    if (source / "pyproject.toml").exists() or (source / "requirements.txt").exists():
        yield _detect_python_commands(source)
    if (source / "Cargo.toml").exists():
        yield _ToolchainCommands(["cargo fetch"], ["cargo test"])
    if (source / "go.mod").exists():
        yield _ToolchainCommands(["go mod download"], ["go vet ./...", "go test ./..."])


def _find_install_command(source: Path, commands_by_lock_file: dict[str, str]) -> str | None:
    commands = (command for name, command in commands_by_lock_file.items() if (source / name).exists())
    return next(commands, None)


def _detect_node_commands(source: Path, manifest_text: str) -> _ToolchainCommands:
    try:
        manifest = msgspec.json.decode(manifest_text, type=_PackageManifest)
    except msgspec.DecodeError as error:
        raise ConfigError(f"Can't read {source / 'package.json'}: {error}.", code="invalid_json") from None
    manager = manifest.package_manager.partition("@")[0]
    default_install = f"{manager if manager in ('pnpm', 'yarn', 'bun') else 'npm'} install"
    install = _find_install_command(source, _NODE_INSTALL_COMMANDS) or default_install
    placeholder = "no test specified"  # in the script that `npm init` writes
    checks = [
        f"{install.split()[0]} run {name}"
        for name in ("lint", "typecheck", "type-check", "test")
        if placeholder not in manifest.scripts.get(name, placeholder)
    ]
    return _ToolchainCommands([install], checks)


def _detect_python_commands(source: Path) -> _ToolchainCommands:
    requirement_files = sorted(
        path.name for path in source.glob("requirements*.txt") if re.fullmatch(r"[\w.-]+", path.name)
    )
    text = "\n".join(
        storage.read_text(source / name) or "" for name in ("pyproject.toml", *requirement_files)
    )
    extra = group = None
    if match := _DEV_DEPENDENCIES.search(text):
        extra, group = (match[2], None) if "optional" in match[1] else (None, match[2])
    if install := _find_install_command(source, _PYTHON_INSTALL_COMMANDS):
        prefix = f"{install.split()[0]} run "
        setup = [f"{install} --extra {extra}" if extra and install == "uv sync" else install]
    else:
        prefix = ".venv/bin/"
        pip_arguments = [f"-r {name}" for name in requirement_files] + [f"--group {group}"] * bool(group)
        if re.search(r"^\[(project|build-system)\]", text, re.MULTILINE):
            pip_arguments.append(f"-e '.[{extra}]'" if extra else "-e .")
        if not pip_arguments:
            return _ToolchainCommands([], [])
        setup = ["python3 -m venv .venv", f"{prefix}pip install {' '.join(pip_arguments)}"]
    tools = {"ruff": "ruff check .", "pytest": "pytest"}
    checks = [prefix + command for name, command in tools.items() if re.search(rf"\b{name}\b", text)]
    return _ToolchainCommands(setup, checks)


def _detect_make_commands(source: Path) -> _ToolchainCommands:
    """Return commands for the Makefile's targets. `install` is omitted: it usually installs system-wide."""
    targets: list[str] = []
    for name in ("GNUmakefile", "makefile", "Makefile"):
        with suppress(OSError):
            text = (source / name).read_text(errors="replace")
            targets = re.findall(r"^([\w-]+) *:(?!=)", text, re.MULTILINE)
    setup = [f"make {name}" for name in ("setup", "bootstrap", "deps") if name in targets]
    check = [f"make {name}" for name in ("check", "test") if name in targets]
    return _ToolchainCommands(setup[:1], check)
