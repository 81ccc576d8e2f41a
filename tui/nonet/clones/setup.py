"""Records whether the project's `setup` has succeeded in a clone."""

from pathlib import Path
lazy import hashlib

from nonet.config.project import load_project
from nonet.model.clone import Clone
from nonet.util.filesystem import remove_directory
from nonet.util.paths import StateFile, create_private_directory
from nonet.util.text import escape_control_characters


def get_setup_marker_directory(clone: Clone) -> Path:
    return clone.state_directory / StateFile.SETUP_MARKERS


def _get_marker_path(clone: Clone, script: str) -> Path:
    return get_setup_marker_directory(clone) / hashlib.sha256(script.encode()).hexdigest()


def get_pending_setup(clone: Clone) -> str:
    """Return the setup script, trusted or not, unless it has succeeded in `clone`: then an empty string."""
    script = "" if clone.here else load_project(clone.source).setup_script
    return "" if script and _get_marker_path(clone, script).exists() else script


def get_teardown_script(clone: Clone) -> str:
    """Return the teardown script, trusted or not, or an empty string if there is no clone to run it in."""
    return "" if clone.here or not clone.path.exists() else load_project(clone.source).teardown_script


def build_setup_command(clone: Clone, script: str) -> list[str]:
    """Return a command that runs `script` and creates its marker itself, in case the server has exited."""
    wrapper = 'printf "\\033[2m%s\\033[m\\n" "$3"; /bin/sh -c "$1" && mkdir -p "$2"'
    banner = "\n".join(
        f"$ {escape_control_characters(line)}" for line in script.removeprefix("set -e\n").splitlines()
    )
    return ["/bin/sh", "-c", wrapper, "setup", script, str(_get_marker_path(clone, script)), banner]


def skip_setup(clone: Clone, script: str) -> None:
    create_private_directory(_get_marker_path(clone, script))


def clear_setup_markers(clone: Clone) -> None:
    remove_directory(get_setup_marker_directory(clone))
