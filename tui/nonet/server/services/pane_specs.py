"""Pure functions that expand a request or a layout into one `PaneSpec` for each new pane."""

import re
import secrets
from collections import defaultdict
from itertools import cycle
from pathlib import Path
lazy from collections.abc import Callable

from msgspec import field, structs

from nonet.config.layouts import Layout
from nonet.config.presets import Angle, fill_preset, join_paragraphs, split_angles
from nonet.model.clone import Clone
from nonet.model.names import append_number, derive_name
from nonet.model.pull_request import PullRequestRecord
from nonet.model.session import MAX_RETRIES, AttemptState, ForkOrigin, PaneRecord, Session
from nonet.model.task import Task
from nonet.protocol.panes import CreatePanes, PaneOptions
from nonet.util.errors import InvalidArgumentError
from nonet.util.text import escape_control_characters, format_count

_AGENT_COUNT_PATTERN = re.compile(r"\s*([^:\s]*)\s*(?::\s*0*([1-9]\d{0,8}))?\s*")
_MAX_ANGLE_LABEL_LENGTH = 80


class PaneSpec(PaneOptions, kw_only=True):
    """A requested pane, not yet validated. A field that `PaneRecord` has too is copied there by name."""

    repository: Path
    name: str = ""
    agent: str = ""
    prompt: str = ""
    origin: ForkOrigin | None = None
    slot: int = 0
    pull_request_record: PullRequestRecord | None = None
    """Its issue or its branch. By default, a fork inherits those of its origin."""
    group: str = ""
    rival_group_id: str = ""
    parent_ids: list[str] = []
    """For a fork. Those of a new child follow from `base`."""
    task_index: int = 0
    after_task_indexes: tuple[int, ...] = ()
    """The tasks of the same request that must land first."""
    attempt: AttemptState = field(default_factory=AttemptState)

    def build_record(self, pane_id: str, clone: Clone) -> PaneRecord:
        fields = {
            name: value
            for name, value in structs.asdict(self).items()
            if name in PaneRecord.__struct_fields__
        }
        return PaneRecord(id=pane_id, clone=clone, backlog=bool(self.prompt.strip()), **fields)


def create_sibling_spec(record: PaneRecord, agent: str = "") -> PaneSpec:
    """Return a spec with the lane, target and sandbox of `record`, and its program unless `agent` is set."""
    return PaneSpec(
        repository=record.clone.source,
        agent=agent or record.agent,
        model=record.model if agent.lower() in ("", record.agent) else "",
        mode=record.mode if agent.lower() in ("", record.agent) else "",
        budget_usd=record.budget_usd,
        command=[] if agent else record.command,
        target=None if record.clone.here else record.clone.target,
        subdirectory=record.subdirectory,
        lane=record.lane,
        sandbox=record.sandbox,
        parent_ids=list(record.parent_ids),
    )


def expand_request(
    request: CreatePanes,
    repositories: list[Path],
    preset: str,
    session: Session,
    check_pane_count: Callable[[int], None],
) -> list[PaneSpec]:
    """Return a spec for each task, repository and agent of `request`. `preset` is the preset's text."""
    agent_counts, tasks = _parse_agent_counts(request.agents), request.tasks or [Task("")]
    check_pane_count(len(tasks) * len(repositories) * sum(count for _, count in agent_counts))
    agents = [agent for agent, count in agent_counts for _ in range(count)]
    _validate_request(request, len(agents))
    specs, taken_names = [], session.taken_names
    for task_index, task in enumerate(tasks):
        task_text = join_paragraphs(task.text, request.prompt)
        if preset:
            prompt, angles = fill_preset(preset, task_text, request.arguments)
        else:
            prompt, angles = _extract_angles(task_text, len(agents))
        angles = [Angle(text, text) for text in request.angles] or angles
        task_specs = [
            spec
            for repository in repositories
            for spec in _create_attempt_specs(request, repository, agents, prompt, angles)
        ]
        if not request.name and prompt.strip() and (len(task_specs) > 1 or preset):
            stem = derive_name(task_text) or derive_name(request.preset) or "task"
            name = _find_unused_group_name(stem, len(task_specs), taken_names)
            _assign_names(task_specs, name)
            taken_names |= {name, *(spec.name for spec in task_specs)}
        for spec in task_specs:
            spec.task_index, spec.after_task_indexes = task_index, task.after_indexes
            spec.after = ",".join(filter(None, [spec.after, *task.after_panes]))
        specs += task_specs
    if request.name:
        _assign_names(specs, session.validate_new_pane_name(request.name))
    return specs


def expand_layout(layout: Layout, repository: Path) -> list[PaneSpec]:
    """Return a spec for each pane of `layout`, whose paths are relative to `repository`."""
    base_directory = repository / Path(layout.repo).expanduser()
    rival_group_ids = _assign_rival_group_ids(layout)
    return [
        PaneSpec(
            repository=base_directory / Path(pane.repo).expanduser(),
            name=pane.name,
            agent=pane.agent,
            model=pane.model,
            mode=pane.mode,
            budget_usd=pane.budget,
            command=pane.argv,
            prompt=join_paragraphs(pane.prompt, pane.angle),
            target=pane.target or None,
            subdirectory=pane.dir,
            here=pane.here,
            base=pane.base,
            after=",".join(pane.after),
            sandbox=pane.sandbox,
            lane=lane.name,
            slot=pane.slot,
            group=pane.group,
            rival_group_id=rival_group_ids.get(pane.name, ""),
            attempt=_create_attempt_state(
                Angle(pane.angle, pane.angle), pane.race, pane.retry, checked=pane.name in rival_group_ids
            ),
        )
        for lane in layout.lanes
        for pane in lane.panes
    ]


