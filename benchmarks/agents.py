"""How soon a change of state shows, and what following eight busy panes costs the server."""

import statistics
import sys
import time
from pathlib import Path

import psutil

from benchmarks.isolation import isolate_home, measure_seconds
from nonet.agents.detection.rules import detect_state
from nonet.config.profiles import load_profiles
from nonet.model.agent import AgentState
from nonet.protocol.messages import WaitForState
from nonet.protocol.panes import CreatePanes, RemovePanes
from nonet.util import paths
from tests.agents.recordings import load_recordings
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

# Redraws at 20 Hz. Given a file, it also asks a question now and then, and writes there when it did.
PROGRAM = r"""
import os, random, sys, time
last = ""
def show(state):
    global last
    report = f"\033]7501;state={state}\a" if sys.argv[1] == "report" and state != last else ""
    last = state
    os.write(1, (report + "\033[H" + f"{time.time()}\033[K\r\n" * 6 + f"is {state}").encode())
while True:
    for _ in range(random.randrange(5, 12)):
        show("working"); time.sleep(0.05)
    if sys.argv[2:]:
        with open(sys.argv[2], "w") as file:
            file.write(str(time.time()))
        show("blocked"); time.sleep(0.4)
"""
RULES = 'rules = [{ state = "blocked", screen = "is blocked" }, { state = "working", screen = "is working" }]'


def start_panes(nonet: NonetDriver, kind: str, count: int, *args: str) -> None:
    settings = "plain = true" if kind == "plain" else RULES
    command = [sys.executable, "-I", str(Path.home() / "program.py"), kind, *args]
    paths.create_private_directory(paths.get_config_directory())
    paths.get_config_path().write_text(f"[agents.busy]\ncommand = {command}\n{settings}\n")
    nonet.send_request(CreatePanes(agents=f"busy:{count}", here=True))
    nonet.send_request(WaitForState("--all", [AgentState.WORKING]))


def measure_delays(nonet: NonetDriver, kind: str) -> list[float]:
    timestamp_path, delays = Path.home() / "asked", []
    start_panes(nonet, kind, 1, str(timestamp_path))
    with nonet.connect() as server:
        for _ in range(30):
            server.send_request(WaitForState("--all", [AgentState.WORKING]))
            server.send_request(WaitForState("--all", [AgentState.BLOCKED]))
            delays.append((time.time() - float(timestamp_path.read_text())) * 1000)
    nonet.send_request(RemovePanes("--all"))
    return delays


def measure_server_load(nonet: NonetDriver, kind: str) -> float:
    start_panes(nonet, kind, 8)
    server = psutil.Process(nonet.welcome.server_pid)
    time.sleep(2)
    percent: float = server.cpu_percent(10)
    nonet.send_request(RemovePanes("--all"))
    return percent


def main() -> None:
    profiles = load_profiles({})
    times = [
        min(measure_seconds(lambda: detect_state(observation, profiles[agent])) for _ in range(5)) * 1e6  # noqa: B023
        for agent, _, _, observation in load_recordings()
    ]
    print(f"the slowest detection on a recorded screen: {max(times):.0f} µs")
    with isolate_home() as home:
        (home / "program.py").write_text(PROGRAM)
        nonet = NonetDriver(Repository.create(home / "shop", {"README.md": ""}).path)
        for kind in ("report", "screen"):
            delays = measure_delays(nonet, kind)
            print(f"delay, by {kind}: median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms")
        for kind in ("plain", "report", "screen"):
            print(
                f"server with eight busy panes, by {kind}: {measure_server_load(nonet, kind):.1f}% of a core"
            )


if __name__ == "__main__":
    main()
