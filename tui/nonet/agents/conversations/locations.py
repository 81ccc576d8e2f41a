"""The directories in which each CLI keeps its state. `env` is the agent's environment."""

import re
import string
import unicodedata
from pathlib import Path
lazy import hashlib
lazy from collections.abc import Mapping

from nonet.util import storage

_MAX_CLAUDE_NAME_LENGTH = 200


def get_claude_directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", ""), ".claude"))


def get_claude_project_directory(directory: Path, env: Mapping[str, str]) -> Path:
    """Return where claude keeps the conversations and the memory of the working `directory`."""
    path = unicodedata.normalize("NFC", str(directory.resolve()))
    code_units = memoryview(path.encode("utf-16", "replace")).cast("H")[1:]
    name = re.sub(r"[^a-zA-Z0-9]", "-", "".join(map(chr, code_units)))
    if len(name) > _MAX_CLAUDE_NAME_LENGTH:
        name = f"{name[:_MAX_CLAUDE_NAME_LENGTH]}-{_hash_code_units(code_units)}"
    return get_claude_directory(env) / "projects" / name


def _hash_code_units(code_units: memoryview) -> str:
    """Return the absolute value of Java's string hash, in base 36."""
    value, digits = 0, ""
    for unit in code_units:
        value = (value * 31 + unit) % 2**32
    value = min(value, 2**32 - value)
    while value:
        value, digit = divmod(value, 36)
        digits = (string.digits + string.ascii_lowercase)[digit] + digits
    return digits or "0"


def get_codex_directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME", ""), ".codex"))


def get_opencode_directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_DATA_HOME") or Path(env.get("HOME", ""), ".local/share"), "opencode")


def claim_gemini_project_directory(gemini_directory: Path, directory: Path) -> Path:
    """Create the directory in which gemini is going to keep the state of the new working `directory`."""
    path = bytes(directory.resolve())
    project_directory = gemini_directory / "tmp" / f"clone-{hashlib.sha256(path).hexdigest()[:12]}"
    storage.write_atomically(project_directory / ".project_root", path)  # gemini searches for this marker
    return project_directory


def get_gemini_directory(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or env.get("HOME", ""), ".gemini")
