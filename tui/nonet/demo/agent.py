"""A fake agent CLI: it follows a script, but makes real edits and commits."""

import base64
import os
import re
import select
import shlex
import subprocess
import sys
import termios
import textwrap
import tty
from collections import deque
from pathlib import Path

from msgspec.structs import replace

from nonet.demo.screen import DemoScreen, EntryRenderer, write_output
from nonet.demo.script import DemoStep, DemoTask, load_demo_tasks
from nonet.demo.transcript import DemoTranscript
from nonet.terminal.framing import InputFramer, Paste
from nonet.util.text import escape_control_characters, format_count
lazy from nonet.demo.permission import PermissionHook

_DIM, _RED, _GREEN, _YELLOW, _BLUE, _RESET = (f"\x1b[{code}m" for code in (2, 31, 32, 33, 34, 0))
_MAX_DIFF_LINES = 3
_TEST_COMMAND = "python -m unittest"
_CONFLICT = re.compile(r"^<{7} .*?\n(.*?)^(?:\|{7}.*?)?={7}\n(.*?)^>{7} .*?\n", re.MULTILINE | re.DOTALL)


class TurnInterruptedError(Exception):
    """The user pressed Ctrl+C during a turn."""


class DemoAgent:
    def __init__(self, conversation_id: str) -> None:
        self._framer, self._screen = InputFramer(), DemoScreen()
        self._pending_keys: deque[str] = deque()
        self._transcript = DemoTranscript(conversation_id)
        self._failed_task: DemoTask | None = None
        """The remaining steps of a task whose turn has failed."""

    def run(self) -> None:
        write_output("\x1b[?2004h")
        self._screen.add_entry(_create_line_entry(_DIM, "Scripted agent: no model is behind it."))
        _report_state("idle")
        while True:
            message = self._read_message()
            _report_state("working")
            self._transcript.add_prompt(message)
            try:
                state = self._run_turn(message)
            except TurnInterruptedError:
                self._screen.add_entry(_create_line_entry(_RED, "■ Interrupted"))
                state = "idle"
            self._transcript.end_turn()
            _report_state(state)

    def _read_key(self) -> str:
        """Return the next typed character, or a whole paste."""
        while not self._pending_keys:
            self._read_input()
        key = self._pending_keys.popleft()
        return sys.exit() if key in ("\x03", "\x04") else key

    def _read_input(self) -> None:
        for frame in self._framer.feed(os.read(0, 65536) or sys.exit()):
            if isinstance(frame, Paste):
                self._pending_keys.append(" ".join(frame.content.decode(errors="replace").split()))
            elif isinstance(frame, bytes) and not frame.startswith(b"\x1b"):
                self._pending_keys += frame.decode(errors="replace")

    def _show_spinner(self, seconds: float) -> None:
        for frame_index in range(round(seconds * 8)):
            self._screen.set_last_line(
                _create_text_entry(f"{_YELLOW}{'◐◓◑◒'[frame_index % 4]}", "Working…", _DIM)
            )
            if select.select([0], [], [], 1 / 8)[0]:
                self._read_input()
            if "\x03" in self._pending_keys:
                self._pending_keys.clear()
                raise TurnInterruptedError

    def _read_message(self) -> str:
        line = ""
        while True:
            self._screen.set_last_line(_create_input_entry(line))
            if (key := self._read_key()) in ("\r", "\n") and line.strip():
                self._screen.add_entry(_create_text_entry(f"{_BLUE}❯", line[:200]))
                return line.strip()
            line = line[:-1] if key == "\x7f" else line + key.strip("\r\n")

    def _run_turn(self, message: str) -> str:
        """Run the task of `message`, and return the state to report afterwards."""
        task, self._failed_task = self._failed_task, None
        if not (task and message.endswith(task.message)):
            tasks = (task for task in load_demo_tasks() if message.endswith(task.message))
            task = next(tasks, None) or _create_fallback_task(message)
        for index, step in enumerate(task.steps):
            self._show_spinner(task.step_seconds)
            if step.fail:
                self._failed_task = replace(task, steps=task.steps[index + 1 :])
                self._screen.add_entry(_create_text_entry(f"{_RED}✗", step.fail, _RED))
                self._transcript.add_error(step.fail)
                return f"error:msg={_encode_text(step.fail)}"
            if step.ask and not self._ask_permission(step):
                self._run_step(DemoStep(reply="Then I will stop here."))
                break
            self._run_step(step)
        return "done"

    def _run_step(self, step: DemoStep) -> None:
        screen, transcript = self._screen, self._transcript
        if step.reply:
            screen.add_entry(_create_text_entry("●", step.reply))
            transcript.add_reply(step.reply)
        elif step.read:
            line_count = Path(step.read).read_text().count("\n") if Path(step.read).exists() else 0
            screen.add_entry(_create_tool_entry("Read", step.read, format_count(line_count, "line")))
            transcript.add_tool_call("Read", {"file_path": step.read})
        elif step.write:
            _edit_file(step, screen)
            transcript.add_tool_call(*_build_tool_call(step))
        elif step.test:
            passed = self._run_command(_TEST_COMMAND, sys.executable, "-m", "unittest")
            screen.add_entry(_create_tool_entry("Run", _TEST_COMMAND, "passed" if passed else "failed"))
        elif step.commit:
            script = _build_tool_call(step)[1]["command"]
            is_committed = self._run_command(script, "sh", "-c", script)
            screen.add_entry(_create_tool_entry("Commit", step.commit if is_committed else "nothing"))

    def _run_command(self, label: str, *argv: str) -> bool:
        """Run `argv`, record it as the command `label`, and return whether it succeeded."""
        result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        self._transcript.add_tool_call(
            "Bash", {"command": label}, result.stdout + result.stderr, result.returncode
        )
        return result.returncode == 0

    def _ask_permission(self, step: DemoStep) -> bool:
        question, hook, is_allowed = step.ask, PermissionHook(*_build_tool_call(step)), None
        self._screen.set_last_line(
            lambda width: f"{_YELLOW}{_truncate_text(f'▲ {question}', width - 8)}{_RESET}  y / n "
        )
        _report_state(f"blocked:kind=permission:msg={_encode_text(question)}")
        while is_allowed is None:
            if self._pending_keys:
                is_allowed = {"y": True, "\r": True, "n": False}.get(self._read_key().lower())
            elif (is_allowed := hook.wait_for_decision()) is None:
                self._read_input()
        _report_state("working")
        self._screen.add_entry(_create_line_entry(_DIM, f"▲ {question} {'yes' if is_allowed else 'no'}"))
        return is_allowed


