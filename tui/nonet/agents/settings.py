"""Merges the values of an agent's settings option, of which the agent would read only the last."""

import json
from pathlib import Path
from typing import Any
lazy from collections.abc import Iterable

from nonet.agents.status_line import wrap_status_line
from nonet.sandbox.mark import escapes_sandbox, is_untrusted
from nonet.util import storage
from nonet.util.errors import ConfigError, PreconditionError

SETTINGS_FILE_NAME = "settings.json"


def extract_option(arguments: list[str], option: str) -> tuple[list[str], list[str]]:
    """Return `arguments` without `option`, and its values. Arguments after `--` are not options."""
    remaining: list[str] = []
    values: list[str] = []
    words = iter(arguments)
    for word in words:
        name, has_value, value = word.partition("=")
        if word == "--":
            remaining += [word, *words]
        elif option and name == option:
            values.append(value if has_value else next(words, ""))
        else:
            remaining.append(word)
    return remaining, values


def is_inline_json(value: str) -> bool:
    return value.lstrip().startswith("{")


def merge_settings(base: Any, override: Any) -> Any:
    """Merge objects by key, and concatenate lists. For any other value, `override` wins."""
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: merge_settings(base.get(key), value) for key, value in override.items()}
    if isinstance(base, list) and isinstance(override, list):
        return base + [item for item in override if item not in base]
    return override


def merge_option_values(
    values: Iterable[str], directory: Path, state_directory: Path, status_line: dict[str, Any] | None = None
) -> str:
    """Return one value that combines `values`, which are JSON objects or paths relative to `directory`.

    A file may contain secrets, and every local user can read a command line. So if any of `values` is a
    path, write the result to a private file in `state_directory`, and return its path.

    Unless `status_line` is None, it is that of the user's files, and the result wraps the effective one.
    """
    merged: dict[str, Any] = {} if status_line is None else {"statusLine": status_line}
    has_file = bool(status_line)
    for value in values:
        has_file |= not is_inline_json(value)
        merged = merge_settings(merged, _load_settings(value, directory))
    if status_line is not None and isinstance(merged["statusLine"], dict):
        merged["statusLine"] = wrap_status_line(merged["statusLine"])
    text = json.dumps(merged, separators=(",", ":"))
    if not has_file:
        return text
    storage.write_atomically(path := state_directory / SETTINGS_FILE_NAME, text.encode())
    return str(path)


def _load_settings(value: str, directory: Path) -> dict[str, Any]:
    path = None if is_inline_json(value) else directory / Path(value).expanduser()
    if path and (escapes_sandbox(path) or (is_untrusted(path) and path.is_fifo())):
        raise PreconditionError(
            f"{path} is not a regular file in the clone.", hint="Restore it.", code="path_escapes_sandbox"
        )
    text = storage.read_text(path) if path else value
    try:
        settings = None if text is None else json.loads(text)
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        problem = "doesn't exist" if text is None else "is not a JSON object"
        raise ConfigError(
            f"The agent's settings {f'file {path}' if path else 'argument'} {problem}.",
            hint="Correct it, or remove it from the agent's `args` in config.toml.",
            code="invalid_agent_settings",
        )
    return settings
