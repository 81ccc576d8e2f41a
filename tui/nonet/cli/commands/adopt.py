"""`nonet adopt`: takes over panes whose source has moved, and clones that no session lists."""

from contextlib import suppress
from pathlib import Path

import click

from nonet.cli.options import get_session_name, session_command, set_session_name
from nonet.cli.output import print_warning
from nonet.cli.requests import get_session_directory, get_working_directory, send_request
from nonet.client.connection import connect_if_running, connect_or_start, stop_session
from nonet.config.session_directory import (
    SESSION_FILE_NAME,
    find_enclosing_repository,
    list_session_directories,
    shorten_session_name,
)
from nonet.config.session_files import load_session
from nonet.model.addressing import ALL_PANES
from nonet.protocol.adoption import Adopt, FindAdoptable
from nonet.protocol.panes import FindPanes, WarningEvent
from nonet.protocol.wire import Event
from nonet.util import paths
from nonet.util.errors import CorruptFileError, NotFoundError
from nonet.util.relocation import get_adopted_session_name, set_adopted_session_name
from nonet.util.text import escape_control_characters, format_list


@session_command("adopt")
@click.argument("path", default=".", type=click.Path(path_type=Path))
def adopt_panes(path: Path) -> None:
    """Take over panes whose repository has moved here, and clones that no session lists.

    PATH is where the repository is now, by default here. If PATH no longer exists, it is the old path, and
    only its panes are taken over. Agents keep running, and clones are not moved.
    """
    path = (get_working_directory() / path).resolve()
    is_old_path = not (path.exists() and find_enclosing_repository(path))
    if not (is_old_path or get_session_name() or path.is_relative_to(paths.get_data_directory())):
        set_session_name(_get_default_session(find_enclosing_repository(path) or path).name)
    adoptable = send_request(FindAdoptable(Path() if is_old_path else path), create=True)
    repository = adoptable.repository
    entries = [(name, source) for name, source in adoptable.sessions if not is_old_path or source == path]
    if is_old_path and not entries:
        raise NotFoundError(
            f"{escape_control_characters(str(path))} is neither a repository nor an old path of this one.",
            hint="`nonet sessions` lists the known paths.",
            code="not_a_repository",
        )
    for name, source in entries:
        if pane_names := _request_adoption(paths.get_sessions_directory() / name, source, repository):
            origin = "" if source == repository else f" from {escape_control_characters(str(source))}"
            click.echo(f"Adopted {format_list(pane_names, 20)}{origin}.")
    default_session = _get_default_session(repository)
    is_default_session = default_session == get_session_directory()
    moved_sessions = _list_moved_sessions(repository, default_session) if is_default_session else []
    for directory in moved_sessions:
        _join_session(directory, repository)
    if not entries and not moved_sessions:
        click.echo("Nothing to adopt.")


def _get_default_session(repository: Path) -> Path:
    return paths.get_sessions_directory() / get_adopted_session_name(paths.get_source_label(repository))


def _request_adoption(session: Path, old_source: Path, source: Path) -> list[str]:
    def handle_event(event: Event) -> None:
        if isinstance(event, WarningEvent):
            print_warning(event.text)

    with connect_or_start(session) as client:
        return client.send_request(Adopt(old_source, source), handle_event)


def _list_moved_sessions(repository: Path, default_session: Path) -> list[Path]:
    """List the other sessions of `repository` that were named after a path, and not by the user."""
    sessions = []
    for directory in list_session_directories():
        if directory != default_session and shorten_session_name(directory.name) != directory.name:
            with suppress(CorruptFileError):  # `nonet sessions` reports it.
                if (session := load_session(directory)).source == repository and session.records:
                    sessions.append(directory)
    return sessions


def _join_session(old_session: Path, repository: Path) -> None:
    """Make the panes of `old_session` part of the default session of `repository`."""
    default_session = _get_default_session(repository)
    if not load_session(default_session).records:
        set_adopted_session_name(repository, old_session.name)
        stop_session(default_session)
        (default_session / SESSION_FILE_NAME).unlink(missing_ok=True)
        return
    if client := connect_if_running(old_session):
        with client:
            has_running_panes = any(pane.pid for pane in client.send_request(FindPanes(ALL_PANES)))
        if has_running_panes:  # That session's keeper holds their ptys.
            print_warning(
                "This repository has a session already, so the panes run on in "
                f"`nonet -s {old_session.name}`. "
                f"To move them here: nonet -s {old_session.name} stop; nonet adopt"
            )
            return
        stop_session(old_session)
    sources = {record.clone.source for record in load_session(old_session).records}
    for state_directory in list(old_session.glob("panes/*")):
        state_directory.rename(
            paths.create_private_directory(default_session / "panes") / state_directory.name
        )
    (old_session / SESSION_FILE_NAME).unlink()
    names = [
        name for source in sorted(sources) for name in _request_adoption(default_session, source, source)
    ]
    click.echo(f"Moved {format_list(names, 20)} to this session.")
