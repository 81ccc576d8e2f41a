"""How soon a failure shows after the end of its turn, for each way in which an agent reveals it."""

import statistics
import sys
import time
from pathlib import Path

from benchmarks.isolation import isolate_home
from nonet.model.agent import AgentState
from nonet.protocol.messages import SendMessage, WaitForState
from nonet.protocol.panes import CreatePanes, RemovePanes
from nonet.util import paths
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

TURN_COUNT = 20

# Fails each turn, and writes the time of that to ~/failed. It reveals the error only in the given way.
PROGRAM = r"""
import os, random, sys, time
from nonet.demo.transcript import DemoTranscript
source, transcript = sys.argv[1], DemoTranscript(sys.argv[2])
def show(state, text=""):
    report = f"\033]7501;state={state}\a" if source == "report" else ""
    os.write(1, f"{report}\033[H\033[J{text}is {state}\r\n> ".encode())
show("idle")
while prompt := input():
    show("working")
    transcript.add_prompt(prompt)
    time.sleep(random.uniform(0.3, 0.5))
    if source == "transcript":
        transcript.add_error("529 Overloaded")
    with open(os.path.expanduser("~/failed"), "w") as file:
        file.write(str(time.time()))
    show("error" if source == "report" else "idle", "Error: 529\r\n" * (source == "screen"))
"""
RULES = """rules = [
    { state = "working", screen = "is working" },
    { state = "failed", screen = "Error: (.*)" },
    { state = "idle", screen = "is idle" },
]"""


def measure_delays(nonet: NonetDriver, source: str) -> list[float]:
    command = [sys.executable, str(Path.home() / "program.py"), source]
    transcript_setting = 'transcript = "claude"' if source == "transcript" else ""
    paths.get_config_path().write_text(
        f'[agents.failing]\ncommand = {command}\nnew = ["{{id}}"]\n{transcript_setting}\n{RULES}\n'
    )
    nonet.send_request(CreatePanes(source, "failing"))
    delays = []
    with nonet.connect() as server:
        for _ in range(TURN_COUNT):
            server.send_request(SendMessage(source, "again", now=True, wait=True))
            server.send_request(WaitForState(source, [AgentState.FAILED], timeout=30))
            delays.append((time.time() - float((Path.home() / "failed").read_text())) * 1000)
    nonet.send_request(RemovePanes(source))
    return delays


def main() -> None:
    with isolate_home() as home:
        (home / "program.py").write_text(PROGRAM)
        paths.create_private_directory(paths.get_config_directory())
        nonet = NonetDriver(Repository.create(home / "shop", {"README.md": ""}).path)
        for source in ("report", "screen", "transcript"):
            delays = measure_delays(nonet, source)
            print(
                f"failure, by {source}: median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms"
            )


if __name__ == "__main__":
    main()
