"""An agent that asks for permission as claude does, or with `--like-codex` as codex does.

Its prompt is JSON: a list of batches, each a list of parallel calls, each a tool's name and input. It logs
each decision to $HOME/decisions.jsonl. In its dialog, `y` allows and Esc denies.
"""

import json
import os
import re
import select
import subprocess
import sys
import time
import tty

IS_LIKE_CODEX = "--like-codex" in sys.argv


def find_hook_command():
    if IS_LIKE_CODEX:
        return json.loads(re.search(r'command=(".*"),timeout', " ".join(sys.argv))[1])
    settings = json.loads(sys.argv[sys.argv.index("--settings") + 1])
    return settings["hooks"]["PermissionRequest"][0]["hooks"][0]["command"]


def draw_state(state, text=""):
    os.write(1, f"\x1b[H\x1b[J{text}\x1b]7501;state={state}:kind=permission\a".encode())


def log_decision(tool_input, decision):
    with open(f"{os.environ['HOME']}/decisions.jsonl", "a") as file:
        record = {"pane": os.environ["NONET_PANE"], "input": tool_input, "time": time.time(), **decision}
        print(json.dumps(record), file=file)


def start_hook(name, tool_input):
    hook = subprocess.Popen(find_hook_command(), shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    hook.stdin.write(json.dumps({"tool_name": name, "tool_input": tool_input, "cwd": os.getcwd()}).encode())
    hook.stdin.close()
    return hook.stdout


def ask_about_calls(calls):
    hooks = {start_hook(name, tool_input): tool_input for name, tool_input in calls}
    dialogs = [] if IS_LIKE_CODEX else list(hooks.values())
    while dialogs or (hooks and IS_LIKE_CODEX):
        draw_state(*(("blocked", "Run it?\r\n  1. Yes, proceed (y)") if dialogs else ("working",)))
        stream = select.select([0, *hooks], [], [])[0][0]
        if stream == 0:
            if (key := os.read(0, 1) or sys.exit()) in (b"y", b"\x1b") and dialogs:
                log_decision(dialogs.pop(0), {"behavior": "allow" if key == b"y" else "deny", "by": "key"})
            continue
        tool_input, output = hooks.pop(stream), stream.read()
        if IS_LIKE_CODEX:
            dialogs.append(tool_input)
        elif output and tool_input in dialogs:
            dialogs.remove(tool_input)
            log_decision(tool_input, json.loads(output)["hookSpecificOutput"]["decision"] | {"by": "hook"})
    draw_state("working")


tty.setraw(0)
draw_state("working")
for batch in json.loads(sys.argv[-1]):
    ask_about_calls(batch)
draw_state("done", "All done.")
while os.read(0, 1024):
    pass
