"""Makes claude's status line report its cost, context and plan limits, and still run the user's command."""

from pathlib import Path
from typing import Any
lazy from collections.abc import Mapping

from nonet.agents.conversations.locations import get_claude_directory
from nonet.sandbox.mark import escapes_sandbox
from nonet.util.untrusted_files import decode_json, read_file_end

# A failed write must not break the user's line: in a container, the file's directory may not exist.
_SAVE_INPUT = 'input=$(cat); { printf "%s\\n" "$input" > "$NONET_CONVERSATION_FILE.status"; } 2>/dev/null'


def find_status_line(directory: Path, env: Mapping[str, str], setting_sources: list[str]) -> dict[str, Any]:
    """Return the status line of the settings files that claude loads in `directory`.

    `setting_sources` are the values of its option `--setting-sources`, which limits those files.
    """
    paths = {
        "user": get_claude_directory(env) / "settings.json",
        "project": directory / ".claude/settings.json",
        "local": directory / ".claude/settings.local.json",
    }
    names = setting_sources[-1].split(",") if setting_sources else paths
    status_line: dict[str, Any] = {}
    for path in (
        path.resolve() for name, path in paths.items() if name in names and not escapes_sandbox(path)
    ):
        settings = decode_json(read_file_end(path), dict[str, Any]) or {}
        if isinstance(value := settings.get("statusLine"), dict):
            status_line |= value
    return status_line


def wrap_status_line(status_line: dict[str, Any]) -> dict[str, Any]:
    """Return a status line that saves its input, and passes that to the command of `status_line`."""
    command = status_line.get("command")
    ending = f'printf "%s\\n" "$input" | (\n{command}\n)' if command and isinstance(command, str) else "true"
    return status_line | {"type": "command", "command": f"{_SAVE_INPUT}; {ending}"}
