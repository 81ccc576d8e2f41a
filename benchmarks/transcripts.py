"""Opening a 100 MB transcript, reading an appended turn, and searching 100 panes with 5 MB each."""

import random
import shutil
import statistics
import time
from pathlib import Path

import psutil

from benchmarks.isolation import isolate_home, measure_seconds
from nonet.protocol.panes import RemovePanes
from nonet.protocol.transcripts import ListUsage, ReadLastReply, SearchTranscripts
from nonet.util.paths import StateFile
from tests.support.agents import ScriptedAgents
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository
from tests.support.transcripts import ClaudeTranscript, start_recording_agent

WORDS = "the cart total now rounds once because each line item was rounded before tax — test passes".split()


def generate_text(word_count: int) -> str:
    return " ".join(random.choices(WORDS, k=word_count))


def append_turn(transcript: ClaudeTranscript) -> None:
    """Append 24 records of about 50 kB, a tenth of which is the prompt and the reply."""
    transcript.add_prompt(generate_text(100))
    for number in range(8):
        transcript.add_command(f"cat src/module_{number}.py", generate_text(800))
    for number in range(3):
        transcript.add_edit(f"src/module_{number}.py", generate_text(60), generate_text(80))
    transcript.add_reply("\n\n".join(f"- **Step:** {generate_text(80)}" for _ in range(10)) + "\n\nThe end.")


def generate_transcript(path: Path, size_bytes: int) -> None:
    transcript = ClaudeTranscript(path)
    while not path.exists() or path.stat().st_size < size_bytes:
        append_turn(transcript)


def read_cpu_seconds(nonet: NonetDriver) -> float:
    server = psutil.Process(nonet.welcome.server_pid)
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children()))


def measure_large_transcript(nonet: NonetDriver, agents: ScriptedAgents) -> None:
    transcript = start_recording_agent(agents, "large")
    generate_transcript(sample_path := Path.home() / "large.jsonl", 100_000_000)
    terminal = nonet.open_app(size=(150, 40))
    sample_path.rename(transcript.path)

    def open_transcript() -> None:
        terminal.press_after_prefix("L")
        terminal.wait_for_text("The end.")

    cpu_seconds = read_cpu_seconds(nonet)
    print(f"100 MB, first screen with no index: {measure_seconds(open_transcript) * 1000:.0f} ms")
    seconds = measure_seconds(lambda: nonet.send_request(ListUsage()))
    cpu_seconds = read_cpu_seconds(nonet) - cpu_seconds
    print(f"  indexed and priced {seconds:.1f} s later, with {cpu_seconds:.1f} s of CPU")
    index_path = nonet.load_record("large").clone.state_directory / StateFile.TRANSCRIPT
    print(f"  its index: {index_path.stat().st_size / 1e6:.0f} MB")
    terminal.send_keys("q")
    terminal.wait_for_text("? help")
    print(f"100 MB, first screen with an index: {measure_seconds(open_transcript) * 1000:.0f} ms")
    terminal.close()
    times = []
    for _ in range(20):
        append_turn(transcript)
        times.append(measure_seconds(lambda: nonet.send_request(ReadLastReply("large"))))
    print(f"reading a turn that is appended to it: median {statistics.median(times) * 1000:.1f} ms")
    time.sleep(8)
    cpu_seconds = read_cpu_seconds(nonet)
    time.sleep(5)
    print(f"CPU in 5 s at rest: {(read_cpu_seconds(nonet) - cpu_seconds) * 1000:.0f} ms")


def measure_search(nonet: NonetDriver, agents: ScriptedAgents) -> None:
    generate_transcript(sample_path := Path.home() / "small.jsonl", 5_000_000)
    for number in range(100):
        transcript = start_recording_agent(agents, f"pane{number}", here=True)
        shutil.copy(sample_path, transcript.path)
        nonet.send_request(ReadLastReply(f"pane{number}"))
        if number % 2:  # Half of the panes are in the trash.
            nonet.send_request(RemovePanes(f"pane{number}"))
    nonet.send_request(ListUsage())
    time.sleep(8)
    for label, text in (("no match", "rounding error"), ("a match in every turn", "the cart")):
        cpu_seconds = read_cpu_seconds(nonet)
        times = [measure_seconds(lambda: nonet.send_request(SearchTranscripts(text))) for _ in range(10)]  # noqa: B023
        cpu_ms = (read_cpu_seconds(nonet) - cpu_seconds) * 100
        median_ms = statistics.median(times) * 1000
        print(f"search of 100 panes, {label}: median {median_ms:.0f} ms, {cpu_ms:.0f} ms of CPU")


def main() -> None:
    random.seed(1)
    for measure in (measure_large_transcript, measure_search):
        with isolate_home() as home:
            nonet = NonetDriver(Repository.create(home / "shop", {"README.md": ""}).path)
            measure(nonet, ScriptedAgents(nonet, home))


if __name__ == "__main__":
    main()
