"""Keeps a sandbox's copy of a login file valid, although each refresh of a token revokes the previous one."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from nonet.util.filesystem import lock_file, remove_directory
from nonet.util.storage import write_atomically
from nonet.util.untrusted_files import decode_json, read_file_end

_TOKEN_KEY = re.compile(r".*token|access|.*refresh|.*expir.*", re.IGNORECASE)
_TOKEN_VALUE = re.compile(r"[\w.~+/=:-]{1,16384}", re.ASCII)


class LoginFile(NamedTuple):
    original: Path
    copy: Path
    base: Path
    """What both had when they were last synchronized. No sandbox can reach it."""


def take_refreshed_tokens(base: Any, changed: Any, key: str = "") -> Any:
    """Return the JSON value `base` with the tokens and expiry times of `changed`, and nothing else of it."""
    if isinstance(base, dict) and isinstance(changed, dict):
        return {name: take_refreshed_tokens(value, changed.get(name), name) for name, value in base.items()}
    is_scalar = type(base) is type(changed) and type(base) in (str, int, float)
    return (
        changed if is_scalar and _TOKEN_KEY.fullmatch(key) and _TOKEN_VALUE.fullmatch(str(changed)) else base
    )


def synchronize_login(file: LoginFile) -> None:
    """Copy a change of the user's login into the sandbox, or else a refresh in the sandbox to the user's."""
    with lock_file(file.base.with_name("lock")):
        original, base = read_file_end(file.original.resolve()), read_file_end(file.base)
        if original != base:
            if original:
                replace_private_file(file.copy, original)
            elif not file.original.exists():  # The user has signed out.
                file.copy.unlink(missing_ok=True)
            write_atomically(file.base, original)
        elif (login := decode_json(base, dict[str, Any])) is not None:
            refreshed = take_refreshed_tokens(login, decode_json(read_file_end(file.copy), dict[str, Any]))
            if refreshed != login:
                for path in (file.original.resolve(), file.base):
                    write_atomically(path, json.dumps(refreshed, indent=2).encode())


def replace_private_file(path: Path, content: bytes) -> None:
    """Write `path`, whatever a sandbox has left there."""
    if path.is_dir(follow_symlinks=False):
        remove_directory(path)
    write_atomically(path, content)
