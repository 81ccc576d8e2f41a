"""How long commands take, from the shell, with 9 panes and with 90."""

import statistics
import subprocess
import sys

from benchmarks.isolation import isolate_home, measure_seconds
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

ROUNDS = 9
COMMANDS = [
    "ls",
    "ls --json",
    "read p1",
    "path p1",
    "send p1 hello",
    "diff p1",
    "log p1",
    "sessions",
    "restart p1",
    "doctor",
]


def measure_commands(panes: int) -> dict[str, float]:
    with isolate_home() as home:
        files = {f"pkg{n // 20}/file{n}.py": f"VALUE = {n}\n" * 30 for n in range(300)}
        nonet = NonetDriver(Repository.create(home / "project", files).path)
        times = {
            "new, starting the server": measure_seconds(lambda: nonet.run_command("new", "p0", "--", "cat"))
        }
        times["new"] = statistics.median(
            measure_seconds(lambda n=n: nonet.run_command("new", f"p{n}", "--", "cat"))
            for n in range(1, panes)
        )
        for pane in nonet.list_panes().values():
            Repository(pane.path).write_file(f"{pane.name}.py", "NEW = 1\n" * 50)
        nonet.wait_for_pane(f"p{panes - 1}", lambda pane: pane.changes.files and pane.status.state == "idle")
        for command in COMMANDS:
            times[command] = statistics.median(
                measure_seconds(lambda c=command: nonet.run_command(*c.split())) for _ in range(ROUNDS)
            )
        times["SIGKILL of the server, until `read` answers"] = measure_seconds(
            lambda: (nonet.kill_server(), nonet.read_screen("p1"))
        )
        times["stop"] = measure_seconds(lambda: nonet.run_command("stop"))
        times["ls, starting the server"] = measure_seconds(lambda: nonet.run_command("ls"))
        times["(Python doing nothing)"] = measure_seconds(lambda: subprocess.run([sys.executable, "-c", ""]))
        return times


def main() -> None:
    few, many = measure_commands(9), measure_commands(90)
    print("| ms | 9 panes | 90 panes |\n|---|--:|--:|")
    for name in few:
        print(f"| {name} | {few[name] * 1000:.0f} | {many[name] * 1000:.0f} |")


if __name__ == "__main__":
    main()
