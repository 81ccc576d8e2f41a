"""Random use of the app: keys, the mouse, resizes, attaches, edits, merges and kills of the server."""

import contextlib
import random
import re
import sys

import psutil

from nonet.protocol.panes import CreatePanes
from tests.support.repository import Repository

# Numbers its lines, so that a gap shows. It reads its input and ignores it.
COUNTER = """
import itertools, os, select, tty
tty.setraw(0)
for n in itertools.count():
    os.write(1, b"\\x1b[3%dm%d\\r\\n" % (n % 8, n))
    if select.select([0], [], [], 0.05)[0]: os.read(0, 65536)
"""
# All but those that end a program or the app, add a pane, or lead to the palette, which can do any of that.
AFTER_PREFIX = "123456789hjklawzp[mMqvcQCyuTt,.\t s?"
TYPED = [
    *"abjkJKcvVxXsSmwWt/][nNq ",
    "\r",
    "\t",
    "\x1b[A",
    "\x1b[B",
    "\x1b[6~",
    "\x7f",
    "日",
    "[b]",
    "\x1b[200~a\nb\x1b[201~",
]
ESCAPE = "\x1b[27u"
ROLES = ("keeper", "worker", "server", "app")


class Soak:
    def __init__(self, nonet, panes, seed, restarts=True):
        self._nonet, self._random = nonet, random.Random(seed)
        nonet.send_request(
            CreatePanes("p", repos=[nonet.directory] * panes, command=[sys.executable, "-ISc", COUNTER])
        )
        self._panes = list(nonet.list_panes().values())
        self.app = self._open_app()
        steps = {
            self._type_keys: 40,
            self._press_action_key: 20,
            self._press_escape: 12,
            self._use_mouse: 10,
            self._edit_file: 8,
            self._resize_terminal: 5,
            self._merge_pane: 2,
            self._reattach_app: int(restarts),
            self._kill_server: int(restarts),
        }
        self._steps, self._weights = list(steps), list(steps.values())
        self.rare_steps = [self._merge_pane, self._reattach_app, self._kill_server]

    def _open_app(self):
        return self._nonet.open_app(env={"EDITOR": "true", "SHELL": "cat"})

    def run_step(self, step=None):
        (step or self._random.choices(self._steps, self._weights)[0])()
        assert self.app.exchange_bytes(0.03), self.app.text
        self.app.output.clear()

    def _type_keys(self):
        self.app.send_keys(*self._random.choices(TYPED, k=3))

    def _press_action_key(self):
        self.app.press_after_prefix(self._random.choice(AFTER_PREFIX))

    def _press_escape(self):
        self.app.send_keys(ESCAPE * 2)

    def _use_mouse(self):
        size, randint = self.app.emulator.size, self._random.randint
        x, y = randint(1, size.columns), randint(2, size.rows - 1)
        drag = f"\x1b[<0;{x};{y}M\x1b[<32;{randint(1, size.columns)};{randint(1, size.rows)}M\x1b[<0;{x};{y}m"
        self.app.send_keys(self._random.choice([drag, f"\x1b[<64;{x};{y}M", f"\x1b[<65;{x};{y}M"]))

    def _resize_terminal(self):
        self.app.resize(*self._random.choice([(200, 50), (80, 24), (120, 35), (400, 100), (24, 6)]))

    def _edit_file(self):
        lines = "".join(f"line_{n} = {self._random.randrange(3)}\n" for n in range(30))
        Repository(self._random.choice(self._panes).path).write_file(
            f"file{self._random.randrange(20)}.py", lines
        )

    def _merge_pane(self):
        pane = self._random.choice(self._panes).address
        diff = self._nonet.run_unchecked("diff", pane, "--json").stdout
        snapshot = diff.partition('"snapshot": "')[2].partition('"')[0]
        result = self._nonet.run_unchecked("merge", pane, "--snapshot", snapshot)
        assert "Traceback" not in result.stderr and "Internal error" not in result.stderr, result.stderr

    def _reattach_app(self):
        self._nonet.terminals.remove(self.app)
        self.app.close()  # First, because a history that it left open would show in the next app too.
        self.app = self._open_app()

    def _kill_server(self):
        self._nonet.kill_server()

    def check_invariants(self):
        """Assert that every program is still the one that was started, and that none has lost a line."""
        current_panes = {pane.id: pane for pane in self._nonet.list_panes().values()}
        for pane in self._panes:
            assert current_panes[pane.id].pid == pane.pid
            numbers = [int(line) for line in self._nonet.read_screen(pane.address, history=True).split()]
            assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        self.app.resize(200, 50)
        self.app.wait_until(lambda: self.app.send_keys(ESCAPE) or "? help" in self.app.text)

    def measure_resources(self):
        keeper = psutil.Process(self._nonet.welcome.keeper_pid)
        processes = [keeper, psutil.Process(self.app.process.pid), *keeper.children(recursive=True)]
        resident_bytes, descriptor_count = dict.fromkeys(ROLES, 0), 0
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                if "nonet" in (command := " ".join(process.cmdline()[1:4])):
                    role = next((role for role in ROLES if re.search(rf"\b{role}", command)), "app")
                    resident_bytes[role] += process.memory_info().rss
                    descriptor_count += process.num_fds()
        return len(processes), descriptor_count, resident_bytes
