"""The demo's tasks and sample project, as data."""

from pathlib import Path

from msgspec import Struct

from nonet.model.session import FIRST_LANE
from nonet.util import storage

_DATA_DIRECTORY = Path(__file__).parent


class DemoStep(Struct, forbid_unknown_fields=True):
    """One action. `write` replaces `old` with `new` in a file, or appends `new` if `old` is empty."""

    reply: str = ""
    read: str = ""
    write: str = ""
    old: str = ""
    new: str = ""
    ask: str = ""
    """A question that the user must answer with yes before the step runs."""
    test: bool = False
    commit: str = ""
    fail: str = ""
    """An error that ends the turn. The message that continues the turn resumes at the next step."""


class DemoTask(Struct, forbid_unknown_fields=True):
    name: str
    prompt: str
    step_seconds: float
    steps: list[DemoStep]
    angle: str = ""
    """Empty unless the task is an attempt in the race."""
    lane: str = FIRST_LANE
    base: str = ""
    after: list[str] = []

    @property
    def message(self) -> str:
        return f"{self.prompt} {self.angle}".strip()


def load_demo_tasks() -> list[DemoTask]:
    return (storage.read_toml(_DATA_DIRECTORY / "tasks.toml", dict[str, list[DemoTask]]) or {})["tasks"]


def load_sample_files() -> dict[str, str]:
    return storage.read_toml(_DATA_DIRECTORY / "shop.toml", dict[str, str]) or {}
