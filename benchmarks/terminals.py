"""nonet, tmux and zellij as black boxes, through a 200x50 pty with nine panes. Linux only.

python -m benchmarks.terminals [nonet] [tmux] [zellij] [lanes]
"""

import contextlib
import ctypes
import itertools
import multiprocessing
import os
import random
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from benchmarks import multiplexers
from benchmarks.isolation import isolate_home, measure_seconds
from benchmarks.load import DUMP_BYTES, GLYPHS, MARKS
from benchmarks.multiplexers import LOAD, MULTIPLEXERS, MultiplexerSession
from tests.support.terminal import TerminalDriver

KEYS, CPU_SECONDS, REPEATS = 200, 10, 5
_SET_CHILD_SUBREAPER = 36
_READY = [f"ready{number}" for number in range(1, 10)]

type Turns = Iterator[None]
"""A measurement that pauses, with its panes idle, wherever another multiplexer may take a turn."""

# A figure, the peer that it is compared with, and the ratio that is the target.
TARGETS = [
    *(
        (f"echo {load}, median (ms)", peer, "≤", ratio)
        for load in ("idle", "busy")
        for peer, ratio in (("zellij", 1 / 8), ("tmux", 2.5))
    ),
    *((f"echo {load}, p95 (ms)", "zellij", "≤", 1 / 3) for load in ("busy", "flood")),
    ("20 MB dump (MB/s)", "zellij", "≥", 2),
    ("sent to the terminal, busy (kB/s)", "tmux", "≤", 1 / 2),
    ("CPU, busy (%)", "zellij", "≤", 1 / 2),
    ("attach, nine panes drawn (ms)", "zellij", "≤", 1 / 2),
    ("memory, busy (MB)", "zellij", "≤", 2.5),
]


