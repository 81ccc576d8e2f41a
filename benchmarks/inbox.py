"""How soon the inbox opens with 90 panes, and how soon an answer reaches the agent, beside eight busy panes.

python -m benchmarks.inbox
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

from benchmarks.focus import read_output
from benchmarks.isolation import isolate_home
from nonet.app.screens.inbox.state import MIN_DISPLAY_SECONDS
from nonet.protocol.panes import CreatePanes
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository
from tests.support.requests import AskingAgents, create_command_calls
from tests.support.terminal import PREFIX, TerminalDriver
from tests.support.waiting import wait_until

PANE_COUNT, BUSY_PANE_COUNT, SAMPLE_COUNT = 90, 8, 40
_TIMEOUT_SECONDS = 10


def start_panes(home: Path, nonet: NonetDriver, asking: AskingAgents) -> None:
    """Start the busy panes in the first lane, and a pane with an open request in every other slot."""
    load_script = Path(__file__).with_name("load.py")
    for number in range(1, BUSY_PANE_COUNT + 1):
        command = [sys.executable, "-I", str(load_script), str(home), str(number)]
        nonet.send_request(CreatePanes(f"busy{number}", command=command, here=True))
        wait_until((home / str(number)).exists)
    for number in range(PANE_COUNT - BUSY_PANE_COUNT):
        prompt = json.dumps([create_command_calls(f"make test TARGET={number}\necho end-of-request")])
        nonet.send_request(CreatePanes(f"ask{number}", ("hooked", "keyed")[number % 2], prompt, here=True))
        asking.wait_for_request(f"ask{number}")


def read_cpu_milliseconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def measure_opening(terminal: TerminalDriver) -> dict[str, float]:
    """Return the milliseconds from `i` until the list, the first request and the footer are painted."""
    os.write(terminal.process.fd, PREFIX.encode())
    read_output(terminal, 0.3, {})
    start_cpu, start_time = read_cpu_milliseconds(terminal.process.pid), time.perf_counter()
    os.write(terminal.process.fd, b"i")
    markers = {"title": "Inbox", "request": "end-of-request", "footer": " allow "}
    end_time = max(read_output(terminal, _TIMEOUT_SECONDS, markers).values())
    return {
        "the inbox opens": (end_time - start_time) * 1000,
        "the app's CPU time in that": read_cpu_milliseconds(terminal.process.pid) - start_cpu,
    }


def measure_answer(terminal: TerminalDriver, asking: AskingAgents) -> dict[str, float]:
    """Return the milliseconds from `y` until the agent has the answer, labelled with its route."""
    read_output(terminal, MIN_DISPLAY_SECONDS + 0.3, {})
    count, start_time = len(asking.read_decisions()), time.time()
    os.write(terminal.process.fd, b"y")
    read_output(terminal, 0.3, {})
    asking.wait_for_decisions(count + 1)
    decision = asking.read_decisions()[-1]
    return {f"an answer reaches the agent, by {decision['by']}": (decision["time"] - start_time) * 1000}


def main() -> None:
    with isolate_home() as home:
        nonet = NonetDriver(Repository.create(home / "shop", {"README.md": ""}).path)
        start_panes(home, nonet, asking := AskingAgents(nonet, home))
        terminal = nonet.open_app("attach", "busy1", size=(150, 40))
        samples: dict[str, list[float]] = {}
        try:
            for number in range(1, BUSY_PANE_COUNT + 1):
                (home / str(number)).write_text("busy\n")
            read_output(terminal, 5, {})
            for _ in range(SAMPLE_COUNT):
                for label, value in (measure_opening(terminal) | measure_answer(terminal, asking)).items():
                    samples.setdefault(label, []).append(value)
                os.write(terminal.process.fd, b"q")
                read_output(terminal, 0.3, {})
        finally:
            terminal.close()
    print("| | median (ms) | p95 (ms) |\n|---|--:|--:|")
    for label, values in samples.items():
        print(f"| {label} | {statistics.median(values):.1f} | {statistics.quantiles(values, n=20)[-1]:.1f} |")


if __name__ == "__main__":
    main()
