"""The `PermissionRequest` hook of claude and codex, and the directory through which it reaches the server.

The hook needs only `sh` and the agent's state directory, so it works in a sandbox, and it outlives a server.
It stores its input as `PID.json`, writes to the FIFO `wake`, and prints one line from the FIFO `PID.answer`.
"""

import asyncio
import json
import logging
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy import hashlib
lazy import shutil
lazy from collections.abc import Callable

from msgspec import Struct

from nonet.config.profiles import Profile
from nonet.model.approval import MAX_REQUEST_BYTES, Answer, ToolCall
from nonet.util.paths import create_private_directory
from nonet.util.untrusted_files import decode_json

_logger = logging.getLogger(__name__)

DIRECTORY_VARIABLE = "NONET_REQUEST_DIRECTORY"
HOOK_COMMAND = (
    f"""sh -c 'cd "${DIRECTORY_VARIABLE}" 2>/dev/null && test -p wake && mkfifo $$.answer || exit 0; """
    """exec 3<>$$.answer; cat >$$.part && mv $$.part $$.json && echo 1<>wake && read -r answer <&3; """
    """printf %s "$answer"'"""
)
MAX_OPEN_CALLS = 64

_DIRECTORY_NAME = "requests"
_HOOK_TIMEOUT_SECONDS = 7 * 24 * 3600
_WRITE_TIMEOUT_SECONDS = 2
_CODEX_HOOK_ID = "/<session-flags>/config.toml:permission_request:0:0"


class _HookInput(Struct):
    tool_name: str
    tool_input: dict[str, Any]
    cwd: str = ""


def get_hook_directory(agent_directory: Path) -> Path:
    return agent_directory / _DIRECTORY_NAME


def build_hook_arguments(profile: Profile, user_argv: list[str]) -> list[str]:
    """Return the arguments that add the hook to `profile`, or none if they would replace the user's."""
    hook = {"type": "command", "command": HOOK_COMMAND, "timeout": _HOOK_TIMEOUT_SECONDS}
    if profile.requests == "claude" and profile.settings_option:
        return [profile.settings_option, json.dumps({"hooks": {"PermissionRequest": [{"hooks": [hook]}]}})]
    user_keys = {word.removeprefix("--config=").partition("=")[0].strip() for word in user_argv}
    if profile.requests != "codex" or user_keys & {"hooks", "hooks.PermissionRequest", "hooks.state"}:
        return []
    # codex asks the user to review any hook whose hash is not given.
    identity = {"event_name": "permission_request", "hooks": [hook | {"async": False}]}
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    table = ",".join(f"{key}={json.dumps(value)}" for key, value in hook.items())
    return [
        *("-c", f"hooks.PermissionRequest=[{{hooks=[{{{table}}}]}}]"),
        *("-c", f'hooks.state={{"{_CODEX_HOOK_ID}"={{trusted_hash="sha256:{digest}"}}}}'),
    ]


def reset_hook_directory(directory: Path) -> None:
    """Create `directory` for a new process, without the calls of the previous one."""
    if directory.is_dir(follow_symlinks=False):
        shutil.rmtree(directory)
    directory.unlink(missing_ok=True)
    os.mkfifo(create_private_directory(directory) / "wake", 0o600)


def encode_decision(call: ToolCall, answer: Answer) -> bytes:
    """Return the output with which the hook of `call` gives `answer` to claude."""
    decision: dict[str, Any] = {"behavior": "allow" if answer.is_allowed else "deny"}
    if not answer.is_allowed:
        reason = f" They said: {answer.reason}" if answer.reason else ""
        decision["message"] = f"The user denied this request.{reason}"
    elif answer.replies:
        questions = (question["question"] for question in call.arguments["questions"])
        answers = dict(zip(questions, answer.replies, strict=True))
        decision["updatedInput"] = call.arguments | {"answers": answers}
    elif call.name == "ExitPlanMode":  # Without its input, claude takes this for no answer from a person.
        decision["updatedInput"] = call.arguments
    output = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}
    return json.dumps(output).encode()


