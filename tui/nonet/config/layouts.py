"""Layouts: TOML files that describe the lanes and panes of a session."""

from pathlib import Path
from typing import Annotated
lazy import shlex

import msgspec
from msgspec import Meta, Struct
lazy import tomli_w

from nonet.model.names import validate_name
from nonet.model.session import FIRST_LANE, MAX_RETRIES, Arrangement, PaneRecord, Session
from nonet.util import paths, storage
from nonet.util.errors import ConfigError, CorruptFileError, NotFoundError, format_suggestion
from nonet.util.text import escape_control_characters, format_list

PROJECT_LAYOUTS = Path(".nonet/layouts")


class LayoutPane(Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    slot: Annotated[int, Meta(ge=0, le=9)] = 0
    agent: str = ""
    model: str = ""
    mode: str = ""
    budget: float | None = None
    command: str | list[str] = ""
    prompt: str = ""
    repo: str = ""
    target: str = ""
    base: str = ""
    """The pane that it is stacked on."""
    after: list[str] = []
    dir: str = ""
    here: bool = False
    sandbox: bool = False
    group: str = ""
    """Panes of one group with the same prompt and repository are rival attempts."""
    angle: str = ""
    race: bool = False
    retry: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] = 0

    @property
    def argv(self) -> list[str]:
        try:
            return shlex.split(self.command) if isinstance(self.command, str) else self.command
        except ValueError as error:
            raise ConfigError(
                f"Can't parse the command of pane {escape_control_characters(self.name)}: {error}.",
                hint="Fix the quotes, or write a list.",
                code="invalid_command",
            ) from None


class LayoutLane(Struct, forbid_unknown_fields=True):
    name: str = FIRST_LANE
    arrangement: Arrangement = "grid"
    panes: list[LayoutPane] = []


class Layout(Struct, forbid_unknown_fields=True):
    format: int = storage.FORMAT
    repo: str = ""
    """The default for `LayoutPane.repo`. If empty, the repository in which the layout is loaded."""
    lanes: list[LayoutLane] = []

    @property
    def panes(self) -> list[LayoutPane]:
        return [pane for lane in self.lanes for pane in lane.panes]


class _LayoutHeader(Struct):
    format: int = storage.FORMAT


def build_layout(session: Session) -> Layout:
    lanes = [
        LayoutLane(
            lane.name,
            lane.arrangement,
            [_build_layout_pane(pane, session) for pane in session.get_lane_panes(lane.name)],
        )
        for lane in session.lanes
    ]
    return Layout(repo=str(session.source or ""), lanes=lanes)


def _build_layout_pane(pane: PaneRecord, session: Session) -> LayoutPane:
    clone, names = pane.clone, {other.id: other.name for other in session.panes}
    return LayoutPane(
        name=pane.name,
        slot=pane.slot,
        agent=pane.agent,
        model=pane.model,
        mode=pane.mode,
        budget=pane.budget_usd,
        command=pane.command or "",
        prompt=pane.task,
        repo="" if clone.source == session.source else str(clone.source),
        target="" if clone.here else clone.target,
        base=names[clone.open_parent_ids[-1]] if clone.open_parent_ids else "",
        after=[names[dependency.id] for dependency in pane.dependencies if dependency.id in names],
        dir=pane.subdirectory,
        here=clone.here,
        sandbox=pane.sandbox,
        group=pane.group,
        angle=pane.attempt.angle_text,
        race=bool(pane.attempt.race),
        retry=pane.attempt.retries,
    )


def list_layout_files(source: Path | None) -> dict[str, Path]:
    """Return the layout files by lower-case name. The user's override those of the project at `source`."""
    directories = [*([source / PROJECT_LAYOUTS] if source else []), paths.get_layouts_directory()]
    return {
        path.stem.casefold(): path
        for directory in directories
        for path in sorted(directory.glob("[!.]*.toml", case_sensitive=False))
    }


def find_layout(name: str, source: Path | None) -> Path:
    files = list_layout_files(source)
    if path := files.get(name.casefold().removesuffix(".toml")):
        return path
    raise NotFoundError(
        f"No layout is called {escape_control_characters(name)}.",
        hint=format_suggestion(name, files) or "`nonet layout ls` lists them.",
        code="layout_not_found",
    )


def read_layout(path: Path) -> Layout:
    storage.check_format(path, (storage.read_toml(path, _LayoutHeader) or _LayoutHeader()).format)
    layout = storage.read_toml(path, Layout) or Layout()
    seen_names: set[str] = set()
    for pane in layout.panes:
        if pane.name.casefold() in seen_names:
            raise ConfigError(
                f"{path}: Two panes are called {escape_control_characters(pane.name)}.",
                hint="Rename one.",
                code="duplicate_pane_name",
            )
        seen_names.add(pane.name.casefold())
    return layout


def summarize_layout(path: Path) -> str:
    try:
        return format_list([pane.name for pane in read_layout(path).panes])
    except ConfigError, CorruptFileError:
        return "(can't be read)"


def list_layout_commands(layout: Layout) -> list[str]:
    """Return what `layout` would run, one line per pane. A prompt counts, since an agent can run commands."""
    return [
        shlex.join([*(pane.argv or [pane.agent or "agent"]), *filter(None, [pane.prompt, pane.angle])])
        + f" (mode {pane.mode})" * bool(pane.mode)
        + "".join(f" (in {repository})" for repository in (layout.repo, pane.repo) if repository)
        for pane in layout.panes
        if pane.command or pane.mode or pane.prompt or pane.angle or pane.repo or layout.repo
    ]


def list_project_layout_commands(source: Path) -> list[str]:
    """Return the commands in the layouts of the project at `source`. They need the user's approval."""
    user_directory = paths.get_layouts_directory()
    files = [path for path in list_layout_files(source).values() if not path.is_relative_to(user_directory)]
    return [line for path in files for line in list_layout_commands(read_layout(path))]


def format_layout(layout: Layout) -> str:
    return tomli_w.dumps(msgspec.to_builtins(layout), multiline_strings=True)


def save_layout(name: str, layout: Layout) -> Path:
    name = validate_name(name, "layout")
    path = list_layout_files(None).get(name.casefold())
    if path:
        read_layout(path)  # Raises for a corrupt or newer file, which must not be overwritten.
    path = path or paths.get_layouts_directory() / f"{name}.toml"
    storage.write_atomically(path, format_layout(layout).encode())
    return path
