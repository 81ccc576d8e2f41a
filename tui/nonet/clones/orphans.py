"""Finds the panes whose source has moved, and the clones that no session lists."""

import logging
import re
import sys
import time
from collections import defaultdict
from pathlib import Path
lazy from collections.abc import Collection, Iterator

from msgspec import Struct, structs

from nonet.config.session_directory import SESSION_FILE_NAME
from nonet.config.session_files import PANE_FILE, SavedPane, load_saved_panes
from nonet.git.checkpoint_store import read_checkpoints
from nonet.git.clone_metadata import load_clone_metadata, read_source_marker
from nonet.git.command import run_git
from nonet.git.config import SOURCE_REMOTE
from nonet.git.repository import find_commit
from nonet.model.clone import Clone
from nonet.model.session import PaneRecord, Session
from nonet.sandbox.mark import find_sandboxed_clone
from nonet.util import paths, storage
from nonet.util.errors import CorruptFileError, NonetError
from nonet.util.relocation import (
    get_adopted_session_name,
    get_owner_label,
    get_sources_directory,
    list_clone_paths,
)
from nonet.util.text import escape_control_characters, format_count

_logger = logging.getLogger(__name__)

_CLONE_NAME = re.compile(r"(?P<name>[^.].*)-(?P<id>[0-9a-f]{8})")


class OrphanedSession(Struct, frozen=True):
    """The panes of `source` that `session` has, or has lost the records of."""

    session: str
    source: Path


def find_orphaned_sessions(repository: Path, session_name: str) -> dict[OrphanedSession, int]:
    """Count the panes that `repository` can adopt. A clone with no state counts for `session_name`."""
    candidates: defaultdict[OrphanedSession, list[Clone]] = defaultdict(list)
    session_names_by_id: dict[str, str] = {}
    recorded_ids: set[str] = set()
    for directory in sorted(paths.get_sessions_directory().glob("*/")):
        ids = {state_directory.name for state_directory in directory.glob("panes/*")}
        session_names_by_id |= dict.fromkeys(ids, directory.name)
        try:
            session = storage.load_json(directory / SESSION_FILE_NAME, Session) or Session()
        except CorruptFileError as error:  # once repaired, the file probably lists these panes
            _logger.info("Skipping a session: %s", error)
            recorded_ids |= ids
            continue
        listed = {record.id: record for record in session.records}
        unlisted = [pane for pane in load_saved_panes(directory) if pane.record.id not in listed]
        recorded_ids |= {*listed, *(pane.record.id for pane in unlisted)}
        lost_ids = {pane.record.id for pane in unlisted if pane.removed_at is None}
        for record in (*listed.values(), *(pane.record for pane in unlisted)):
            if record.id in lost_ids or record.clone.source != repository:
                candidates[OrphanedSession(directory.name, record.clone.source)].append(record.clone)
    for path in get_sources_directory().glob("*/*/*"):
        match = _CLONE_NAME.fullmatch(path.name)
        if path.parent.name in ("clones", "trash") and match and match["id"] not in recorded_ids:
            clone_id, label = match["id"], get_owner_label(path)
            # An agent can write the marker, but not choose the directory.
            source = repository if label == paths.get_source_label(repository) else read_source_marker(path)
            if source and paths.get_source_label(source) == label:
                default_name = session_name if source == repository else get_adopted_session_name(label)
                key = OrphanedSession(session_names_by_id.get(clone_id, default_name), source)
                state_directory = paths.get_sessions_directory() / key.session / "panes" / clone_id
                candidates[key].append(Clone(clone_id, source, path, "", state_directory))
    return {key: len(clones) for key, clones in candidates.items() if _is_source_of(repository, clones)}


def _is_source_of(repository: Path, clones: list[Clone]) -> bool:
    """Return whether `repository` is the source of `clones`, or has the history of their missing source."""
    source = clones[0].source
    if source.resolve() == repository:
        return True
    if (source / ".git").exists():
        return False
    commits = (commit for clone in clones[:3] for commit in _iter_source_commits(clone))
    return any(find_commit(repository, commit) for commit in commits)


