"""Saves which panes fail the check only together, and finds whether that still holds."""

import logging
from pathlib import Path
lazy from collections.abc import Mapping, Sequence

from msgspec import Struct

from nonet.config.project import load_project
from nonet.model.clone import Clone, MergePreview
from nonet.model.merge import CheckResult
from nonet.util import storage
from nonet.util.errors import CorruptFileError
from nonet.util.paths import StateFile

_logger = logging.getLogger(__name__)


class Breakage(Struct, frozen=True):
    """A failed check of several panes' combined work, which passes without any one of them."""

    previews: dict[str, MergePreview]
    """The work of each of those panes, by clone id."""
    commands: dict[str, str]
    detail: str


def get_breakage_log_path(clone: Clone) -> Path:
    return clone.state_directory / StateFile.COMBINED_CHECK_LOG


def save_breakage(clones: Sequence[Clone], previews: Mapping[str, MergePreview], result: CheckResult) -> None:
    """Save the failed `result` of `clones`, with a copy of its log, for each of them."""
    breakage = Breakage({clone.id: previews[clone.id] for clone in clones}, result.commands, result.detail)
    for clone in clones:
        result.log.copy(get_breakage_log_path(clone))
        storage.save_json(clone.state_directory / StateFile.COMBINED_CHECK_RESULT, breakage)


def load_breakage(clone: Clone) -> Breakage | None:
    try:
        return storage.load_json(clone.state_directory / StateFile.COMBINED_CHECK_RESULT, Breakage)
    except CorruptFileError as error:
        _logger.info("Ignoring a cached check result: %s", error)
        return None


def find_current_breakage(clone: Clone, previews: Mapping[str, MergePreview]) -> Breakage | None:
    """Return the breakage of `clone`, unless the check or any of its panes' `previews` has changed."""
    breakage = load_breakage(clone)
    if breakage is None or any(
        clone_id not in previews or previews[clone_id].tree != preview.tree
        for clone_id, preview in breakage.previews.items()
    ):
        return None
    return breakage if breakage.commands == load_project(clone.source).commands else None


def delete_breakages(clones: Sequence[Clone]) -> None:
    """Forget the breakages among `clones`, which are about to be checked again."""
    clone_ids = {clone.id for clone in clones}
    for clone in clones:
        if (breakage := load_breakage(clone)) and clone_ids.issuperset(breakage.previews):
            (clone.state_directory / StateFile.COMBINED_CHECK_RESULT).unlink(missing_ok=True)
