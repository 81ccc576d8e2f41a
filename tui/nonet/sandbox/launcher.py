"""Starts bwrap with only the allowed variables, in the network namespace that a pane's sandboxes share.

    python -I -S launcher.py POLICY_PATH VARIABLE_PATTERNS MODE PORTS BWRAP --unshare-all OPTION...

The first launcher creates that namespace, and the gateway that serves it. It is a script with few imports,
because each sandboxed program waits for it. bwrap can't filter the variables: its own are in /proc/1/environ.
"""

import _socket
import fcntl
import os
import sys

_SOCKET_NAME = "socket"
_HOLDER_OPTIONS = "--unshare-user --unshare-net --ro-bind / / /bin/sh -c".split()
_SIGPIPE, _SIGTERM, _SIGXFSZ = 13, 15, 25


def is_allowed_variable(name: str, patterns: list[str]) -> bool:
    """Return whether `name` is one of `patterns`, of which each may end in `*`."""
    return any(
        name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern for pattern in patterns
    )


def _create_namespaces(bubblewrap: str) -> list[int]:
    """Return a new user and a new network namespace. Where AppArmor applies, only bwrap can create them."""
    (input_reader, input_writer), (output_reader, output_writer) = os.pipe(), os.pipe()
    redirections = [(os.POSIX_SPAWN_DUP2, input_reader, 0), (os.POSIX_SPAWN_DUP2, output_writer, 1)]
    argv = [bubblewrap, *_HOLDER_OPTIONS, "echo $$; read line"]
    holder_pid = os.posix_spawn(bubblewrap, argv, {}, file_actions=redirections)
    os.close(output_writer)
    if not (pid := os.read(output_reader, 32).decode().strip()):
        raise OSError("bwrap can't create a network namespace")
    descriptors = [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
    os.close(input_writer)
    os.waitpid(holder_pid, 0)
    return descriptors


def _start_gateway(directory: str, socket_path: str, namespaces: list[int]) -> None:
    """Start the gateway as a daemon. Connections to `socket_path` wait until it is ready."""
    if os.path.lexists(socket_path):
        os.unlink(socket_path)
    listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    listener.bind(socket_path)
    listener.listen()
    if child_pid := os.fork():
        os.waitpid(child_pid, 0)
        return listener.close()
    try:
        os.setsid()
        os.chdir("/")
        for descriptor in (descriptors := [listener.fileno(), *namespaces]):
            os.set_inheritable(descriptor, True)
        redirections = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, f"{directory}/log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        argv = [sys.executable, "-P", "-m", "nonet.gateway", *map(str, descriptors)]
        env = {name: value for name, value in os.environ.items() if name in ("HOME", "PATH", "NONET_HOME")}
        os.posix_spawn(sys.executable, argv, env, file_actions=redirections, setsigdef=[_SIGTERM])
    finally:
        os._exit(0)


def _connect_to_gateway(socket_path: str) -> tuple[_socket.socket, list[int]] | None:
    """Return a connection to the running gateway and its namespaces, or None if there is none."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        connection.connect(socket_path)
        greeting, control_messages, *_ = connection.recvmsg(
            1, _socket.CMSG_SPACE(8), _socket.MSG_CMSG_CLOEXEC
        )
    except FileNotFoundError, ConnectionError:
        return None
    namespaces = [descriptor for *_, data in control_messages for descriptor in memoryview(data).cast("i")]
    return (connection, namespaces) if greeting else None


def _listen_in_namespace(port: int) -> _socket.socket | None:
    listener = _socket.socket()
    try:
        listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen(128)
    except OSError:  # The gateway has it from an earlier launcher.
        return None
    return listener


def _join_gateway(policy_path: str, ports: list[int], bubblewrap: str, *, is_isolated: bool) -> int:
    """Enter the gateway's namespaces, and return a descriptor that keeps it running while it is open."""
    directory = os.path.dirname(policy_path)
    directory_descriptor = os.open(directory, os.O_RDONLY)
    socket_path = f"/proc/self/fd/{directory_descriptor}/{_SOCKET_NAME}"  # A socket's path is limited.
    fcntl.flock(directory_descriptor, fcntl.LOCK_EX)
    if existing := _connect_to_gateway(socket_path):
        connection, namespaces = existing
    else:
        namespaces = _create_namespaces(bubblewrap) if is_isolated else []
        _start_gateway(directory, socket_path, namespaces)
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        connection.connect(socket_path)
    if is_isolated:
        user_namespace, network_namespace = namespaces
        os.setns(user_namespace, os.CLONE_NEWUSER)
        os.setns(network_namespace, os.CLONE_NEWNET)
    listeners = list(filter(None, map(_listen_in_namespace, ports)))
    data = b"".join(listener.fileno().to_bytes(4, sys.byteorder) for listener in listeners)
    connection.sendmsg([os.fsencode(policy_path)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, data)])
    fcntl.flock(directory_descriptor, fcntl.LOCK_UN)
    os.set_inheritable(descriptor := connection.detach(), True)
    return descriptor


def main() -> None:
    policy_path, patterns, mode, ports, bubblewrap, unshare_option, *arguments = sys.argv[1:]
    try:
        port_numbers = list(map(int, ports.split()))
        descriptor = _join_gateway(policy_path, port_numbers, bubblewrap, is_isolated=mode != "shared")
    except OSError as error:
        sys.exit(f"nonet: The sandbox's network can't be set up, so nothing was run: {error}.")
    env = {name: value for name, value in os.environ.items() if is_allowed_variable(name, patterns.split())}
    signal_module = sys.modules["_signal"]
    for number in (_SIGPIPE, _SIGXFSZ):  # Python ignores them, which a program would inherit.
        signal_module.signal(number, signal_module.SIG_DFL)
    os.execve(
        bubblewrap, [bubblewrap, unshare_option, "--share-net", "--sync-fd", str(descriptor), *arguments], env
    )


if __name__ == "__main__":
    main()