def _iter_source_commits(clone: Clone) -> Iterator[str]:
    """Yield commits that `clone` got from its source, the cheapest to find first."""
    if metadata := load_clone_metadata(clone):
        yield metadata.start
    yield from (checkpoint.head for checkpoint in read_checkpoints(clone, 1))
    if not clone.here and (clone.path / ".git").exists():
        command = ("rev-list", "--max-parents=0", "--remotes")
        yield from run_git(clone.path, *command, allowed_statuses=(0, 128)).text.split()


def describe_orphaned_sessions(repository: Path, session_name: str) -> str:
    """Return a line on what `nonet adopt` would do in `repository`, or an empty string."""
    try:
        pane_counts = find_orphaned_sessions(repository, session_name)
    except NonetError as error:  # this line is only a hint, and `adopt` itself reports any failure
        _logger.info("Can't search for orphaned sessions: %s", error)
        return ""
    if moved := [key for key in pane_counts if key.source != repository]:
        panes = format_count(sum(pane_counts[key] for key in moved), "pane")
        old_path = escape_control_characters(str(moved[0].source))
        return f"Run `nonet adopt` to take over {panes} from this repository's old path, {old_path}."
    if pane_counts:
        clones = format_count(sum(pane_counts.values()), "clone")
        return f"Run `nonet adopt` to take over {clones} that no session lists."
    return ""


def recover_panes(session_directory: Path, source: Path, listed_ids: Collection[str]) -> list[SavedPane]:
    """Return the records of the panes of `source` that the session in `session_directory` has lost."""
    saved = {pane.record.id: pane for pane in load_saved_panes(session_directory)}
    panes = [
        pane for id, pane in saved.items() if id not in listed_ids and pane.record.clone.source == source
    ]
    for path in list_clone_paths(source):
        if (match := _CLONE_NAME.fullmatch(path.name)) and match["id"] not in {*listed_ids, *saved}:
            state_directory = session_directory / "panes" / match["id"]
            existing = list(paths.get_sessions_directory().glob(f"*/panes/{match['id']}"))
            if not existing or state_directory in existing:
                panes.append(_rebuild_pane(state_directory, source, path, match["name"]))
    for pane in panes:
        record = pane.record
        state_directory = paths.create_private_directory(session_directory / "panes" / record.id)
        record.clone = structs.replace(record.clone, state_directory=state_directory)
        record.sandbox |= find_sandboxed_clone(record.clone.path) is not None
    return panes


def _rebuild_pane(state_directory: Path, source: Path, clone_path: Path, name: str) -> SavedPane:
    """Build a record from the clone alone. Its agent is unknown, so the pane gets a shell."""
    # A shell must not get the messages that were queued for the agent.
    for path in (state_directory / "messages.json", state_directory / PANE_FILE):
        if path.exists():
            path.rename(path.with_suffix(f".{time.time_ns()}.kept"))
    active_path = clone_path.parent.with_name("clones") / clone_path.name
    clone = Clone(state_directory.name, source, active_path, _guess_target(clone_path), state_directory)
    mtime = clone_path.lstat().st_mtime
    record = PaneRecord(
        id=clone.id, name=name, clone=clone, agent="shell", created=mtime, cloned=True, launched=True
    )
    return SavedPane(record, time.time() if clone_path.parent.name == "trash" else None)


def _guess_target(clone_path: Path) -> str:
    """Return a local branch that the source has too, since a new clone has its target as one."""
    prefix = f"refs/remotes/{SOURCE_REMOTE}/"
    list_refs = ("for-each-ref", "--format=%(refname)", "refs/heads", prefix)
    refs = run_git(clone_path, *list_refs, allowed_statuses=(0, 128)).text.split()
    source_branches = (ref.removeprefix(prefix) for ref in refs if ref.startswith(prefix))
    shared_branches = [name for name in source_branches if f"refs/heads/{name}" in refs]
    # `git clone` also creates the branch that the source has checked out, with an upstream.
    list_upstreams = ("config", "--get-regexp", r"^branch\..*\.merge$")
    upstreams = run_git(clone_path, *list_upstreams, allowed_statuses=(0, 1, 128)).text.split()
    return min(shared_branches, key=lambda name: f"refs/heads/{name}" in upstreams, default="main")


if __name__ == "__main__":  # for `nonet doctor`, which starts no server and imports no git code
    print(describe_orphaned_sessions(Path(sys.argv[1]), ""))
