"""Gives a sandboxed agent its own state: a copy of its login, its settings read-only, and no conversation.

A path that the agent sees, such as `/home/me/.claude`, is stored under that path in the state root.
"""

import json
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple
lazy from collections.abc import Mapping

from nonet.config.profiles import Profile
from nonet.sandbox.login import LoginFile, replace_private_file, synchronize_login
from nonet.sandbox.mounts import Mounts
from nonet.util.filesystem import remove_directory
from nonet.util.paths import SANDBOX_STATE_DIRECTORY_NAME, create_private_directory
from nonet.util.untrusted_files import decode_json

_MAX_SETTINGS_BYTES = 1 << 20
_SETTINGS_SUFFIXES = (".json", ".jsonc", ".toml", ".yml", ".yaml", ".env")


class PrivateState(NamedTuple):
    login_files: list[LoginFile]
    settings_text: str
    """The user's settings files, which name the model endpoint and the variable that has its key."""


def get_state_root(agent_directory: Path) -> Path:
    return agent_directory.with_name(SANDBOX_STATE_DIRECTORY_NAME)


def locate_agent_path(agent_directory: Path, path: Path) -> Path:
    """Return where `path` of the agent's state is stored, for the pane that has `agent_directory`."""
    root = get_state_root(agent_directory)
    if path.is_relative_to(agent_directory) or not root.is_dir():
        return path
    return root / os.path.abspath(path).lstrip("/")


def mount_private_state(
    mounts: Mounts, profile: Profile, agent_directory: Path, env: Mapping[str, str]
) -> PrivateState:
    """Prepare and mount each path of `profile.keeps`. No sandbox that has them may be running."""
    create_private_directory(get_state_root(agent_directory))
    login_files: list[LoginFile] = []
    settings_files = []
    for entry in profile.keeps:
        if not (path := mounts.expand_path(entry, env)):
            continue
        private_path = locate_agent_path(agent_directory, path)
        if entry.endswith("/") or path.is_dir():
            mounts.bind(path, writable=True, origin=_create_directory(private_path))
            settings = [file for pattern in profile.sandbox_settings for file in path.glob(pattern)]
            for file in filter(Path.exists, settings):
                _remove_mismatch(private_path / file.name, is_directory=file.is_dir())
                mounts.bind_inside(path, file.name, origin=file)
            settings_files += settings
            login_files += (_describe_login(path / name, agent_directory) for name in profile.sandbox_login)
        elif path.is_file():
            replace_private_file(private_path, _remove_projects(path.read_bytes()))
            mounts.bind(path, writable=True, origin=private_path)
            settings_files.append(private_path)
    for login_file in login_files:
        synchronize_login(login_file)
    return PrivateState(login_files, "\n".join(map(_read_settings, settings_files)))


def _create_directory(path: Path) -> Path:
    _remove_mismatch(path, is_directory=True)
    return create_private_directory(path)


def _remove_mismatch(path: Path, *, is_directory: bool) -> None:
    """Delete what a sandbox has left at a mount point. bwrap would follow a symlink there."""
    if path.is_dir(follow_symlinks=False):
        if not is_directory:
            remove_directory(path)
    elif is_directory or not path.is_file(follow_symlinks=False):
        path.unlink(missing_ok=True)


def _describe_login(original: Path, agent_directory: Path) -> LoginFile:
    directory = create_private_directory(agent_directory.with_name("sandbox-logins"))
    base = directory / f"{zlib.crc32(bytes(original)):08x}"
    return LoginFile(original, locate_agent_path(agent_directory, original), base)


def _remove_projects(content: bytes) -> bytes:
    """Return `content` without the prompts and paths of other projects, which claude keeps with its login."""
    if (settings := decode_json(content, dict[str, Any])) is None:
        return content
    kept_keys = settings.keys() - {"projects", "githubRepoPaths"}
    return json.dumps({key: value for key, value in settings.items() if key in kept_keys}).encode()


def _read_settings(path: Path) -> str:
    is_settings = path.name.endswith(_SETTINGS_SUFFIXES) and path.is_file()
    return (
        path.read_text(errors="replace") if is_settings and path.stat().st_size <= _MAX_SETTINGS_BYTES else ""
    )
