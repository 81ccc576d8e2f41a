"""Lists the stashes of a clone."""

from typing import NamedTuple

from nonet.git.command import run_git
from nonet.model.clone import Clone


class Stash(NamedTuple):
    commit: str
    message: str


def list_stashes(clone: Clone) -> list[Stash]:
    """Return the stashes, newest first."""
    options = ("--walk-reflogs", "--ignore-missing", "--no-commit-header", "--format=%H %s")
    listing = run_git(clone.path, "rev-list", *options, "refs/stash", "--").text
    return [Stash(*line.partition(" ")[::2]) for line in listing.split("\n") if line]
