"""How soon nine attempts run, how soon their comparison shows, and what a sandbox costs.

python -m benchmarks.attempts [FILES ...]
"""

import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.clones import wait_for_watchers
from benchmarks.isolation import isolate_home, measure_seconds
from benchmarks.merges import make_source, print_result
from nonet.git.snapshot import take_snapshot
from nonet.protocol.panes import FindPanes
from tests.support.clone_fixture import make_numbered_lines
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

ROUNDS, ATTEMPTS = 5, 9


def clone_at_once(source: Path, directory: Path) -> None:
    clones = [subprocess.Popen(["git", "clone", "-q", source, directory / str(n)]) for n in range(ATTEMPTS)]
    assert not any(clone.wait() for clone in clones)


def start_attempts(nonet: NonetDriver, name: str) -> None:
    nonet.run_command("new", name, "-a", f"shell:{ATTEMPTS}", "-p", "true")
    assert all(pane.pid for pane in nonet.send_request(FindPanes(name)))


def measure_fan_out(source: Path, nonet: NonetDriver, rounds: int) -> None:
    git_seconds, nonet_seconds = [], []
    for n in range(rounds):
        if n:
            nonet.run_command("rm", f"fix{n - 1}")
        wait_for_watchers()
        git_seconds.append(measure_seconds(partial(clone_at_once, source, source.with_name(f"plain{n}"))))
        wait_for_watchers()
        nonet_seconds.append(measure_seconds(partial(start_attempts, nonet, f"fix{n}")))
    print_result("nine git clones at once", git_seconds)
    print_result("nine attempts running", nonet_seconds)
    limit_ms = statistics.median(git_seconds) * 1200 + 1000
    print(f"  {'its limit: 1.2 x git clone + 1 s':38}        {limit_ms:5.0f} ms")


def measure_compare(nonet: NonetDriver, group: str, changed: int) -> None:
    for number, pane in enumerate(nonet.send_request(FindPanes(group))):
        clone = Repository(pane.path)
        for n in range(changed):
            clone.write_file(
                f"a/file{n + number}.py", make_numbered_lines(l1=f"attempt_{number}_of_{changed}")
            )
    for pane in nonet.send_request(FindPanes(group)):
        nonet.wait_for_pane(pane.name, lambda current: current.changes.files == changed)
    app = nonet.open_app()

    def open_screen() -> None:
        app.press_after_prefix("g")
        app.wait_for_text(f"{ATTEMPTS} attempts", f"main → {group}-1", f"attempt_0_of_{changed}")

    def open_diff() -> None:
        app.send_keys("d")
        app.wait_for_text(f"attempt_0_of_{changed}", f"attempt_1_of_{changed}")

    opening, diffing = [], []
    for _ in range(ROUNDS):
        wait_for_watchers()
        app.exchange_bytes()
        opening.append(measure_seconds(open_screen))
        diffing.append(measure_seconds(open_diff))
        app.send_keys("q")
        app.wait_for_text("? help")
    app.close()
    print_result(f"compare screen, {changed} files each", opening)
    print_result("then the diff between two", diffing)
    print_result(
        "nonet compare --json",
        [measure_seconds(partial(nonet.run_command, "compare", group, "--json")) for _ in range(ROUNDS)],
    )


def measure_sandbox(nonet: NonetDriver) -> None:
    for name, options in ("open", []), ("boxed", ["--sandbox"]):
        starts = []
        for n in range(3):
            wait_for_watchers()
            starts.append(
                measure_seconds(partial(nonet.run_command, "new", f"{name}{n}", *options, "--", "cat"))
            )
        time.sleep(1)
        clone = nonet.load_record(f"{name}0").clone
        print_result(" ".join(["new", *options]), starts)
        print_result(
            "a full snapshot of it", [measure_seconds(partial(take_snapshot, clone)) for _ in range(ROUNDS)]
        )


def main(sizes: tuple[int, ...] = (3000, 30_000)) -> None:
    for files in sizes:
        with isolate_home() as home:
            print(f"{files:,} files")
            source, rounds = make_source(home / "source", files), ROUNDS if files <= 5000 else 1
            nonet = NonetDriver(source.path)
            nonet.run_command("ls")
            measure_fan_out(source.path, nonet, rounds)
            for changed in (20, 200):
                measure_compare(nonet, f"fix{rounds - 1}", changed)
            if shutil.which("bwrap"):
                measure_sandbox(nonet)


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])) or (3000, 30_000))
