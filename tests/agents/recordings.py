"""Screens recorded from the real agents: one TOML file for each agent and width."""

import tomllib
from pathlib import Path

import msgspec
import tomli_w

from nonet.model.agent import ScreenObservation

RECORDINGS_DIRECTORY = Path(__file__).with_name("screens")
FAULT_RECORDINGS_DIRECTORY = RECORDINGS_DIRECTORY / "faults"


def save_recording(agent, columns, scenario, observation, directory=RECORDINGS_DIRECTORY):
    path = directory / f"{agent}-{columns}.toml"
    scenarios = tomllib.loads(path.read_text()) if path.exists() else {}
    observation.lines = "\n".join(observation.lines).rstrip().split("\n")
    observation.age, observation.quiet = 60.0, 60.0
    scenarios[scenario] = msgspec.to_builtins(observation)
    directory.mkdir(exist_ok=True)
    path.write_text(tomli_w.dumps(scenarios, indent=0))


def load_recordings(directory=RECORDINGS_DIRECTORY):
    """Yield the agent, the column count, the scenario and the observation of each recording."""
    for path in sorted(directory.glob("*.toml")):
        agent, _, columns = path.stem.rpartition("-")
        for scenario, table in tomllib.loads(path.read_text()).items():
            yield agent, int(columns), scenario, msgspec.convert(table, ScreenObservation)