class HookChannel:
    """The server's end of the hook. The agent can write to the directory, so no link in it is followed."""

    def __init__(self, directory: Path, on_wake: Callable[[], None]) -> None:
        """Raise `OSError` if `directory` was not prepared."""
        self._directory = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        self._on_wake, self._loop = on_wake, asyncio.get_running_loop()
        self._known_ids: set[str] = set()
        try:
            self._wake = self._open_file("wake", os.O_RDWR, stat.S_ISFIFO)
        except OSError:
            os.close(self._directory)
            raise
        self._loop.add_reader(self._wake, self._handle_wake)

    def read_new_calls(self) -> list[ToolCall]:
        """Return the calls that no earlier result had. One that is unreadable has no name."""
        ids = sorted(name[:-5] for name in os.listdir(self._directory) if name.endswith(".json"))
        calls = []
        for id in (id for id in ids if id not in self._known_ids):
            if len(self._known_ids) >= MAX_OPEN_CALLS:
                self.discard_call(id)
                continue
            self._known_ids.add(id)
            hook_input = self._read_input(id) or _HookInput("", {})
            calls.append(ToolCall(id, hook_input.tool_name, hook_input.tool_input, hook_input.cwd))
        return calls

    def is_waiting(self, id: str) -> bool:
        """Return whether the hook of the call `id` is still running."""
        try:
            os.close(self._open_answer_fifo(id))
        except OSError:
            return False
        return True

    async def send_output(self, id: str, output: bytes) -> bool:
        """Make the hook of the call `id` print `output` and exit. Return False if it has ended."""
        try:
            descriptor = self._open_answer_fifo(id)
        except OSError:
            return False
        try:
            self._remove_files(id)  # Nothing else may write to the FIFO from now on.
            unsent = output + b"\n"
            async with asyncio.timeout(_WRITE_TIMEOUT_SECONDS):
                while True:
                    with suppress(BlockingIOError):
                        unsent = unsent[os.write(descriptor, unsent) :]
                    if not unsent:
                        return True
                    await asyncio.sleep(0.01)
        except OSError as error:
            _logger.info("Cannot answer the hook %s: %r", id, error)
            return False
        finally:
            os.close(descriptor)

    def release_hook(self, id: str) -> None:
        """Make the hook of the call `id` exit with no decision. The call stays on record."""
        with suppress(OSError):  # It has already ended.
            descriptor = self._open_answer_fifo(id)
            try:
                os.write(descriptor, b"\n")
            finally:
                os.close(descriptor)

    def discard_call(self, id: str) -> None:
        self.release_hook(id)
        self._remove_files(id)

    def close(self) -> None:
        """Release the remaining hooks, which would outlive an agent that was killed."""
        self.read_new_calls()
        for id in list(self._known_ids):
            self.discard_call(id)
        self._loop.remove_reader(self._wake)
        os.close(self._wake)
        os.close(self._directory)

    def _handle_wake(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._wake, 1 << 16)
        self._on_wake()

    def _read_input(self, id: str) -> _HookInput | None:
        try:
            with open(self._open_file(f"{id}.json", os.O_RDONLY, stat.S_ISREG), "rb") as file:
                return decode_json(file.read(MAX_REQUEST_BYTES), _HookInput)
        except OSError:
            return None

    def _remove_files(self, id: str) -> None:
        self._known_ids.discard(id)
        for suffix in (".json", ".answer"):
            with suppress(OSError):
                os.unlink(id + suffix, dir_fd=self._directory)

    def _open_answer_fifo(self, id: str) -> int:
        return self._open_file(f"{id}.answer", os.O_WRONLY, stat.S_ISFIFO)

    def _open_file(self, name: str, flags: int, has_expected_type: Callable[[int], bool]) -> int:
        descriptor = os.open(name, flags | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=self._directory)
        if not has_expected_type(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(f"{name} is another kind of file")
        return descriptor
