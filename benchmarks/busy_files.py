"""What a file that keeps growing costs: CPU and disk for the live view, and disk for checkpoints.

python -m benchmarks.busy_files [MEGABYTES ...]
"""

import os
import random
import sys
import threading
import time
from pathlib import Path

import psutil

from benchmarks.isolation import isolate_home, measure_seconds
from benchmarks.merges import make_source, print_result
from nonet.clones.checkpoints import create_checkpoint
from nonet.util.paths import get_data_directory
from nonet.util.text import format_size
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository
from tests.support.waiting import wait_until

LINES_PER_SECOND = 5
WARM_UP_SECONDS, LOAD_SECONDS = 10, 120
LINE_BYTES = 80
CHECKPOINT_COUNT = 20


def create_log_line() -> str:
    return f"{time.time():.3f} GET /cart/{random.randbytes(16).hex()} 200".ljust(LINE_BYTES - 1) + "\n"


def append_lines(log: Path, line_count: int) -> None:
    with log.open("a") as file:
        file.writelines(create_log_line() for _ in range(line_count))


def measure_disk_usage() -> int:
    files = [Path(parent, name) for parent, _, names in os.walk(get_data_directory()) for name in names]
    return sum(file.lstat().st_blocks * 512 for file in files if file.exists())


def measure_cpu_seconds(server: psutil.Process) -> float:
    """Return the CPU time of the server, its worker, and every git process that they have waited for."""
    return sum(sum(process.cpu_times()[:4]) for process in (server, *server.children()))


def measure_live_view(nonet: NonetDriver, clone: Repository, log: Path) -> None:
    stopped, server = threading.Event(), psutil.Process(nonet.welcome.server_pid)

    def append_until_stopped() -> None:
        while not stopped.wait(1 / LINES_PER_SECOND):
            append_lines(log, 1)

    (writer := threading.Thread(target=append_until_stopped)).start()
    time.sleep(WARM_UP_SECONDS)
    for period in ("first", "second"):
        cpu_before, disk_before = measure_cpu_seconds(server), measure_disk_usage()
        time.sleep(LOAD_SECONDS)
        share = (measure_cpu_seconds(server) - cpu_before) / LOAD_SECONDS
        growth = (measure_disk_usage() - disk_before) / 1e6
        print(f"  {period} {LOAD_SECONDS} s: {share:.1%} of a core, disk {growth:+.2f} MB")

    def add_file(file_count: int) -> None:
        clone.write_file(f"new{file_count}.py", "")
        wait_until(lambda: nonet.get_pane("log").changes.files == file_count)

    print_result(
        "another file shows", [measure_seconds(lambda count=count: add_file(count)) for count in range(2, 7)]
    )
    stopped.set()
    writer.join()
    line_count = log.stat().st_size // LINE_BYTES
    print_result(
        "the final content shows",
        [measure_seconds(lambda: wait_until(lambda: nonet.get_pane("log").changes.added == line_count))],
    )


def measure_checkpoints(nonet: NonetDriver, log: Path) -> None:
    clone = nonet.load_record("log").clone
    nonet.run_command("stop")
    seconds, vault_sizes = [], []
    for _ in range(CHECKPOINT_COUNT + 2):  # the first two each store the whole file
        append_lines(log, 60 * LINES_PER_SECOND)
        seconds.append(measure_seconds(lambda: create_checkpoint(clone, "turn")))
        vault_files = get_data_directory().glob("sources/*/vault.git/objects/*/*")
        vault_sizes.append(sum(file.stat().st_size for file in vault_files))
    print_result("a checkpoint", seconds[2:])
    cost = (vault_sizes[-1] - vault_sizes[1]) / CHECKPOINT_COUNT
    print(f"  a checkpoint after {format_size(60 * LINES_PER_SECOND * LINE_BYTES)} more: {format_size(cost)}")


def main(sizes: tuple[int, ...]) -> None:
    for megabytes in sizes:
        with isolate_home() as home:
            print(f"a log of {megabytes} MB", flush=True)
            nonet = NonetDriver(make_source(home / "source", 3000).path)
            clone = nonet.create_pane("log")
            append_lines(log := clone.path / "app.log", megabytes * 1_000_000 // LINE_BYTES)
            measure_live_view(nonet, clone, log)
            measure_checkpoints(nonet, log)


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])) or (1, 10))
