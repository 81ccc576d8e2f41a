"""The program in each pane. It echoes keys, and reads commands from a named pipe.

python load.py DIRECTORY NUMBER
"""

import os
import select
import sys
import time
import tty

GLYPHS = "αβγδεζηθικλμνξπρστυφχψω"
MARKS = "бгджзийлпфцчшщыэюя"
DUMP_BYTES = 20_000_000
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
WORDS = "reading the cart module and running its tests before the tax rate is changed".split()


def write_output(text: str | bytes) -> None:
    data = memoryview(text.encode() if isinstance(text, str) else text)
    while data:
        data = data[os.write(1, data) :]


def get_words(start: int, count: int) -> str:
    return " ".join(WORDS[(start + index) % len(WORDS)] for index in range(count))


def build_frame(tick: int, mode: str) -> str:
    """Return one frame of six rows, for 20 Hz. Every fourth also adds a line.

    When `busy`, they are an agent's: a spinner, a counter and a prompt box. In a `churn`, every word changes.
    """
    line = f"\x1b[32m●\x1b[m step {tick // 4} {get_words(tick, 4)}\x1b[K\r\n" if tick % 4 == 0 else ""
    if mode == "churn":
        rows = [f"\x1b[3{row + 1}m{get_words(tick + row, 4)}\x1b[m {tick * 7 + row}" for row in range(6)]
    else:
        rows = [
            f"\x1b[38;2;215;119;87m{SPINNER[tick % 10]} {get_words(tick // 40, 3)}…\x1b[m ({tick // 20}s)",
            f"  \x1b[2m{tick * 7} tokens · esc to interrupt\x1b[m",
            f"\x1b[90m╭{'─' * 38}╮\x1b[m",
            f"\x1b[90m│\x1b[m > {' ' * 35}\x1b[90m│\x1b[m",
            f"\x1b[90m╰{'─' * 38}╯\x1b[m",
            "  \x1b[2m? for shortcuts\x1b[m",
        ]
    return line + "\r\n".join(f"{row}\x1b[K" for row in rows) + "\x1b[5A\r"


def main(directory: str, number: int) -> None:
    os.mkfifo(path := f"{directory}/{number}")
    commands = os.open(path, os.O_RDWR)
    tty.setraw(0)
    block = "".join(f"{line:06} {get_words(line, 7)}\r\n" for line in range(1000)).encode()
    write_output(f"ready{number}\r\n")
    mode, tick, due = "idle", number * 3, 0.0
    while True:
        wait = {"idle": None, "flood": 0}.get(mode, max(due - time.monotonic(), 0))
        readable = select.select([0, commands], [], [], wait)[0]
        if 0 in readable:
            if not (keys := os.read(0, 1024)):
                return
            write_output("".join(f"\r{GLYPHS[key - 97]}" for key in keys if 0 <= key - 97 < len(GLYPHS)))
        for command in os.read(commands, 1024).decode().split() if commands in readable else ():
            if command == "dump":
                for _ in range(DUMP_BYTES // len(block) + 1):
                    write_output(block)
            elif command == "ready":
                write_output(f"\x1b[2J\x1b[Hready{number}\r\n")
            elif command in MARKS:
                write_output(f"\x1b7\x1b[99;39H{command}\x1b8")
            else:
                mode, due = command, time.monotonic() + number / 9 * 0.05
        if mode == "flood":
            write_output(block)
        elif mode != "idle" and time.monotonic() >= due:
            write_output(build_frame(tick := tick + 1, mode))
            due += 0.05


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
