"""Sends requests to GitHub's API through `gh api`, which has the user's login, proxy and certificates."""

import os
import re
import time
from contextlib import suppress
from typing import Any, BinaryIO
lazy import shutil
lazy import subprocess
lazy import tempfile
lazy from collections.abc import Mapping

import msgspec

from nonet.forge.interface import RateLimitError
from nonet.util.environment import remove_git_variables
from nonet.util.errors import ExternalCommandError, NonetError, NotFoundError, OperationTimeoutError
from nonet.util.job_context import raise_if_cancelled
from nonet.util.text import escape_control_characters

TIMEOUT_SECONDS = 60
_CANCEL_CHECK_SECONDS = 0.1
_AUTH_REQUIRED_STATUS = 4
_DEFAULT_RETRY_SECONDS = 60
# With these, gh would colour its output, or write requests into its error message.
_OUTPUT_VARIABLES = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")

type Json = dict[str, Any]


class GhClient:
    def __init__(self, user_environment: Mapping[str, str]) -> None:
        if not (program := shutil.which("gh", path=user_environment.get("PATH"))):
            raise NotFoundError(
                "Issues and pull requests need `gh`, which is not on your PATH.",
                hint="Install it from cli.github.com.",
                code="program_not_found",
            )
        self._program = program
        self._environment = {
            name: value
            for name, value in remove_git_variables(user_environment).items()
            if name not in _OUTPUT_VARIABLES
        } | {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}

    def is_known_host(self, host: str) -> bool:
        """`gh api` would send `GH_ENTERPRISE_TOKEN` to any host that a remote or a URL names."""
        if host in ("github.com", self._environment.get("GH_HOST", "").lower()):
            return True
        with tempfile.TemporaryFile() as output:
            status, _ = self._run_gh(["config", "get", "user", f"--host={host}"], output)
            return status == 0 and output.tell() > 1

    def send_query(self, host: str, document: str, variables: Mapping[str, object]) -> Json:
        """Return the data of the GraphQL `document`. A field whose object doesn't exist is None."""
        # From a file, gh sends a Content-Length, which some proxies require.
        with tempfile.NamedTemporaryFile() as request, tempfile.TemporaryFile() as output:
            request.write(msgspec.json.encode({"query": document, "variables": variables}))
            request.flush()
            arguments = ["api", "graphql", f"--hostname={host}", "--include", f"--input={request.name}"]
            status, error_text = self._run_gh(arguments, output)
            output.seek(0)
            headers, _, body = output.read().partition(b"\r\n\r\n")
        reply: Json = {}
        with suppress(msgspec.DecodeError):  # `error_text` describes a reply that isn't JSON.
            reply = msgspec.json.decode(body, type=dict[str, Any])
        error_types = {error.get("type") for error in reply.get("errors") or ()}
        if isinstance(data := reply.get("data"), dict) and error_types <= {"NOT_FOUND"}:
            return data
        raise _build_error(host, status, error_text, headers.decode(errors="replace"))

    def download_tail(self, host: str, path: str, max_bytes: int) -> bytes:
        """Return the last `max_bytes` of the REST resource `path`."""
        arguments = ["api", path, f"--hostname={host}"]
        with tempfile.TemporaryFile() as output:
            status, error_text = self._run_gh(arguments, output)
            if status and "--allow-escape-sequences" in error_text:  # Older versions lack the option.
                status, error_text = self._run_gh([*arguments, "--allow-escape-sequences"], output)
            if status:
                raise _build_error(host, status, error_text, "")
            output.seek(max(0, output.seek(0, os.SEEK_END) - max_bytes))
            return output.read()

    def _run_gh(self, arguments: list[str], output: BinaryIO) -> tuple[int, str]:
        """Run gh, and return its exit status and its error output."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        with subprocess.Popen(
            [self._program, *arguments],
            cwd="/",
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                while time.monotonic() < deadline:
                    raise_if_cancelled()
                    with suppress(subprocess.TimeoutExpired):
                        error_output = process.communicate(timeout=_CANCEL_CHECK_SECONDS)[1]
                        return process.returncode, error_output.decode(errors="replace")
            finally:
                process.kill()
        raise OperationTimeoutError(
            f"gh timed out after {TIMEOUT_SECONDS} seconds.", hint="Check your connection, and try again."
        )


def _get_header(headers: str, name: str) -> int | None:
    match = re.search(rf"(?im)^{name}: *(\d+)", headers)
    return int(match[1]) if match else None


def _build_error(host: str, status: int, error_text: str, headers: str) -> NonetError:
    reason = escape_control_characters(" ".join(error_text.removeprefix("gh: ").split()))[:300].rstrip(".")
    if "rate limit" in reason.lower() or "HTTP 429" in reason:
        retry_at: float = time.time() + (_get_header(headers, "Retry-After") or _DEFAULT_RETRY_SECONDS)
        if _get_header(headers, "X-Ratelimit-Remaining") == 0:
            retry_at = _get_header(headers, "X-Ratelimit-Reset") or retry_at
        hint = f"Try again after {time.strftime('%H:%M', time.localtime(retry_at))}."
        error = RateLimitError(f"The rate limit of {host} is reached.", hint=hint)
        error.retry_at = retry_at
        return error
    if status == _AUTH_REQUIRED_STATUS or "HTTP 401" in reason:
        return ExternalCommandError(
            f"gh's login to {host} is missing or has expired.",
            hint=f"Run: gh auth login --hostname {host}",
            code="forge_login_required",
        )
    if re.search(
        r"error connecting to|dial tcp|proxyconnect|TLS handshake timeout|connection reset|: EOF", reason
    ):
        return ExternalCommandError(
            f"Can't reach {host}.", hint="Check your connection, and try again.", code="forge_unreachable"
        )
    return ExternalCommandError(
        f"The request to {host} failed: {reason or 'its reply has no data'}.",
        hint="Fix that, and try again.",
        code="gh_failed",
    )
