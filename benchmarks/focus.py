"""The time from a key that moves the focus until it is painted, in a 150x40 pty beside eight busy panes.

python -m benchmarks.focus
"""

import os
import random
import select
import statistics
import subprocess
import time

from benchmarks import multiplexers
from benchmarks.isolation import isolate_home
from tests.support.terminal import TerminalDriver

SAMPLE_COUNT = 100
_TIMEOUT_SECONDS = 10


def read_output(terminal: TerminalDriver, seconds: float, markers: dict[str, str]) -> dict[str, float]:
    """Read for `seconds`, or until all `markers` have arrived. Return when each did, by label."""
    descriptor, deadline, output, times = terminal.process.fd, time.perf_counter() + seconds, b"", {}
    while (remaining := deadline - time.perf_counter()) > 0 and select.select(
        [descriptor], [], [], remaining
    )[0]:
        output += os.read(descriptor, 1 << 16)
        for label, marker in markers.items():
            if marker.encode() in output:
                times.setdefault(label, time.perf_counter())
        if markers and len(times) == len(markers):
            break
    assert times.keys() == markers.keys(), output
    return times


def measure_focus_changes(terminal: TerminalDriver, markers: dict[str, str]) -> None:
    """Move the focus from a busy pane to the first, and print the delay of each of `markers`."""
    samples: dict[str, list[float]] = {label: [] for label in markers}
    generator = random.Random(1)
    for _ in range(SAMPLE_COUNT):
        os.write(terminal.process.fd, b"\x1b%d" % generator.randint(2, 9))
        read_output(terminal, generator.uniform(0.15, 0.2), {})
        start_time = time.perf_counter()
        os.write(terminal.process.fd, b"\x1b1")
        for label, end_time in read_output(terminal, _TIMEOUT_SECONDS, markers).items():
            samples[label].append((end_time - start_time) * 1000)
        read_output(terminal, 0.05, {})
    for label, values in samples.items():
        print(f"| {label} | {statistics.median(values):.1f} | {statistics.quantiles(values, n=20)[-1]:.1f} |")


def main() -> None:
    with isolate_home() as home:
        session = multiplexers.start_nonet(home, 9)
        terminal = TerminalDriver(session.attach, home, size=(150, 40))
        try:
            terminal.wait_for_text("? help", *(f"ready{number}" for number in range(1, 10)))
            for number in range(2, 10):
                (home / str(number)).write_text("busy\n")
            read_output(terminal, 4, {})
            print("| a focus change, until | median (ms) | p95 (ms) |\n|---|--:|--:|")
            measure_focus_changes(
                terminal, {"grid: title, border and cursor": "m 1 ", "grid: the panel": "▌"}
            )
            terminal.press_after_prefix(" ")
            read_output(terminal, 2, {})
            measure_focus_changes(terminal, {"large: the pane's screen": "ready1"})
        finally:
            terminal.close()
            subprocess.run(session.stop, capture_output=True)


if __name__ == "__main__":
    main()
