"""A session as data: its lanes, its panes and their slots."""

import time
from pathlib import Path
from typing import Literal

from msgspec import Struct, field, structs

from nonet.model.clone import Checkpoint, Clone
from nonet.model.merge import MergeInput
from nonet.model.names import find_unused_name, validate_name
from nonet.model.pull_request import PullRequestStatus
from nonet.model.usage import Usage
from nonet.util.errors import PreconditionError

SLOTS = range(1, 10)
FIRST_LANE = "main"
MAX_RETRIES = 20

type Arrangement = Literal["grid", "large"]
type RaceState = Literal["", "on", "won", "lost", "outrun", "interrupted"]


class Lane(Struct):
    name: str
    arrangement: Arrangement = "grid"


class ConversationOrigin(Struct):
    """The conversation that a fork continues."""

    agent: str
    id: str
    directory: Path
    """The working directory of its agent."""
    until: float
    """Later messages are omitted. In seconds since the epoch."""


class ForkOrigin(Struct):
    """The clone and checkpoint that a pane was forked from."""

    clone: Clone
    checkpoint: Checkpoint
    patch_directory: Path | None = field(default=None, name="handout")
    """A directory of patches for the new pane's agent to read."""
    conversation: ConversationOrigin | None = None
    """The fork's agent starts with a copy of it."""


class Dependency(Struct):
    """A pane that must land before another starts."""

    id: str
    time: int
    """When the dependency was declared, in nanoseconds. Earlier merges are of other work."""
    rival_group_id: str = ""
    """Of several rivals, only one has to land."""
    has_landed: bool = False
    """As last computed. This stands in for the pane's files once it is removed."""
    is_waived: bool = False


class AttemptState(Struct, omit_defaults=True):
    """A pane's attempt at its task: its angle, its race, and the check and retries after each turn."""

    angle: str = ""
    """The label of the instruction that distinguishes this attempt from its rivals."""
    angle_text: str = field(default="", name="approach")
    """That angle's text, with which the prompt ends."""
    seconds: float = 0.0
    """The working time of all finished turns."""
    checked: bool = False
    """The project's check runs whenever a turn ends."""
    check_pending: bool = field(default=False, name="due")
    """A turn has ended, and its check hasn't."""
    retries: int = 0
    retried: int = 0
    race: RaceState = ""
    """`outrun`: a rival won while this one couldn't be interrupted, so it will be once it is working."""
    picked: bool = False

    @property
    def is_leading(self) -> bool:
        return self.picked or self.race == "won"

    @property
    def summary(self) -> str:
        notes = {
            "picked": self.picked,
            "passed first": self.race == "won",
            "interrupted": self.race == "interrupted",
            f"retry {self.retried} of {self.retries}": self.retried,
        }
        return ", ".join(note for note, applies in notes.items() if applies)


