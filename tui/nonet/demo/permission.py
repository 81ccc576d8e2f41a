"""Asks for permission as claude does: through nonet's hook, while the agent's own dialog is open."""

import json
import os
import select
import subprocess
import sys

from nonet.agents.requests.hook import HOOK_COMMAND


class PermissionHook:
    def __init__(self, tool: str, arguments: dict[str, str]) -> None:
        self._process = subprocess.Popen(
            HOOK_COMMAND, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._process.stdin
        with self._process.stdin as stdin:
            stdin.write(json.dumps({"tool_name": tool, "tool_input": arguments, "cwd": os.getcwd()}).encode())

    def wait_for_decision(self) -> bool | None:
        """Return whether the hook allows the call, or None as soon as the terminal has input instead."""
        stdout = self._process.stdout
        if not stdout or stdout.closed or stdout not in select.select([sys.stdin.buffer, stdout], [], [])[0]:
            return None
        with stdout:
            output = stdout.read()
        return json.loads(output)["hookSpecificOutput"]["decision"]["behavior"] == "allow" if output else None
