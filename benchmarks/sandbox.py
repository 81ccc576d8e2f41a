"""What `--sandbox` adds to `new`, until the pane's program has printed its first line."""

import statistics
import time

from benchmarks.isolation import isolate_home, measure_seconds
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

ROUNDS = 5
_SETTLE_SECONDS = 0.7  # for the first snapshot of the previous pane


def measure_start(nonet: NonetDriver, name: str, *options: str) -> float:
    def start_pane() -> None:
        nonet.run_command("new", name, *options, "--", "sh", "-c", "echo ready; exec cat")
        while "ready" not in nonet.read_screen(name):
            time.sleep(0.005)

    time.sleep(_SETTLE_SECONDS)
    return measure_seconds(start_pane)


def main() -> None:
    print("| files | objects | new, ms | new --sandbox, ms |\n|--:|---|--:|--:|")
    for file_count, is_packed in (300, True), (3000, True), (3000, False):
        with isolate_home() as home:
            files = {f"pkg{n // 20}/file{n}.py": f"VALUE = {n}\n" * 30 for n in range(file_count)}
            nonet = NonetDriver((source := Repository.create(home / "project", files)).path)
            if is_packed:
                source.run_git("gc", "--quiet")
            rounds = [
                (measure_start(nonet, f"open{n}"), measure_start(nonet, f"box{n}", "--sandbox"))
                for n in range(ROUNDS)
            ]
            plain, sandboxed = (statistics.median(times) * 1000 for times in zip(*rounds, strict=True))
            storage = "packed" if is_packed else "loose"
            print(f"| {file_count:,} | {storage} | {plain:.0f} | {sandboxed:.0f} |")


if __name__ == "__main__":
    main()
