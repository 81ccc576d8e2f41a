"""How long a merge, an undo and a sync take, and how soon a conflict is predicted.

python -m benchmarks.merges [FILES ...]
"""

import os
import statistics
import sys
import threading
import time
from pathlib import Path

from benchmarks.isolation import isolate_home, measure_seconds
from nonet.merge.undo import undo_merge
from nonet.protocol.panes import FindPanes
from tests.support.clone_fixture import CloneFixture, commit_project_file, install_hook, make_numbered_lines
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

ROUNDS = 7


def make_source(directory: Path, files: int) -> Repository:
    names = (f"pkg{n // 1000}/mod{n // 20}/file{n}.py" for n in range(files))
    source = Repository.create(directory, {name: make_numbered_lines(l10=name) for name in names})
    source.run_git("gc", "--quiet")
    return source


def print_result(name: str, seconds: list[float]) -> None:
    print(
        f"  {name:38} median {statistics.median(seconds) * 1000:5.0f} ms, worst {max(seconds) * 1000:5.0f} ms"
    )


def measure_merges(source: Repository, pane: CloneFixture) -> list[float]:
    """Time merges of ten files each, onto a target that has moved, from a pane that has merged before."""
    seconds = []
    for _ in range(ROUNDS):
        source.commit_files("Theirs", {"theirs": str(time.time())})
        for n in range(10):
            pane.write_file(f"pkg0/mod{n}/file{n * 20}.py", make_numbered_lines(l1=time.time()))
        seconds.append(measure_seconds(pane.merge_work))
    return seconds


def measure_operations(source: Repository) -> None:
    pane = CloneFixture(source)
    print_result("merge", measure_merges(source, pane))
    print_result("undo", [measure_seconds(lambda: undo_merge(source.path, os.environ))])
    print_result("sync", [measure_seconds(pane.sync_with_target)])
    commit_project_file(source, 'check = "true"')
    first, *rest = measure_merges(source, pane)
    print_result("first merge with a check", [first])
    print_result("merge with a check that takes no time", rest)
    install_hook(source, "pre-commit", "true")
    print_result("the same, and a hook", measure_merges(source, pane))


def measure_conflict_prediction(source: Repository) -> None:
    nonet = NonetDriver(source.path)
    panes = [nonet.create_pane(f"pane{n}") for n in range(9)]
    for n, pane in enumerate(panes):
        pane.write_file(
            "pkg0/mod1/file21.py", make_numbered_lines(**{f"l{2 * n + 1}": n, "l10": "pkg0/mod1/file21.py"})
        )
        pane.write_file(f"own{n}", "own\n")

    def wait_for_conflict(expected: bool) -> None:
        # Unlike `ls`, this waits for nothing: it is what the panel shows.
        while (
            any(b"conflict" in c.paths for c in server.send_request(FindPanes("pane0"))[0].changes.conflicts)
            != expected
        ):
            time.sleep(0.01)

    def measure_conflict_delays() -> list[float]:
        seconds = []
        for n in range(ROUNDS):
            time.sleep(1)
            panes[8].write_file("conflict", f"{n}\n")
            seconds.append(measure_seconds(lambda: wait_for_conflict(True)))
            (panes[8].path / "conflict").unlink()
            wait_for_conflict(False)
        return seconds

    def write_continuously() -> None:
        while not stopped.wait(0.25):
            for n, pane in enumerate(panes):
                pane.write_file(f"own{n}", f"{time.time()}\n")

    stopped = threading.Event()
    with nonet.connect() as server:
        panes[0].write_file("conflict", "first\n")
        print_result("radar, from a write in one of nine", measure_conflict_delays())
        threading.Thread(target=write_continuously, daemon=True).start()
        print_result("the same, all nine writing 4 times/s", measure_conflict_delays())
        stopped.set()


def main(sizes: tuple[int, ...] = (3000, 50_000)) -> None:
    for files in sizes:
        with isolate_home() as home:
            print(f"{files:,} files")
            source = make_source(home / "source", files)
            measure_operations(source)
            if files <= 5000:
                measure_conflict_prediction(source)


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:]))) if sys.argv[1:] else main()