class PaneRecord(Struct, kw_only=True):
    """The saved state of a pane."""

    id: str
    name: str
    clone: Clone
    agent: str = ""
    """The profile. Empty for a plain command."""
    model: str = ""
    """Empty for the agent's default."""
    mode: str = ""
    """One of the profile's `modes`, such as `plan`. Empty for the agent's default."""
    command: list[str] = []
    prompt: str = ""
    subdirectory: str = field(default="", name="subfolder")
    lane: str = ""
    slot: int = 0
    created: float = 0.0
    reused: float = 0.0
    """When it was last given a new task, or 0."""
    budget_usd: float | None = None
    """The cost at which its agent is interrupted, counted from `budget_start_usd`."""
    budget_start_usd: float = 0.0
    start: str | None = None
    """The commit or branch to clone at, if not the target."""
    with_changes: bool = False
    origin: ForkOrigin | None = None
    group: str = ""
    """A name for all the panes that one command made."""
    rival_group_id: str = field(default="", name="contest")
    """Shared by the attempts at one task in one repository, of which only one is meant to land."""
    attempt: AttemptState = field(default_factory=AttemptState, name="effort")
    parent_ids: list[str] = []
    """The panes that it is stacked on, from the first of the stack to its own parent. Some may be removed."""
    dependencies: list[Dependency] = []
    """Empty once it has stopped waiting for them."""
    backlog: bool = False
    """It waits in the backlog until `max_working` allows it to start."""
    ancestors: list[str] = []
    """The ids of the pane that started it, of the pane that started that one, and so on."""
    sandbox: bool = False
    pull_request: PullRequestStatus | None = None
    port: int | None = None
    runs_dev_server: bool = field(default=False, name="dev")
    """The project's `dev` command starts with the pane."""
    cloned: bool = False
    launched: bool = False
    """The agent or command has been started. Before that, the program on the pty is `setup`."""
    exit_code: int | None = None
    """Set if the program ended by itself. One that nonet stopped starts again with the session."""

    @property
    def working_directory(self) -> Path:
        return self.clone.path / self.subdirectory

    @property
    def task(self) -> str:
        return self.prompt.removesuffix(self.attempt.angle_text).rstrip()

    def start_task(self, name: str, prompt: str) -> None:
        """Assign a new task, which removes the pane from its group and its race."""
        self.name, self.prompt, self.reused = name, prompt, time.time()
        self.group, self.rival_group_id, self.attempt = "", "", AttemptState()
        self.parent_ids, self.dependencies, self.pull_request = [], [], None


class RemovedPane(Struct):
    record: PaneRecord
    time: float
    task: str = ""
    """The start of its first prompt, if it has a transcript. That may have been typed in the pane."""
    usage: Usage | None = None
    is_usage_final: bool = False
    """`usage` includes what the agent recorded while it exited."""


