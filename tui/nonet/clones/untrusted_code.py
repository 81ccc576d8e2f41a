"""Tracks the commits of strangers' pull requests, on which nothing runs until the user approves them.

Approval is for one commit, and applies to every clone that has it, however that clone was created.
"""

import os
import threading
from pathlib import Path

from msgspec import Struct

from nonet.config.project import is_trusted
from nonet.git.clone_metadata import get_copied_paths
from nonet.git.repository import find_commit, find_target, has_ancestor
from nonet.model.clone import Clone
from nonet.util import paths, storage
from nonet.util.errors import NotAllowedError
from nonet.util.filesystem import remove_directory
from nonet.util.text import escape_control_characters

_lock = threading.Lock()


class UntrustedCommit(Struct, frozen=True):
    id: str
    url: str
    author: str
    base_ref: str
    """Once this remote-tracking branch has the commit, the project's maintainers have accepted it."""

    @property
    def description(self) -> str:
        """Return the text that the user approves."""
        return escape_control_characters(f"the code of {self.url} by {self.author}, at {self.id}")


def _get_path(source: Path) -> Path:
    return paths.get_source_directory(source) / "untrusted.json"


def _load_commits(source: Path) -> list[UntrustedCommit]:
    return storage.load_json(_get_path(source), list[UntrustedCommit]) or []


def mark_untrusted(source: Path, commit: UntrustedCommit) -> None:
    with _lock:
        pending = (other for other in _load_commits(source) if not is_trusted(source, other.description))
        storage.save_json(_get_path(source), list(dict.fromkeys([*pending, commit])))


def list_unapproved_code(clone: Clone) -> list[str]:
    """Describe the unapproved commits that `clone` or its target has."""
    source = clone.source
    commits = [commit for commit in _load_commits(source) if not is_trusted(source, commit.description)]
    if not commits or clone.here:
        return []
    target = find_target(clone)
    return [
        commit.description
        for commit in commits
        if (
            (target and has_ancestor(source, target.tip, commit.id))
            or has_ancestor(clone.path, "HEAD", commit.id)
        )
        and not (find_commit(source, commit.base_ref) and has_ancestor(source, commit.base_ref, commit.id))
    ]


def check_code_approved(clone: Clone) -> None:
    if descriptions := list_unapproved_code(clone):
        raise NotAllowedError(
            f"Nothing runs on {descriptions[-1].rpartition(', at ')[0]} until you agree.",
            hint=f"Read it, then approve it: nonet trust @{clone.id}",
            code="untrusted_code",
        )


def restrict_untrusted_clone(clone: Clone, is_sandboxed: bool) -> bool:
    """Return whether `clone` has unapproved code, which is an error unless it `is_sandboxed`.

    That code has the network, so delete the files, such as `.env`, that were copied from the source.
    """
    if not is_sandboxed:
        check_code_approved(clone)
    if not (is_sandboxed and list_unapproved_code(clone)):
        return False
    for path in (clone.path / os.fsdecode(path) for path in get_copied_paths(clone)):
        if path.parent.resolve().is_relative_to(clone.path.resolve()):
            remove_directory(path) if path.is_dir() else path.unlink(missing_ok=True)
    return True
