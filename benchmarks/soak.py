"""Nine busy panes under random input, with the resource usage of each minute.

python -m benchmarks.soak [MINUTES] [SEED] [--no-restarts]

The server and the app are restarted every few seconds, which hides a leak in them. --no-restarts shows it.
"""

import statistics
import sys
import time

from benchmarks.isolation import isolate_home
from tests.support.nonet import NonetDriver, stop_all_sessions
from tests.support.repository import Repository
from tests.support.soak import ROLES, Soak

READINGS_PER_MINUTE = 20


def format_row(label: str, megabytes: dict[str, float], number_format: str = "8.1f") -> str:
    return f"{label:>12}" + "".join(f"{megabytes[name]:{number_format}}" for name in (*ROLES, "total"))


def print_growth(samples: list[dict[str, float]]) -> None:
    """Print the slope of each process's memory over the last two thirds of `samples`."""
    if len(tail := samples[len(samples) // 3 :]) > 1:
        slopes = {
            name: statistics.linear_regression(range(len(tail)), [sample[name] for sample in tail]).slope
            for name in tail[0]
        }
        print(format_row("MB a minute", slopes, "+8.2f"), f" over the last {len(tail)} minutes")


def main(minutes: int = 30, seed: int = 1, *, restarts: bool = True) -> None:
    samples = []
    print(" MB resident" + "".join(f"{name:>8}" for name in (*ROLES, "total")))
    with isolate_home() as home:
        nonet = NonetDriver(Repository.create(home / "project", {"README.md": "# project\n"}).path)
        soak, steps = Soak(nonet, panes=9, seed=seed, restarts=restarts), 0
        try:
            for minute in range(1, minutes + 1):
                readings = []  # The server's memory follows the panes' widths, so one reading says little.
                for _ in range(READINGS_PER_MINUTE):
                    due = time.monotonic() + 60 / READINGS_PER_MINUTE
                    while time.monotonic() < due:
                        soak.run_step()
                        steps += 1
                    process_count, descriptor_count, resident_bytes = soak.measure_resources()
                    readings.append(resident_bytes)
                soak.check_invariants()
                megabytes = {role: statistics.mean(sizes[role] for sizes in readings) / 1e6 for role in ROLES}
                samples.append(megabytes | {"total": sum(megabytes.values())})
                counts = f"{steps:6} steps {process_count:3} processes {descriptor_count:4} descriptors"
                print(format_row(f"{minute} min", samples[-1]), counts, flush=True)
            print_growth(samples)
        finally:
            soak.app.close()
            print(logs := stop_all_sessions())
        assert "Traceback" not in logs


if __name__ == "__main__":
    main(*map(int, filter(str.isdigit, sys.argv[1:])), restarts="--no-restarts" not in sys.argv)
