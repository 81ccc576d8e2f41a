"""How soon the review and the side panel show a diff, in the real app at 200x50 beside eight busy panes.

python -m benchmarks.review                         generated diffs, in 3,000 and 50,000 files
python -m benchmarks.review REPOSITORY OLD..NEW ...   the history of a real project
"""

import os
import statistics
import sys
import time
from pathlib import Path

import psutil

from benchmarks.isolation import isolate_home
from benchmarks.merges import make_source
from nonet.util.text import format_count
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

ROUNDS = 5
BUSY = """
import itertools, time
for tick in itertools.count():
    rows = "".join(f"\\x1b[K\\x1b[3{row}mthinking {tick} about step {row}\\x1b[m\\n" for row in range(1, 7))
    print("a line of output\\n" * (tick % 4 == 0) + rows + "\\x1b[6A", end="", flush=True)
    time.sleep(0.05)
"""


def generate_code(lines: int, word: str) -> str:
    return "".join(
        f'def {word}_{n}(cart):\n    return cart.get("item {n}", 0) * {n}\n' for n in range(lines // 2)
    )


def measure_until(terminal, condition) -> float:
    start_time = time.perf_counter()
    terminal.wait_until(condition)
    return time.perf_counter() - start_time


def wait_seconds(terminal, seconds: float) -> None:
    end = time.monotonic() + seconds
    terminal.wait_until(lambda: time.monotonic() > end)


def print_latencies(name: str, seconds: list[float], more: str = "") -> None:
    first, median, worst = (value * 1000 for value in (seconds[0], statistics.median(seconds), max(seconds)))
    print(f"  {name:44} first {first:4.0f}, median {median:4.0f}, worst {worst:4.0f} ms{more}", flush=True)


class ReviewBenchmark:
    def __init__(self, source: Repository) -> None:
        self.nonet = NonetDriver(source.path)
        self.clone = self.nonet.create_pane("work")
        for number in range(8):
            self.nonet.create_pane(f"busy{number}", sys.executable, "-c", BUSY, options=["--here"])
        self.terminal = self.nonet.open_app("attach", "work")
        self.app = psutil.Process(self.terminal.process.pid)

    def reset_clone(self) -> None:
        self.clone.run_git("reset", "--hard", "-q")
        self.clone.run_git("clean", "-fdq")

    def measure_review(self, name: str) -> None:
        """Measure from the key until the first file's header, and code if it has any, are on screen."""
        terminal = self.terminal
        wait_seconds(terminal, 4)  # the agent has finished, and the user comes to look
        changes = self.nonet.get_pane("work").changes
        seconds = []
        for round in range(ROUNDS):
            terminal.press_after_prefix("v")
            seconds.append(
                measure_until(terminal, lambda: "viewed" in terminal.text and " ▾ " in terminal.text)
            )
            wait_seconds(terminal, 1.5)
            if round == ROUNDS - 1:
                line_count = changes.added + changes.removed
                size = f"{format_count(changes.files, 'file')}, {format_count(line_count, 'line')}"
                print_latencies(name, seconds, f"; app {self.app.memory_info().rss >> 20} MiB; {size}")
                if changes.added + changes.removed > 5000:
                    self.measure_scrolling()
            terminal.send_keys("q")
            terminal.wait_for_text("? help")
            wait_seconds(terminal, 0.5)

    def measure_scrolling(self) -> None:
        terminal = self.terminal
        for name, key, times in (("wheel", "\x1b[<65;100;20M", 100), ("page", " ", 30)):
            seconds, cpu = [], sum(self.app.cpu_times()[:2])
            for _ in range(times):
                before = terminal.text
                terminal.send_keys(key)
                seconds.append(measure_until(terminal, lambda before=before: terminal.text != before))
                wait_seconds(terminal, 0.03)
            cpu = (sum(self.app.cpu_times()[:2]) - cpu) / times
            print_latencies(
                f"  {name}, until the screen changes", seconds, f"; app CPU {cpu * 1000:.0f} ms each"
            )
        for name, key in (("to the end", "G"), ("to the top", "g")):
            wait_seconds(terminal, 1)
            before = terminal.text
            terminal.send_keys(key)
            print_latencies(
                f"  {name}", [measure_until(terminal, lambda before=before: terminal.text != before)]
            )
        terminal.send_keys("/no such words\r")
        print_latencies("  search", [measure_until(terminal, lambda: "No match" in terminal.text)])

    def measure_panel(self, name: str, path: str) -> None:
        seconds = []
        for round in range(ROUNDS * 2):
            wait_seconds(self.terminal, 1 if round else 4)
            self.clone.write_file(path, word := f"written_{round}_ = 1")
            seconds.append(measure_until(self.terminal, lambda word=word: word in self.terminal.text))
        print_latencies(name, seconds)
        self.reset_clone()


def measure_generated_diffs(directory: Path, files: int) -> None:
    source = make_source(directory / "source", files)
    names = source.run_git("ls-files").split()
    source.commit_files("Ignore", {".gitignore": "node_modules/\n"})
    bench = ReviewBenchmark(source)
    clone = bench.clone
    if files > 3000:
        for n in range(files):
            clone.write_file(f"node_modules/package{n // 20}/lib{n // 2}/index{n}.js", "")
    bench.measure_panel("a write shows in the panel", names[0])
    for name in names[:10]:
        clone.write_file(name, clone.read_file(name) + generate_code(30, "usual"))
    bench.measure_review("a usual diff")
    if files > 3000:
        return
    bench.reset_clone()
    clone.write_file("long.py", generate_code(50_000, "long"))
    bench.measure_review("one long file")
    bench.reset_clone()
    for name in names[:2000]:
        clone.write_file(name, clone.read_file(name) + generate_code(10, "many"))
    bench.measure_review("many files")
    bench.reset_clone()
    clone.write_file("bundle.js", "f(a);" * 1_000_000)
    bench.measure_review("a line of 5 MB")
    bench.reset_clone()
    clone.write_file("data.bin", os.urandom(200_000_000))
    bench.measure_review("a new file of 200 MB")


def measure_real_history(directory: Path, repository: Path, ranges: list[str]) -> None:
    source = Repository(directory / "source")
    Repository(directory).run_git("clone", "-q", str(repository), "source")
    source.run_git("checkout", "-q", "-b", "bench")
    bench = ReviewBenchmark(source)
    for commit_range in ranges:
        old, new = (Repository(repository).run_git("rev-parse", end) for end in commit_range.split(".."))
        source.run_git("reset", "--hard", "-q", old)
        bench.clone.run_git("reset", "--hard", "-q", old)
        bench.clone.run_git("read-tree", "--reset", "-u", new)
        bench.measure_review(commit_range)


def main() -> None:
    for files in (3000, 50_000):
        print(f"{files:,} files")
        with isolate_home() as home:
            measure_generated_diffs(home, files)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        with isolate_home() as home:
            measure_real_history(home, Path(sys.argv[1]).resolve(), sys.argv[2:])
    else:
        main()