class Session(Struct):
    source: Path | None = None
    lanes: list[Lane] = []
    panes: list[PaneRecord] = []
    trash: list[RemovedPane] = []
    focus: str = ""

    def __post_init__(self) -> None:
        """Reject a saved file that is well formed but inconsistent."""
        lanes = {lane.name for lane in self.lanes}
        if len({pane.id for pane in self.panes}) < len(self.panes):
            raise ValueError("Two panes have the same id")
        for pane in self.panes:
            if pane.lane not in lanes or pane.slot not in SLOTS:
                raise ValueError(f"{pane.name} is in no slot of any lane")

    @property
    def records(self) -> list[PaneRecord]:
        """Return the open panes, then the removed ones."""
        return [*self.panes, *(removed.record for removed in self.trash)]

    @property
    def taken_names(self) -> set[str]:
        return {name.casefold() for pane in self.panes for name in (pane.name, pane.group) if name}

    def get_group_members(self, name: str) -> list[PaneRecord]:
        """Return the panes of the group `name`, oldest first."""
        members = [pane for pane in self.panes if pane.group and pane.group.casefold() == name.casefold()]
        return sorted(members, key=lambda pane: pane.created)

    def get_rivals(self, pane: PaneRecord) -> list[PaneRecord]:
        return [
            other
            for other in self.panes
            if other is not pane and other.rival_group_id == pane.rival_group_id != ""
        ]

    def get_name(self, pane_id: str) -> str:
        return next((record.name for record in self.records if record.id == pane_id), "a removed pane")

    def build_merge_input(self, pane: PaneRecord) -> MergeInput:
        parents = (other for other in self.panes if other.id in pane.clone.open_parent_ids)
        inputs = tuple(MergeInput(parent.clone, parent.name) for parent in parents)
        return MergeInput(pane.clone, pane.name, pane.prompt, inputs)

    def remove_from_stacks(self, pane: PaneRecord) -> None:
        """Make the children of `pane`, which has a new task, inherit the work that they took from it."""
        for record in self.records:
            record.parent_ids = [parent_id for parent_id in record.parent_ids if parent_id != pane.id]
        self._update_open_parents()

    def _update_open_parents(self) -> None:
        open_ids = {pane.id for pane in self.panes}
        for pane in self.panes:
            parent_ids = tuple(parent_id for parent_id in pane.parent_ids if parent_id in open_ids)
            if parent_ids != pane.clone.open_parent_ids:
                pane.clone = structs.replace(pane.clone, open_parent_ids=parent_ids)

    def validate_new_pane_name(self, name: str) -> str:
        name = validate_name(name, "pane")
        if name.casefold() in self.taken_names:
            kind = "group" if self.get_group_members(name) else "pane"
            raise PreconditionError(
                f"A {kind} called {name} exists.",
                hint=f"Choose another name, or remove it: nonet rm {name}",
                code="name_taken",
            )
        return name

    def get_lane(self, name: str) -> Lane | None:
        return next((lane for lane in self.lanes if lane.name.casefold() == name.casefold()), None)

    def get_lane_panes(self, lane: str) -> list[PaneRecord]:
        return [pane for pane in self.panes if pane.lane == lane]

    def get_free_slots(self, lane: str) -> list[int]:
        return sorted(set(SLOTS) - {pane.slot for pane in self.get_lane_panes(lane)})

    @property
    def current_lane(self) -> str:
        focused = next((pane for pane in self.panes if pane.id == self.focus), None)
        return focused.lane if focused else self.lanes[0].name if self.lanes else FIRST_LANE

    def get_or_create_lane(self, name: str) -> Lane:
        if not (lane := self.get_lane(name)):
            self.lanes.append(lane := Lane(validate_name(name, "lane")))
        return lane

    def add_pane(self, pane: PaneRecord) -> None:
        """Add `pane` at its lane and slot if that is free, otherwise at the next free slot."""
        lane = self.get_or_create_lane(pane.lane or self.current_lane)
        if not self.get_free_slots(lane.name):
            later_lanes = (
                other for other in self.lanes[self.lanes.index(lane) :] if self.get_free_slots(other.name)
            )
            name = find_unused_name("lane", {"lane", *(other.name.casefold() for other in self.lanes)})
            lane = next(later_lanes, None) or self.get_or_create_lane(name)
        free_slots = self.get_free_slots(lane.name)
        pane.lane, pane.slot = lane.name, pane.slot if pane.slot in free_slots else free_slots[0]
        self.panes.append(pane)
        self._update_open_parents()
        self._normalize_lanes()

    def remove_pane(self, pane: PaneRecord) -> None:
        self.panes.remove(pane)
        self._update_open_parents()
        self._normalize_lanes()

    def move_pane(self, pane: PaneRecord, lane_name: str, slot: int | None) -> None:
        """Move `pane` to `slot`, or to the lane's first free one. If `slot` is taken, the two panes swap."""
        lane = self.get_or_create_lane(lane_name).name
        if slot is None:
            free_slots = [pane.slot] if lane == pane.lane else self.get_free_slots(lane)
            if not free_slots:
                raise PreconditionError(
                    f"The lane {lane} is full.",
                    hint=f"To swap with a pane in it, give a slot: {lane}:1",
                    code="lane_full",
                )
            slot = free_slots[0]
        for other in self.get_lane_panes(lane):
            if other.slot == slot:
                other.lane, other.slot = pane.lane, pane.slot
        pane.lane, pane.slot = lane, slot
        self._normalize_lanes()

    def rename_lane(self, lane: Lane, name: str) -> None:
        name = validate_name(name, "lane")
        if self.get_lane(name) not in (None, lane):
            raise PreconditionError(
                f"A lane called {name} exists.", hint="Choose another name.", code="name_taken"
            )
        for pane in self.get_lane_panes(lane.name):
            pane.lane = name
        lane.name = name

    def _normalize_lanes(self) -> None:
        """Drop empty lanes, and sort the panes by lane and slot."""
        self.lanes = [lane for lane in self.lanes if self.get_lane_panes(lane.name)]
        order = {lane.name: index for index, lane in enumerate(self.lanes)}
        self.panes.sort(key=lambda pane: (order[pane.lane], pane.slot))
