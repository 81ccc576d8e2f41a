"""Real programs render the same in a pane as in tmux."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.nonet import COMMAND
from tests.support.terminal import TerminalDriver

COLUMNS, ROWS = 80, 21  # a zoomed pane on an 80x24 terminal
INK_DIRECTORY = Path(__file__).parents[2] / ".venv/ink"

TEXTUAL_APP = """
from textual.app import App
from textual.widgets import DataTable, Footer
class Table(App):
    def compose(self):
        yield DataTable(zebra_stripes=True); yield Footer()
    def on_mount(self):
        table = self.query_one(DataTable); table.add_columns("n", "name")
        table.add_rows((n, f"日本 row {n}") for n in range(60))
Table().run()
"""
INK_APP = """
import React from "react"; import {render, Box, Text, Static, useInput} from "ink";
const h = React.createElement;
render(h(() => {
  const [done, set] = React.useState([]); useInput(key => set(old => [...old, ...key]));
  return h(React.Fragment, null,
    h(Static, {items: done}, (key, n) => h(Text, {key: n, color: "green"}, `step ${n} ${key}`)),
    h(Box, {borderStyle: "round", borderColor: "#ff8800"}, h(Text, {}, `日本 ${done.length} done`)));
}));
"""
NODE_PATH = shutil.which("node")

# The command, the text that shows it has started, the keys to send, and the text expected after them.
PROGRAMS = {
    "vim": (
        ["vim", "--clean", "-n", "-c", "set bg=dark", "text.py"],
        "Top",
        "\x06\x06ddVjj:set number\r/100\r",
        "100 ",
    ),
    "less": (["less", "text.py"], "text.py", " /77\r", "return 77"),
    "top": (["top", "-d", "999", "-p", "1"], "COMMAND", "h", "to continue"),
    "python": (
        [sys.executable, "-q"],
        ">>>",
        "for n in range(30): print('日本', 'wraps ' * n)\r\r1 / 0\r",
        "ZeroDivision",
    ),
    "textual": ([sys.executable, "-c", TEXTUAL_APP], "row 1", "\x1b[B" * 40, "row 40"),
    "ink": (
        ["sh", "-c", f'cd "{INK_DIRECTORY}" && exec "{NODE_PATH}" --input-type=module -e "$0"', INK_APP],
        "0 done",
        "x" * 30,
        "30 done",
    ),
}

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")


@pytest.fixture
def start_in_tmux(nonet, tmp_path):
    """Return a function that runs a command in a private tmux server without a status line."""
    config_path = tmp_path / "tmux.conf"
    config_path.write_text(
        "set -g status off\nset -as terminal-features ',*:RGB'\nset -g default-terminal xterm-256color\n"
    )

    def start_command(command, size):
        nonet.terminals.append(
            terminal := TerminalDriver(
                ["tmux", "-S", "../tmux", "-f", str(config_path), "new", *command], nonet.directory, size
            )
        )
        return terminal

    yield start_command
    subprocess.run(["tmux", "-S", "../tmux", "kill-server"], cwd=nonet.directory, capture_output=True)


def get_visible_attributes(cells):
    """Return the text and style of `cells`, without the foreground colour of spaces, which is invisible."""
    return [
        [(cell.text, cell.style if cell.text.strip() else get_space_style(cell.style)) for cell in line]
        for line in cells
    ]


def get_space_style(style):
    return style if ";7" in style else style[style.find(";4") :] if ";4" in style else ""


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_renders_same_as_in_tmux(source, nonet, start_in_tmux, name):
    command, start_text, keys, end_text = PROGRAMS[name]
    if not shutil.which(command[0]) or (name == "ink" and not INK_DIRECTORY.exists()):
        pytest.skip(f"{name} is not installed")
    source.commit_files(
        "Text", {"text.py": "".join(f"def f{n}():  # 日本\n    return {n}\n" for n in range(120))}
    )
    nonet.create_pane("a", "sh", "-c", 'read go; printf "\\033[H\\033[2J"; exec "$@"', "sh", *command)
    app, tmux_terminal = (
        nonet.open_app(size=(COLUMNS, ROWS + 3)),
        start_in_tmux(["env", *command], (COLUMNS, ROWS)),
    )
    app.press_after_prefix("z")
    app.wait_for_text("zoomed")
    app.send_keys("\r")

    for terminal in (app, tmux_terminal):
        terminal.wait_for_text(start_text)
        terminal.send_keys(keys)
        terminal.wait_for_text(end_text)

    differences = []

    def are_screens_equal():
        tmux_terminal.exchange_bytes(0)
        pairs = zip(
            get_visible_attributes(app.cells[2 : 2 + ROWS]),
            get_visible_attributes(tmux_terminal.cells),
            strict=True,
        )
        cells = ((y, a, b) for y, pair in enumerate(pairs) for a, b in zip(*pair, strict=True))
        differences[:] = [(y, a, b) for y, a, b in cells if a != b]
        return not differences

    with contextlib.suppress(AssertionError):  # The assertion below shows the differences.
        app.wait_until(are_screens_equal)
    assert differences == [], tmux_terminal.text


def test_nonet_works_inside_tmux(nonet, start_in_tmux, create_recording_pane):
    pane = create_recording_pane()
    terminal = start_in_tmux([COMMAND], (120, 35))
    terminal.wait_for_text("1 pane", "? help")
    terminal.send_keys("é\x1b[A\x1b\r")
    pane.wait_for_input(terminal, "é\x1b[A\x1b\r")
    terminal.press_after_prefix("?")
    terminal.wait_for_text("Twice")
