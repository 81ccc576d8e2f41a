"""Stands in for `gh api`, with the output that the real one has. `MockForge.install_gh` defines `PORT`."""

import json
import socket
import sys


def send_request(method, path, body=b""):
    try:
        connection = socket.create_connection(("127.0.0.1", PORT))  # noqa: F821
    except OSError:
        sys.exit("dial tcp 127.0.0.1: connect: connection refused")
    connection.sendall(f"{method} {path} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
    headers, _, content = connection.makefile("rb").read().partition(b"\r\n\r\n")
    if b"Location: " in headers:
        return send_request(method, headers.partition(b"Location: ")[2].split()[0].decode())
    return int(headers.split()[1]), headers, content


if sys.argv[1] != "api":
    sys.exit('could not find key "user"')
if sys.argv[2] == "graphql":
    with open(sys.argv[-1].removeprefix("--input="), "rb") as file:
        status, headers, content = send_request("POST", "/api/graphql", file.read())
else:
    status, headers, content = send_request("GET", f"/{sys.argv[2]}")
sys.stdout.buffer.write((headers + b"\r\n\r\n") * ("--include" in sys.argv) + content)
reply = json.loads(content) if content.startswith(b"{") else {}
if status >= 400:
    sys.exit(f"gh: {reply['message']} (HTTP {status})" if reply else f"gh: HTTP {status}")
if "errors" in reply:
    sys.exit(f"gh: {reply['errors'][0]['message']}")
