"""Where nonet keeps its files."""

import os
import re
import zlib
from enum import StrEnum
from pathlib import Path

lazy import platformdirs
lazy from platformdirs.unix import Unix

ENVIRONMENT_DIRECTORY_NAME = "nonet-environment"
SANDBOX_STATE_DIRECTORY_NAME = "nonet-sandbox-state"
CHECK_CLONE_DIRECTORY_NAME = "landing"
CHECK_CLONE_STATE_DIRECTORY_NAME = "landing-state"


class StateFile(StrEnum):
    """The names of files and directories in a pane's state directory. They are part of the saved format."""

    CHECK_LOG = "check.log"
    CHECK_RESULT = "check.json"
    COMBINED_CHECK_LOG = "combined-check.log"
    COMBINED_CHECK_RESULT = "combined-check.json"
    DEV_SCREEN = "dev"
    EVICTED_PATHS = "evicted.json"
    FEEDBACK = "feedback.json"
    MERGE_RECORDS = "landed"
    PROVISIONAL_MERGE_RECORD = "landing.json"
    PULL_REQUEST = "pull-request.json"
    REPAIR_LOCK = "mend.lock"
    RESOLVING_MARKER = "resolving"
    REVIEW = "review.json"
    SANDBOXED_CHECK = "check"
    SCRATCH_REPOSITORY = "view"
    SCREEN = "screen"
    SETUP_MARKERS = "set-up"
    SHELL_SCREEN = "shell"
    STACK = "stack.json"
    TRANSCRIPT = "transcript.sqlite"
    TRASH_SIZE = "trash-size.json"


TASK_STATE_FILES = (
    StateFile.CHECK_LOG,
    StateFile.CHECK_RESULT,
    StateFile.COMBINED_CHECK_LOG,
    StateFile.COMBINED_CHECK_RESULT,
    StateFile.PROVISIONAL_MERGE_RECORD,
    StateFile.FEEDBACK,
    StateFile.PULL_REQUEST,
    StateFile.RESOLVING_MARKER,
    StateFile.REVIEW,
    StateFile.STACK,
)
"""The files that describe the pane's current task, which `reuse` deletes."""
DISPOSABLE_STATE_PATTERNS = (
    f"{StateFile.SCREEN}.*",
    f"{StateFile.SHELL_SCREEN}.*",
    f"{StateFile.DEV_SCREEN}.*",
    StateFile.CHECK_LOG,
)
"""Glob patterns of the files that `restore` doesn't need, which `gc` deletes."""


def _get_nonet_home() -> Path | None:
    home = os.environ.get("NONET_HOME")
    return Path(home).expanduser().resolve() if home else None


def get_config_directory() -> Path:
    return _get_nonet_home() or platformdirs.user_config_path("nonet")


def get_config_path() -> Path:
    return get_config_directory() / "config.toml"


def get_data_directory() -> Path:
    return _get_nonet_home() or _choose_data_directory()


def _choose_data_directory() -> Path:
    """Use Linux's directory on macOS too, since many builds fail on the space in `Application Support`.

    Data that 0.1.0 saved there stays: panes, and the agents' own conversations, refer to its absolute paths.
    """
    preferred, native = Unix("nonet").user_data_path, platformdirs.user_data_path("nonet")
    return native if native != preferred and _has_data(native) and not _has_data(preferred) else preferred


def _has_data(directory: Path) -> bool:
    return any((directory / name).is_dir() for name in ("sessions", "sources", "layouts"))


def get_source_label(source: Path) -> str:
    """Return a short, stable name that distinguishes `source` from others with the same base name."""
    name = re.sub(r"[^\w.-]+", "-", source.name).strip(".-")[:24] or "repo"
    return f"{name}-{zlib.crc32(bytes(source)):08x}"


def get_source_directory(source: Path) -> Path:
    """Return the directory of one source's clones, checkpoint store, check clone and trash."""
    return get_data_directory() / "sources" / get_source_label(source)


def get_sessions_directory() -> Path:
    return get_data_directory() / "sessions"


def get_layouts_directory() -> Path:
    return get_data_directory() / "layouts"


def create_private_directory(directory: Path) -> Path:
    """Create `directory`, and any missing parent, with mode 0700."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True, parent_mode=0o700)
    return directory
