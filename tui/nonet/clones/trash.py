"""Moves a clone's directory to the trash, and back."""

import os
from pathlib import Path

from msgspec.structs import replace

from nonet.clones.eviction import restore_evicted_files
from nonet.model.clone import Clone
from nonet.util.errors import PreconditionError
from nonet.util.filesystem import lock_file
from nonet.util.paths import create_private_directory, get_source_directory
from nonet.util.relocation import get_sources_directory
from nonet.util.text import escape_control_characters


def is_managed_clone(clone: Clone) -> bool:
    """Return whether `clone.path` is one that nonet assigns. Saved state can be edited to name any path."""
    path = clone.path
    is_in_clones = path.parent.name == "clones" and path.parents[2:3] == (get_sources_directory(),)
    return is_in_clones and ".." not in path.parts[-3:] and path.name.endswith(f"-{clone.id}")


def check_managed_clone(clone: Clone) -> None:
    if not is_managed_clone(clone):
        raise PreconditionError(
            f"nonet did not make {escape_control_characters(str(clone.path))}, and leaves it alone.",
            hint="Remove the pane.",
            code="unmanaged_clone",
        )


def get_trash_path(clone: Clone) -> Path:
    check_managed_clone(clone)
    return clone.path.parent.with_name("trash") / clone.path.name


def get_trash_lock_path(clone: Clone) -> Path:
    return get_source_directory(clone.source) / "trash.lock"


def move_to_trash(clone: Clone) -> None:
    """Move the directory of `clone` to the trash, unless it is unmanaged, as that of a `here` pane is."""
    with lock_file(get_trash_lock_path(clone)):
        if is_managed_clone(clone) and os.path.lexists(clone.path):
            create_private_directory(get_trash_path(clone).parent)
            clone.path.rename(get_trash_path(clone))


def restore_from_trash(clone: Clone) -> bool:
    """Move the directory back to `clone.path`, and return whether it was in the trash."""
    with lock_file(get_trash_lock_path(clone)):
        if not is_managed_clone(clone) or not os.path.lexists(get_trash_path(clone)):
            return False
        if os.path.lexists(clone.path):
            raise PreconditionError(
                f"{escape_control_characters(str(clone.path))} exists already.",
                hint="Move it, and try again.",
                code="path_exists",
            )
        create_private_directory(clone.path.parent)
        restore_evicted_files(replace(clone, path=get_trash_path(clone)))
        get_trash_path(clone).rename(clone.path)
        return True
