"""Builds and runs the command of the user's editor."""

import asyncio
import os
import shlex
from pathlib import Path

from nonet.util.errors import ConfigError, NotFoundError

# Editors by how they take a line number. All others take `+LINE`.
_GOTO_OPTION_EDITORS = {"code", "code-insiders", "codium", "cursor", "windsurf"}
_COLON_SUFFIX_EDITORS = {"subl", "zed", "zeditor", "hx", "helix"}
_LINE_OPTION_EDITORS = {"idea", "pycharm", "webstorm", "goland", "clion", "rustrover", "kate", "mate"}


def get_editor_command() -> list[str]:
    variable = "VISUAL" if os.environ.get("VISUAL") else "EDITOR"
    try:
        return shlex.split(os.environ.get(variable, "")) or ["vi"]
    except ValueError as error:
        raise ConfigError(
            f"Cannot parse ${variable}: {error}.", hint="Correct its quoting.", code="invalid_editor"
        ) from None


def build_editor_command(editor: list[str], file: Path, line: int) -> list[str]:
    """Return the arguments that open `file` at the 1-based `line` in `editor`."""
    name = Path(editor[0]).name
    if name in _GOTO_OPTION_EDITORS:
        return [*editor, "--goto", f"{file}:{line}"]
    if name in _COLON_SUFFIX_EDITORS:
        return [*editor, f"{file}:{line}"]
    if name in _LINE_OPTION_EDITORS:
        return [*editor, "--line", str(line), str(file)]
    return [*editor, f"+{line}", str(file)]


async def run_in_foreground(argv: list[str], cwd: Path | None) -> int:
    """Run `argv` on this process's terminal, and return its exit status."""
    try:
        process = await asyncio.create_subprocess_exec(*argv, cwd=cwd, stdin=0, stdout=1, stderr=2)
    except FileNotFoundError:
        if cwd and not cwd.is_dir():
            raise
        raise NotFoundError(
            f"{argv[0]} is not installed.", hint="Set EDITOR to your editor.", code="program_not_found"
        ) from None
    return await process.wait()