def _build_tool_call(step: DemoStep) -> tuple[str, dict[str, str]]:
    """Return the name and the input of the tool that runs `step`, which writes, tests or commits."""
    if step.write:
        path = os.path.abspath(step.write)
        return "Edit", {"file_path": path, "old_string": step.old, "new_string": step.new}
    commit_command = f"git add -A && git commit -m {shlex.quote(step.commit)}"
    return "Bash", {"command": _TEST_COMMAND if step.test else commit_command}


def _create_fallback_task(message: str) -> DemoTask:
    """Return a task for an unscripted `message`: resolve any conflicts, or else append it to a file."""
    steps = [
        DemoStep(write=str(path), old=conflict[0], new=conflict[2])
        for path in sorted(Path("shop").glob("*.py"))
        for conflict in _CONFLICT.finditer(path.read_text())
    ]
    if steps:
        steps.append(DemoStep(reply="I resolved the conflict as a script would: by taking one side."))
    else:
        note = DemoStep(write=f"notes/{os.environ.get('NONET_PANE', 'agent')}.md", new=f"- {message}\n")
        steps = [note, DemoStep(reply="I can only follow a script, so I made a note of that.")]
    return DemoTask("", message, 0.6, steps)


def _edit_file(step: DemoStep, screen: DemoScreen) -> None:
    path = Path(step.write)
    path.parent.mkdir(exist_ok=True)
    previous_text = path.read_text() if path.exists() else ""
    path.write_text(previous_text.replace(step.old, step.new, 1) if step.old else previous_text + step.new)
    screen.add_entry(_create_tool_entry("Edit" if previous_text else "Write", step.write))
    old, new = step.old.splitlines(), step.new.splitlines()
    for sign, colour, lines, other_lines in (("-", _RED, old, new), ("+", _GREEN, new, old)):
        for line in [line for line in lines if line.strip() and line not in other_lines][:_MAX_DIFF_LINES]:
            screen.add_entry(_create_line_entry(colour, f"  {sign} {line.strip()}"))


def _encode_text(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _truncate_text(text: str, width: int) -> str:
    return text if len(text) < width else text[: max(width - 2, 0)] + "…"


def _create_line_entry(colour: str, text: str) -> EntryRenderer:
    return lambda width: f"{colour}{_truncate_text(escape_control_characters(text), width)}{_RESET}"


def _create_input_entry(typed: str) -> EntryRenderer:
    return lambda width: f"{_BLUE}❯{_RESET} {escape_control_characters(typed)[3 - width :]}"


def _create_tool_entry(name: str, subject: str, result: str = "") -> EntryRenderer:
    def render_entry(width: int) -> str:
        visible_subject = _truncate_text(subject, width - len(name + result) - 4)
        return f"{_GREEN}●{_RESET} \x1b[1m{name}{_RESET} {visible_subject} {_DIM}{result}{_RESET}"

    return render_entry


def _create_text_entry(icon: str, text: str, colour: str = "") -> EntryRenderer:
    def render_entry(width: int) -> str:
        lines = textwrap.wrap(escape_control_characters(text), width - 3)
        return f"{icon}{_RESET} {colour}" + "\n  ".join(lines) + _RESET

    return render_entry


def _report_state(state: str) -> None:
    write_output(f"\x1b]7501;state={state}\a")


if __name__ == "__main__":
    tty.setraw(0, termios.TCSANOW)
    DemoAgent(sys.argv[1]).run()