class Trial:
    def __init__(self, home: Path, session: MultiplexerSession, panes: int) -> None:
        self.figures: dict[str, float] = {}
        self._home, self._session, self._others = home, session, range(2, panes + 1)
        self._keys, self._marks = itertools.cycle(range(len(GLYPHS))), itertools.cycle(MARKS)
        self._random = random.Random(1)
        self._terminal = self._attach_terminal(session.first_attach or session.attach)
        self._terminal.wait_until(lambda: all((home / str(number)).exists() for number in self._others))
        ready_time = time.monotonic() + 4
        self._terminal.wait_until(lambda: time.monotonic() > ready_time)

    def _attach_terminal(self, argv: list[str]) -> TerminalDriver:
        terminal = TerminalDriver(argv, self._home)
        terminal.wait_for_text(*_READY)
        return terminal

    def _send_command(self, command: str, *panes: int) -> None:
        for number in panes:
            (self._home / str(number)).write_text(command + "\n")

    def _read_output(self, seconds: float, until: str = "") -> int:
        """Read as a very fast terminal would, and count the bytes."""
        fd, deadline, total, tail = self._terminal.process.fd, time.monotonic() + seconds, 0, b""
        while (left := deadline - time.monotonic()) > 0 and select.select([fd], [], [], left)[0]:
            total += len(data := os.read(fd, 1 << 16))
            if until and until.encode() in tail + data:
                return total
            tail = data[-3:]
        assert not until, f"{until} never showed"
        return total

    def _echo_key(self) -> None:
        os.write(self._terminal.process.fd, bytes([97 + (key := next(self._keys))]))
        self._read_output(30, GLYPHS[key])

    def _wait_for_mark(self, pane: int, before: str = "") -> None:
        self._send_command(f"{before} {(mark := next(self._marks))}", pane)
        self._read_output(120, mark)

    def _collect_samples(self, action: Callable[[], None], count: int) -> list[float]:
        samples = []
        for _ in range(count):
            self._read_output(self._random.uniform(0.02, 0.05))
            samples.append(measure_seconds(action) * 1000)
        return samples

    @contextlib.contextmanager
    def _apply_load(self, load: str) -> Iterator[None]:
        panes = [5] if load == "flood" else self._others
        self._send_command(load, *panes)
        self._read_output(0.5)
        yield
        self._send_command("idle", *panes)
        self._wait_for_mark(5)
        self._read_output(0.2)

    def _measure_echo(self, load: str) -> Turns:
        samples = []
        for _ in range(REPEATS):
            yield
            with self._apply_load(load):
                samples += self._collect_samples(self._echo_key, KEYS // REPEATS)
        self.figures[f"echo {load}, median (ms)"] = statistics.median(samples)
        self.figures[f"echo {load}, p95 (ms)"] = statistics.quantiles(samples, n=20)[-1]

    def _list_processes(self) -> list[psutil.Process]:
        processes = []
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.cmdline()[2:3] != [LOAD] and process.cmdline():
                    processes.append(process)
        return processes

    def _measure_cpu(self, load: str) -> None:
        def read_scheduler_totals() -> list[int]:
            files = [f for p in processes for f in Path(f"/proc/{p.pid}/task").glob("*/schedstat")]
            return [
                sum(map(int, column)) for column in zip(*(f.read_text().split() for f in files), strict=True)
            ]

        self._read_output(4)
        processes = self._list_processes()
        before, sent, after = read_scheduler_totals(), self._read_output(CPU_SECONDS), read_scheduler_totals()
        self.figures[f"CPU, {load} (%)"] = max(after[0] - before[0], 0) / CPU_SECONDS / 1e7
        self.figures[f"wake-ups, {load} (/s)"] = max(after[2] - before[2], 0) / CPU_SECONDS
        self.figures[f"sent to the terminal, {load} (kB/s)"] = sent / CPU_SECONDS / 1000

    def _measure_memory(self, when: str) -> None:
        total = 0
        for process in self._list_processes():
            with contextlib.suppress(psutil.NoSuchProcess):  # a git that has ended meanwhile
                total += process.memory_full_info().pss
        self.figures[f"memory, {when} (MB)"] = total / 1e6

    def measure_typing(self) -> Turns:
        yield from self._measure_echo("idle")
        yield from self._measure_echo("busy")
        yield
        self._measure_cpu("at rest")
        yield
        with self._apply_load("busy"):
            self._measure_cpu("busy")
            self._measure_memory("busy")
        yield
        with self._apply_load("churn"):
            self._measure_cpu("churn")
            self._send_command("idle", 9)
            lags = self._collect_samples(partial(self._wait_for_mark, 9), KEYS // 2)
        self.figures["lag of another pane, worst (ms)"] = max(lags)

    def measure_flood(self) -> Turns:
        yield
        with self._apply_load("flood"):
            self._read_output(1.5)
            self._measure_memory("2 s into a flood")
            self._read_output(18)
            self._measure_memory("20 s into a flood")
        yield from self._measure_echo("flood")
        dumps = []
        for _ in range(REPEATS):
            yield
            dumps += self._collect_samples(partial(self._wait_for_mark, 1, "dump"), 1)
        self.figures["20 MB dump (MB/s)"] = DUMP_BYTES / 1e3 / statistics.median(dumps)

    def measure_attach(self) -> Turns:
        self._send_command("ready", *range(1, 10))
        drawn, typed = [], []
        for _ in range(REPEATS):
            yield
            self._terminal.close()
            time.sleep(0.5)
            start_time = time.perf_counter()
            self._terminal = self._attach_terminal(self._session.attach)
            drawn.append(time.perf_counter() - start_time)
            self._echo_key()
            typed.append(time.perf_counter() - start_time)
            self._read_output(1.5)
        self.figures["attach, nine panes drawn (ms)"] = statistics.median(drawn) * 1000
        self.figures["attach, first key echoed (ms)"] = statistics.median(typed) * 1000

    def close(self) -> None:
        self._terminal.close()


def measure_multiplexer(name: str, coordinator: Connection) -> None:
    """Measure `name` in this process. `lanes` is nonet with 36 panes in four lanes, all but one busy."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)  # so that a daemonized server stays a descendant
    coordinator.recv()
    with isolate_home() as home:
        panes = 36 if name == "lanes" else 9
        session = multiplexers.start_nonet(home, panes) if name == "lanes" else MULTIPLEXERS[name](home)
        try:
            with contextlib.closing(Trial(home, session, panes)) as trial:
                more = () if name == "lanes" else (trial.measure_flood(), trial.measure_attach())
                for _ in itertools.chain(trial.measure_typing(), *more):
                    coordinator.send(None)
                    coordinator.recv()
        finally:
            subprocess.run(session.stop, capture_output=True)
            psutil.wait_procs(psutil.Process().children(recursive=True), timeout=5)
    coordinator.send(trial.figures)


def measure_in_turns(names: list[str]) -> dict[str, dict[str, float]]:
    """Measure each multiplexer for a few seconds in turn, so that drift affects all alike."""
    connections, results = {}, {}
    for name in names:
        connections[name], child_end = multiprocessing.Pipe()
        with child_end:
            multiprocessing.Process(target=measure_multiplexer, args=(name, child_end)).start()
    while running := [name for name in names if name not in results]:
        for name in running:
            connections[name].send(None)
            if figures := connections[name].recv():
                results[name] = figures
    return {name: results[name] for name in names}


def print_report(results: dict[str, dict[str, float]]) -> None:
    print(f"| | {' | '.join(results)} |\n|---|{'--:|' * len(results)}")
    for figure in next(iter(results.values())):
        cells = [f"{column[figure]:.3g}" if figure in column else "" for column in results.values()]
        print(f"| {figure} | {' | '.join(f'{float(cell):g}' if cell else '' for cell in cells)} |")
    print("\n| nonet's | over | ratio | target | |\n|---|---|--:|--:|---|")
    for figure, peer, sign, target in TARGETS:
        if {"nonet", peer} <= results.keys():
            ratio = results["nonet"][figure] / results[peer][figure]
            met = ratio <= target if sign == "≤" else ratio >= target
            name = figure.partition(" (")[0]
            print(f"| {name} | {peer} | {ratio:.2g} | {sign} {target:.3g} | {'met' if met else 'missed'} |")


def main(names: list[str]) -> None:
    multiplexers.install_peers()
    print_report(measure_in_turns(names or [*MULTIPLEXERS, "lanes"]))


if __name__ == "__main__":
    main(sys.argv[1:])
