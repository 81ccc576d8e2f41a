"""Starts nonet's processes by forking one that has imported nonet already.

Imports are more than half of the suite's CPU time. A command, keeper, server or worker is still a process of
its own, with its real arguments, environment and descriptors; only `exec` is emulated. Apps, programs in
panes, and tests that are marked `real_exec` start new interpreters, as does everything on macOS.
"""

import contextlib
import ctypes
import gc
import importlib
import logging
import os
import pickle
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from functools import partial
from pathlib import Path

_MODULE_PREFIX = [sys.executable, "-P", "-m"]
_PRELOADED_LIBRARIES = ("asyncio", "git", "psutil", "shutil", "tempfile", "tomllib", "uvloop")
_TIMEOUT_SECONDS = 120
_PADDING = " " * 16_000  # reserves the memory that /proc shows as the arguments and the environment
_ARGUMENT_RANGE_FIELD = 45  # `arg_start` in /proc/self/stat, counted from the field after the name

_cached_functions = []


class ForkServer:
    def __init__(self):
        self._socket, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with child_socket:
            argv = [sys.executable, "-P", __file__, _PADDING]
            self._process = subprocess.Popen(
                argv, stdin=child_socket, env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "_": _PADDING}
            )

    def run_function(self, function, argv, cwd, env, stdin=""):
        """Run `function` as the program `argv`, and return a `CompletedProcess` with its text."""
        with contextlib.ExitStack() as stack:
            streams = [
                stack.enter_context(tempfile.TemporaryFile("w+", errors="surrogateescape")) for _ in range(3)
            ]
            streams[0].write(stdin)
            streams[0].seek(0)
            reply_socket, child_socket = map(stack.enter_context, socket.socketpair())
            request = pickle.dumps((pickle.dumps(function), argv, os.path.abspath(cwd), env))
            socket.send_fds(self._socket, [request], [file.fileno() for file in (*streams, child_socket)])
            child_socket.close()
            pid = int.from_bytes(reply_socket.recv(4, socket.MSG_WAITALL))
            reply_socket.settimeout(_TIMEOUT_SECONDS)
            try:
                status = os.waitstatus_to_exitcode(int.from_bytes(reply_socket.recv(4, socket.MSG_WAITALL)))
            except TimeoutError:
                os.kill(pid, signal.SIGKILL)
                raise subprocess.TimeoutExpired(argv, _TIMEOUT_SECONDS) from None
            for stream in streams:
                stream.seek(0)
            return subprocess.CompletedProcess(argv, status, streams[1].read(), streams[2].read())

    def close(self):
        self._socket.close()
        self._process.wait()


def can_fork(env):
    """Return whether a forked interpreter behaves like one that is started with `env`."""
    return not any(name.startswith(("PYTHON", "LC_")) for name in env)


def _emulate_exec(argv, env):
    """Do to this process what `exec` would, but keep its modules."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if not os.get_inheritable(descriptor):
                os.close(descriptor)
    env = dict(env)
    os.environ.clear()
    os.environ.update(env)
    _overwrite_process_information(argv, [f"{name}={value}" for name, value in env.items()])
    for function in _cached_functions:
        function.cache_clear()
    logging.getLogger().handlers.clear()
    gc.enable()


def _overwrite_process_information(argv, variables):
    """Make /proc show `argv` and `variables`, by which nonet recognizes its processes."""
    fields = Path("/proc/self/stat").read_text().rpartition(") ")[2].split()
    argument_start, argument_end, variable_start, variable_end = map(int, fields[_ARGUMENT_RANGE_FIELD:][:4])
    for start, end, words in (argument_start, argument_end, argv), (variable_start, variable_end, variables):
        content = b"\0".join(map(os.fsencode, words))[: end - start - 1]
        ctypes.memmove(start, content.ljust(end - start, b"\0"), end - start)


def _call_main(function):
    """Return the exit status of a program that consists of `function`."""
    try:
        return function() or 0
    except SystemExit as error:
        return error.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()


def _exec_module(argv, env):
    _emulate_exec(argv, env)
    sys.argv = argv[len(_MODULE_PREFIX) :]
    os._exit(_call_main(lambda: runpy.run_module(sys.argv[0], run_name="__main__") and 0))


def _is_forkable(argv, env):
    return argv[: len(_MODULE_PREFIX)] == _MODULE_PREFIX and can_fork(env) and threading.active_count() == 1


class _ForkingPopen(subprocess.Popen):
    def __init__(self, args, **options):
        if _is_forkable(args, env := options.get("env") or os.environ):
            options["preexec_fn"] = partial(_exec_module, args, env)
        super().__init__(args, **options)


def _spawn_by_fork(path, argv, env, *, spawn=os.posix_spawn, **options):
    if not _is_forkable(argv, env):
        return spawn(path, argv, env, **options)
    return os.fork() or _exec_module(argv, env)


def _run_request(request, standard_descriptors):
    function, argv, cwd, env = pickle.loads(request)
    for number, descriptor in enumerate(standard_descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    _emulate_exec(argv, env)
    sys.argv = argv
    sys.stdin, sys.stdout, sys.stderr = (
        open(number, mode, errors=errors, closefd=False, buffering=1 if number == 2 else -1)  # noqa: SIM115
        for number, mode, errors in [
            (0, "r", "surrogateescape"),
            (1, "w", "surrogateescape"),
            (2, "w", "backslashreplace"),
        ]
    )
    os._exit(_call_main(pickle.loads(function)))


def _preload_modules():
    package = importlib.import_module("nonet")
    for module in pkgutil.walk_packages(package.__path__, "nonet."):
        if not module.name.startswith(("nonet.app", "nonet.demo")) and not module.name.endswith("__main__"):
            values = vars(importlib.import_module(module.name)).values()
            _cached_functions.extend(value for value in values if hasattr(type(value), "cache_clear"))
    for name in _PRELOADED_LIBRARIES:
        importlib.import_module(name)


def _serve_requests():
    _preload_modules()
    subprocess.Popen, os.posix_spawn = _ForkingPopen, _spawn_by_fork
    warnings.filterwarnings("ignore", ".*found in sys.modules", RuntimeWarning)
    gc.freeze()  # Otherwise each child's first collection copies every page.
    request_socket = socket.socket(fileno=os.dup(0))
    reply_descriptors = {}  # by pid

    def report_exits(*_):
        while reply_descriptors and (child := os.waitpid(-1, os.WNOHANG))[0]:
            with contextlib.suppress(BrokenPipeError), open(reply_descriptors.pop(child[0]), "wb") as reply:
                reply.write(child[1].to_bytes(4))

    signal.signal(signal.SIGCHLD, report_exits)
    while (message := socket.recv_fds(request_socket, 1 << 18, 4))[0]:
        request, (*standard_descriptors, reply_descriptor), *_ = message
        os.set_inheritable(reply_descriptor, False)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if not (pid := os.fork()):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            _run_request(request, standard_descriptors)
        for descriptor in standard_descriptors:
            os.close(descriptor)
        os.write(reply_descriptor, pid.to_bytes(4))
        reply_descriptors[pid] = reply_descriptor
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])


if __name__ == "__main__":
    _serve_requests()
