"""Marks clones as sandboxed. The marker is outside the clone, where no agent can remove it."""

import re
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from nonet.util import paths, storage
from nonet.util.errors import CorruptFileError

_CLONE_NAME = re.compile(r".*-([0-9a-f]{8})((?:\.spare|\.draft)*)")


class SandboxMarker(Struct, frozen=True):
    hidden: list[Path]
    """The source, and its git directory if that is elsewhere."""


class SandboxedClone(NamedTuple):
    root: Path
    marker_path: Path
    is_being_created: bool
    """If so, no agent has written to it yet."""

    @property
    def hidden(self) -> list[Path]:
        try:
            marker = storage.load_json(self.marker_path, SandboxMarker)
        except CorruptFileError:  # its usual hint, to move the file away, would disable the sandbox
            raise CorruptFileError(
                f"{self.marker_path} can't be read.",
                hint="It keeps a clone in its sandbox, so leave it in place: repair it, or remove the pane.",
                code="corrupt_sandbox_marker",
            ) from None
        return marker.hidden if marker else []


def _parse_clone_path(path: Path) -> SandboxedClone | None:
    """Return the clone that contains `path`, whether or not its marker exists."""
    # `path` itself is not resolved: a symlink in a clone would lead out of it.
    unresolved = paths.get_source_directory(path).parent
    sources = next(filter(path.is_relative_to, (unresolved, unresolved.resolve())), None)
    if sources is None:
        return None
    match path.relative_to(sources).parts:
        case [source, "clones" | "trash" as parent, name, *_] if name_match := _CLONE_NAME.fullmatch(name):
            clone_id, temporary_suffix = name_match.groups()
            marker_path = sources / source / "sandboxed" / clone_id
            is_being_created = bool(temporary_suffix) and not _get_use_marker(marker_path, name).exists()
            return SandboxedClone(sources / source / parent / name, marker_path, is_being_created)
    return None


def _get_use_marker(marker_path: Path, clone_name: str) -> Path:
    return marker_path.with_name(f"used{clone_name}")


def set_temporary_clone_used(clone_path: Path, *, is_used: bool) -> None:
    """Record whether sandboxed code has run in a temporary clone, which is untrusted from then on."""
    clone = _parse_clone_path(clone_path)
    assert clone is not None
    marker = _get_use_marker(clone.marker_path, clone_path.name)
    if is_used:
        marker.touch()
    else:
        marker.unlink(missing_ok=True)


def mark_sandboxed(clone_path: Path, hidden: list[Path]) -> None:
    """Write the marker for `clone_path`. Call this before the clone is created."""
    clone = _parse_clone_path(clone_path)
    assert clone is not None
    storage.save_json(clone.marker_path, SandboxMarker(hidden))


def find_sandboxed_clone(path: Path) -> SandboxedClone | None:
    """Return the sandboxed clone that contains `path`, or None. It may be incomplete or in the trash."""
    clone = _parse_clone_path(path)
    return clone if clone and clone.marker_path.exists() else None


def is_untrusted(path: Path) -> bool:
    """Return whether a sandboxed agent may have written to `path`, which includes git's own files."""
    clone = find_sandboxed_clone(path)
    return clone is not None and not clone.is_being_created


def escapes_sandbox(path: Path) -> bool:
    """Return whether `path` is in a sandboxed clone, and resolves to a path outside it."""
    clone = find_sandboxed_clone(path)
    return clone is not None and not path.resolve().is_relative_to(clone.root.resolve())
