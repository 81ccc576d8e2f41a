"""Resolves the session that a command addresses to its directory."""

import os
import re
from pathlib import Path

from nonet.model.names import validate_name
from nonet.util import paths
from nonet.util.errors import InvalidArgumentError, NotFoundError
from nonet.util.relocation import get_adopted_session_name, get_owner_label
from nonet.util.text import escape_control_characters, format_list

SESSION_FILE_NAME = "session.json"


def find_enclosing_repository(directory: Path) -> Path | None:
    return next((path for path in (directory, *directory.parents) if (path / ".git").exists()), None)


def list_session_directories() -> list[Path]:
    return sorted(path.parent for path in paths.get_sessions_directory().glob(f"*/{SESSION_FILE_NAME}"))


def resolve_session_directory(name: str | None, working_directory: Path) -> Path:
    """Return the session `name`, else `$NONET_SESSION`, else the one for `working_directory`."""
    if name := name or os.environ.get("NONET_SESSION"):
        return _resolve_session_name(validate_name(name, "session"))
    sources_directory = paths.get_source_directory(working_directory).parent
    if sources_directory in working_directory.parents:  # inside a clone
        parts = working_directory.relative_to(sources_directory).parts
        label = get_owner_label(sources_directory.joinpath(*parts[:3])) if len(parts) >= 3 else parts[0]
        return paths.get_sessions_directory() / get_adopted_session_name(label)
    if source := find_enclosing_repository(working_directory):
        return paths.get_sessions_directory() / get_adopted_session_name(paths.get_source_label(source))
    raise NotFoundError(
        f"{escape_control_characters(str(working_directory))} is not a git repository.",
        hint="Go to one, run `git init`, or try `nonet demo`.",
        code="not_a_repository",
    )


def shorten_session_name(session_name: str) -> str:
    """Remove the checksum that distinguishes repositories with the same directory name."""
    return re.sub(r"-[0-9a-f]{8}$", "", session_name)


def _resolve_session_name(name: str) -> Path:
    """Return the directory for a full or a shortened `name`. It may not exist yet."""
    directory = paths.get_sessions_directory() / name
    if directory.is_dir():
        return directory
    matches = [
        path
        for path in list_session_directories()
        if shorten_session_name(path.name).casefold() == name.casefold()
    ]
    if len(matches) > 1:
        raise InvalidArgumentError(
            f"The session name {name} matches {format_list([path.name for path in matches])}.",
            hint="Give the full name.",
            code="ambiguous_session",
        )
    return matches[0] if matches else directory
