"""Runs a check or a hook with a timeout, streams its output to the client, and writes it to a log file."""

import codecs
import math
import os
import re
import select
import signal
import time
from contextlib import suppress
from pathlib import Path
lazy import subprocess
lazy from collections.abc import Mapping, Sequence

from nonet.model.merge import JobProgress
from nonet.util.environment import remove_git_variables
from nonet.util.job_context import get_current_job, raise_if_cancelled
from nonet.util.paths import create_private_directory
from nonet.util.text import escape_control_characters

MAX_LOG_BYTES = 8 << 20
_FLUSH_INTERVAL_SECONDS = 0.05
_MAX_BUFFER_CHARACTERS = 256 << 10
_TERMINATE_TIMEOUT_SECONDS = 2
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[ -/]*[0-~])")
# Kills the command's process group if nonet dies first, so that no orphaned check runs in the check clone.
_WATCHDOG_SCRIPT = 'read line || kill -s KILL -- "-$0"'


def strip_terminal_sequences(output: str) -> str:
    """Convert `output` to plain text. Of a line that carriage returns overwrite, keep the last version."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in _ESCAPE_SEQUENCE.sub("", output).split("\n"))
    return "\n".join(escape_control_characters(line.expandtabs()) for line in lines)


def read_log_tail(log_path: Path, line_count: int) -> str:
    """Return the last `line_count` lines of `log_path`, or an empty string if it doesn't exist."""
    try:
        text = log_path.read_bytes()[-line_count * 200 :].decode(errors="replace")
    except FileNotFoundError:
        return ""
    return "\n".join(text.strip().split("\n")[-line_count:])


class _LogWriter:
    """Buffers output, and flushes whole lines of plain text to the log file and, if `live`, to the job."""

    def __init__(self, log_path: Path, *, live: bool = True) -> None:
        create_private_directory(log_path.parent)
        self._log_path, self._is_live = log_path, live
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._buffer = ""
        self._next_flush_time = 0.0

    def write(self, data: bytes, *, final: bool = False) -> None:
        self._buffer += self._decoder.decode(data, final)
        delay = self._next_flush_time - time.monotonic()
        if delay > 0 and not final:
            if len(self._buffer) <= _MAX_BUFFER_CHARACTERS:
                return
            time.sleep(delay)  # apply backpressure, as a terminal does, so that clients don't fall behind
        self._next_flush_time = time.monotonic() + _FLUSH_INTERVAL_SECONDS
        lines, newline, self._buffer = self._buffer.rpartition("\n")
        if self._buffer and (final or len(self._buffer) > _MAX_BUFFER_CHARACTERS):
            lines, newline, self._buffer = lines + newline + self._buffer, "\n", ""
        if newline:
            self._flush_text(strip_terminal_sequences(lines) + "\n")

    def _flush_text(self, text: str) -> None:
        with self._log_path.open("a+b") as file:
            file.write(text.encode())
            if file.tell() > MAX_LOG_BYTES:  # keep the tail, which explains a failure
                file.seek(-MAX_LOG_BYTES // 2, os.SEEK_END)
                tail = file.read()
                file.truncate(0)
                file.write(b"[earlier output dropped]\n" + tail)
        if self._is_live:
            get_current_job().report(JobProgress(output=text))


def write_log(log_path: Path, output: bytes) -> None:
    """Append `output` to `log_path` and report it, as if a command had printed it."""
    _LogWriter(log_path).write(output[-MAX_LOG_BYTES // 2 :], final=True)


def run_logged(
    argv: Sequence[str],
    directory: Path,
    environment: Mapping[str, str],
    log_path: Path,
    timeout_seconds: float = math.inf,
    *,
    live: bool = True,
) -> int | None:
    """Run `argv` in `directory`, and return its exit status, or None if it times out.

    Its process group is killed afterwards. With `live`, its output is also reported as job progress.
    """
    writer = _LogWriter(log_path, live=live)
    with (
        subprocess.Popen(
            argv,
            cwd=directory,
            env={**remove_git_variables(environment), "PWD": str(directory), "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
        subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, str(process.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as watchdog,
    ):
        try:
            return _copy_output_until_exit(process, writer, time.monotonic() + timeout_seconds)
        finally:
            _kill_process_group(process)
            watchdog.communicate(b"\n")
            writer.write(b"", final=True)


def _copy_output_until_exit(
    process: subprocess.Popen[bytes], writer: _LogWriter, deadline: float
) -> int | None:
    assert process.stdout
    poller = select.poll()
    poller.register(process.stdout, select.POLLIN)
    while time.monotonic() < deadline:
        raise_if_cancelled()
        # A background process can hold the pipe open, so wait for the exit and not for the end of file.
        status = process.poll()
        events = poller.poll(_FLUSH_INTERVAL_SECONDS * 1000 if status is None else 0)
        data = os.read(process.stdout.fileno(), 1 << 20) if events else b""
        writer.write(data)
        if status is not None:
            return status
        if events and not data:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_FLUSH_INTERVAL_SECONDS)
    return None


def _kill_process_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(_TERMINATE_TIMEOUT_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
