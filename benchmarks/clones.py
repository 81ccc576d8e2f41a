"""How long `new` and checkpoints take, how soon a write shows, and what watching costs at rest.

python -m benchmarks.clones [FILES ...]
"""

import os
import statistics
import sys
import time
from functools import partial

import psutil

from benchmarks.isolation import isolate_home, measure_seconds
from benchmarks.merges import make_source, print_result
from nonet.clones.checkpoints import create_checkpoint, list_checkpoints
from nonet.clones.reset import rewind_clone
from nonet.clones.watcher import RESCAN_DELAY_SECONDS
from nonet.git.snapshot import take_snapshot
from nonet.protocol.panes import FindPanes
from tests.support.clone_fixture import make_numbered_lines
from tests.support.clones import AgentClone
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

ROUNDS = 5
REST_SECONDS = 10


def wait_for_watchers() -> None:
    """Wait for the watchers' final rescan, and for the disk."""
    os.sync()
    time.sleep(RESCAN_DELAY_SECONDS + 1)


def measure_new(source: Repository, nonet: NonetDriver) -> None:
    plain, nonet_seconds = [], []
    for n in range(ROUNDS):
        wait_for_watchers()
        plain.append(measure_seconds(partial(source.run_git, "clone", "--quiet", ".", f"../plain{n}")))
        wait_for_watchers()
        nonet_seconds.append(measure_seconds(partial(nonet.run_command, "new", f"pane{n}", "--", "cat")))
    print_result("git clone", plain)
    print_result("nonet new", nonet_seconds)
    print(
        f"  {'its limit: 1.5 x git clone + 150 ms':38}        {statistics.median(plain) * 1500 + 150:5.0f} ms"
    )


def measure_watching(nonet: NonetDriver, files: int) -> None:
    clone = Repository(nonet.get_pane("pane0").path)
    for n in range(files):
        clone.write_file(f"node_modules/package{n // 20}/lib{n // 2}/index{n}.js", "")
    with nonet.connect() as server:

        def get_tree() -> str:
            return server.send_request(FindPanes("pane0"))[0].changes.tree

        def measure_until_visible(change) -> float:
            wait_for_watchers()
            before = get_tree()
            start_time = time.perf_counter()
            change()
            while get_tree() == before:
                time.sleep(0.005)
            return time.perf_counter() - start_time

        def edit_file() -> None:
            clone.write_file("pkg0/mod0/file0.py", make_numbered_lines(l1=time.time()))

        def measure_after_commit() -> float:
            clone.commit_files("Work")
            return measure_until_visible(edit_file)

        print_result("a write shows", [measure_until_visible(edit_file) for _ in range(ROUNDS)])
        print_result(
            "in a new directory",
            [measure_until_visible(partial(clone.write_file, f"new{n}/a/b", "b")) for n in range(ROUNDS)],
        )
        print_result("after a commit", [measure_after_commit() for _ in range(ROUNDS)])


def measure_rest(nonet: NonetDriver) -> None:
    server = psutil.Process(nonet.welcome.server_pid)
    [worker] = [child for child in server.children() if "worker" in " ".join(child.cmdline())]
    wait_for_watchers()

    def read_usage() -> tuple[float, int]:
        threads = (psutil.Process(thread.id) for thread in worker.threads()) if psutil.LINUX else [worker]
        return sum(worker.cpu_times()[:4]), sum(sum(thread.num_ctx_switches()) for thread in threads)

    before = read_usage()
    time.sleep(REST_SECONDS)
    seconds, wakes = (after - earlier for after, earlier in zip(read_usage(), before, strict=True))
    print(f"  {ROUNDS} clones at rest for {REST_SECONDS} s: {seconds * 1000:.0f} ms of CPU, {wakes} wake-ups")


def measure_checkpoints(source: Repository, number: int) -> None:
    agent = AgentClone(source)
    print_result(
        "full snapshot", [measure_seconds(partial(take_snapshot, agent.clone)) for _ in range(ROUNDS)]
    )
    seconds = []
    for n in range(number):
        agent.write_file(f"pkg0/mod{n % 50}/file{n % 50 * 20}.py", make_numbered_lines(l1=n))
        seconds.append(measure_seconds(partial(create_checkpoint, agent.clone, "turn")))
    print_result("first checkpoint, with the vault", seconds[:1])
    print_result("checkpoints 2 to 11", seconds[1:11])
    print_result(f"the last tenth of {number:,}", seconds[-number // 10 :])
    print_result(
        f"listing {number:,}",
        [measure_seconds(partial(list_checkpoints, agent.clone)) for _ in range(ROUNDS)],
    )
    print_result(
        "rewind", [measure_seconds(partial(rewind_clone, agent.clone, str(n + 2))) for n in range(ROUNDS)]
    )


def main(sizes: tuple[int, ...] = (3000, 50_000)) -> None:
    for files in sizes:
        with isolate_home() as home:
            print(f"{files:,} files")
            source = make_source(home / "source", files)
            source.commit_files("Ignore", {".gitignore": "node_modules/\n"})
            nonet = NonetDriver(source.path)
            nonet.run_command("new", "warm-up", "--here", "--", "true")
            nonet.run_command("rm", "warm-up")
            measure_new(source, nonet)
            measure_watching(nonet, files)
            measure_rest(nonet)
            nonet.run_command("stop")
            measure_checkpoints(source, 1000 if files <= 5000 else 20)


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])) or (3000, 50_000))