def _assign_rival_group_ids(layout: Layout) -> dict[str, str]:
    """Return a new rival group id for the name of each pane of `layout` that has rivals."""
    names_by_task = defaultdict(list)
    for pane in layout.panes:
        if pane.group and not pane.here:
            names_by_task[pane.group, pane.repo, pane.prompt].append(pane.name)
    groups = ((names, secrets.token_hex(4)) for names in names_by_task.values() if len(names) > 1)
    return {name: group_id for names, group_id in groups for name in names}


def _parse_agent_counts(text: str) -> list[tuple[str, int]]:
    """Parse a list such as `claude:2,codex`. An empty `text` is one default agent."""
    counts = []
    for entry in text.split(","):
        match = _AGENT_COUNT_PATTERN.fullmatch(entry)
        if not match or (text.strip() and not match[1]):
            raise InvalidArgumentError(
                f'"{escape_control_characters(entry)}" is not an agent and a count.',
                hint="Write it like claude:2, from 1 up.",
                code="invalid_agent_count",
            )
        counts.append((match[1], int(match[2] or 1)))
    return counts


def _validate_request(request: CreatePanes, attempt_count: int) -> None:
    if request.base and request.repos:
        raise InvalidArgumentError(
            "A child is in the repository of its parent, so it takes no --repo.",
            hint="Leave one out.",
            code="conflicting_options",
        )
    if request.arguments and not request.preset:
        raise InvalidArgumentError(
            "--arg fills a blank in a preset.", hint="Name one with --preset.", code="argument_without_preset"
        )
    if len(request.angles) > attempt_count:
        raise InvalidArgumentError(
            f"There are {len(request.angles)} angles for {format_count(attempt_count, 'attempt')}.",
            hint=f"Ask for more, like -a claude:{len(request.angles)}.",
            code="too_many_angles",
        )
    if not 0 <= request.retry <= MAX_RETRIES:
        raise InvalidArgumentError(
            f"--retry takes a number from 0 to {MAX_RETRIES}, not {request.retry}.",
            code="invalid_retry_count",
        )
    if request.race and attempt_count < 2:
        raise InvalidArgumentError(
            "A race needs several attempts.",
            hint="Ask for them like -a claude:2,codex:2.",
            code="too_few_attempts",
        )
    if request.race and request.here:
        raise InvalidArgumentError(
            "With --here the agents share one directory, so none can win.",
            hint="Leave out --race or --here.",
            code="conflicting_options",
        )
    if request.race and not (request.name or request.prompt.strip() or request.preset or request.tasks):
        raise InvalidArgumentError(
            "A race needs a task.",
            hint="Give it with -p, or give a name to send it to later.",
            code="race_without_task",
        )


def _extract_angles(prompt: str, attempt_count: int) -> tuple[str, list[Angle]]:
    task, angles = split_angles(prompt)
    return (task, angles) if angles and attempt_count > 1 else (prompt, [])


def _create_attempt_specs(
    request: CreatePanes, repository: Path, agents: list[str], prompt: str, angles: list[Angle]
) -> list[PaneSpec]:
    """Return the specs for one task in one repository. Without a name or a prompt they are not rivals."""
    are_rivals = len(agents) > 1 and not request.here and bool(request.name or prompt.strip())
    rival_group_id = secrets.token_hex(4) if are_rivals else ""
    is_checked = are_rivals or len(request.repos) > 1
    options = {name: getattr(request, name) for name in PaneOptions.__struct_fields__}
    return [
        PaneSpec(
            repository=repository,
            agent=agent,
            prompt=join_paragraphs(prompt, angle.text),
            rival_group_id=rival_group_id,
            attempt=_create_attempt_state(angle, request.race, request.retry, checked=is_checked),
            **options,
        )
        for agent, angle in zip(agents, cycle(angles or [Angle("", "")]), strict=False)
    ]


def _create_attempt_state(angle: Angle, race: bool, retries: int, *, checked: bool) -> AttemptState:
    label = " ".join(angle.label[:200].split())[:_MAX_ANGLE_LABEL_LENGTH]
    return AttemptState(
        label, angle.text, checked=checked or retries > 0, retries=retries, race="on" if race else ""
    )


def _find_unused_group_name(stem: str, pane_count: int, taken_names: set[str]) -> str:
    """Return `stem`, or else `stem2`, `stem3` and so on: `stem-2` is the name of a member of `stem`."""
    name, number = stem, 1
    member_numbers = range(1, pane_count + 1) if pane_count > 1 else ()
    while name in taken_names or any(f"{name}-{member}" in taken_names for member in member_numbers):
        number += 1
        name = f"{stem}{number}"
    return name


def _assign_names(specs: list[PaneSpec], name: str) -> None:
    """Give a single spec `name`, or make several the numbered members of the group `name`."""
    for number, spec in enumerate(specs, 1):
        spec.name, spec.group = (append_number(name, number), name) if len(specs) > 1 else (name, "")
