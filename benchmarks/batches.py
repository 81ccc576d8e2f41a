"""How long a batch of nine panes takes beside its check, how many checks a culprit costs, and `new --base`.

python -m benchmarks.batches [FILES]
"""

import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.isolation import isolate_home, measure_seconds
from benchmarks.merges import make_source, print_result
from tests.support.clone_fixture import commit_project_file, make_numbered_lines
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

ROUNDS = 5
PANE_COUNT = 9
CHECK_SECONDS = 1
_SETTLE_SECONDS = 4
"""The watchers rescan a clone three seconds after its last change."""


def write_work(panes: list[Repository]) -> None:
    """Change ten files in each of `panes`."""
    for index, pane in enumerate(panes):
        for number in range(10):
            path = f"pkg0/mod{number}/file{number * 20 + index}.py"
            pane.write_file(path, make_numbered_lines(l1=time.time()))
    time.sleep(_SETTLE_SECONDS)


def measure_batches(nonet: NonetDriver, runs_path: Path) -> None:
    panes = [nonet.create_pane(f"pane{index}") for index in range(PANE_COUNT)]
    nonet.run_command("check", "pane0")  # creates the landing clone
    for name, options in (("nine panes, one by one", ()), ("nine panes, --batch", ("--batch",))):
        seconds = []
        for _ in range(ROUNDS if options else 1):
            write_work(panes)
            seconds.append(measure_seconds(partial(nonet.run_command, "merge", "--all", *options)))
        print_result(name, seconds)
    check_counts = []
    for culprit in panes:
        culprit.write_file("bad", "")
        write_work(panes)
        runs_path.write_text("")
        assert nonet.run_unchecked("merge", "--all", "--batch", "--keep-going").returncode == 1
        check_counts.append(len(runs_path.read_text()))
        (culprit.path / "bad").unlink()
    print(f"  checks for a culprit at each position, with --keep-going: {check_counts}")


def measure_creation(nonet: NonetDriver) -> None:
    nonet.run_command("rm", "--all")
    write_work([nonet.create_pane("parent")])
    seconds: dict[tuple[str, ...], list[float]] = {(): [], ("--base", "parent"): []}
    for _ in range(2 * ROUNDS):
        for options, samples in seconds.items():
            samples.append(measure_seconds(partial(nonet.run_command, "new", "child", *options, "--", "cat")))
            nonet.run_command("rm", "child")
    for options, samples in seconds.items():
        print_result(" ".join(("new", *options[:1])), samples)


def main(file_count: int = 3000) -> None:
    with isolate_home() as home:
        print(f"{file_count:,} files, and a check of {CHECK_SECONDS} s")
        source, runs_path = make_source(home / "source", file_count), home / "runs"
        commit_project_file(source, f'check = "echo >> {runs_path}; sleep {CHECK_SECONDS}; ! test -e bad"')
        measure_batches(nonet := NonetDriver(source.path), runs_path)
        measure_creation(nonet)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
