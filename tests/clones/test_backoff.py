import math

import pytest

from nonet.clones.backoff import QUIET_SECONDS, Backoff


class Simulation:
    """Appends to a log and updates as the watcher does, on a simulated clock."""

    def __init__(self, directory, update_seconds):
        self.log, self.update_seconds = directory / "log", update_seconds
        self.now = self.spent_seconds = 0.0
        self.backoff = Backoff(directory, lambda: self.now)

    def update_paths(self, paths):
        if self.backoff.admit_paths(paths):
            self.spent_seconds += self.update_seconds
            self.backoff.charge_update(self.update_seconds)

    def append_line(self):
        with self.log.open("a") as file:
            file.write("line\n")
        self.update_paths([b"log"])

    def advance_clock(self, seconds):
        end = self.now + seconds
        while (deadline := self.backoff.get_deadline()) <= end:
            self.now = max(self.now, deadline)
            self.update_paths([])
        self.now = end
        self.backoff.forget_repaid_paths()

    def run_load(self, period, seconds):
        for _ in range(int(seconds / period)):
            self.advance_clock(period)
            self.append_line()


@pytest.mark.parametrize("update_seconds", [0.03, 0.5])
@pytest.mark.parametrize("period", [0.2, 1.5, 5, 25])
def test_time_share_is_bounded_at_any_write_rate(tmp_path, period, update_seconds):
    simulation = Simulation(tmp_path, update_seconds)
    simulation.run_load(period, 600)
    assert simulation.spent_seconds / simulation.now < 0.03


def test_edits_every_few_seconds_in_large_repository_are_not_deferred(tmp_path):
    simulation = Simulation(tmp_path, 0.1)
    simulation.run_load(5, 300)
    assert simulation.spent_seconds == pytest.approx(60 * 0.1)


def test_burst_of_edits_to_small_file_is_not_deferred(tmp_path):
    simulation = Simulation(tmp_path, 0.03)
    simulation.run_load(0.1, 1)
    assert simulation.spent_seconds == pytest.approx(10 * 0.03)


@pytest.mark.parametrize(("period", "max_delay"), [(0.2, QUIET_SECONDS), (7, 20)])
def test_final_content_is_read_after_quiet_period(tmp_path, period, max_delay):
    simulation = Simulation(tmp_path, 0.5)
    simulation.run_load(period, 60)
    assert simulation.backoff.deferred == {b"log"}
    simulation.advance_clock(max_delay)
    assert simulation.backoff.get_deadline() == math.inf


def test_slow_update_of_a_small_file_does_not_defer_its_next_edit(tmp_path):
    backoff = Backoff(tmp_path, clock=lambda: 0.0)
    (tmp_path / "cart.py").write_text("1")
    backoff.admit_path(b"cart.py")
    backoff.charge_update(5.0)
    (tmp_path / "cart.py").write_text("22")

    assert backoff.admit_path(b"cart.py")
