"""Chooses the target in a colocated jj repository, where git's HEAD is always detached."""

from pathlib import Path

from nonet.git.command import run_git

_TRUNK_NAMES = ("main", "master", "trunk")  # as in jj's default `trunk()`


def find_nearest_bookmark(source: Path) -> str | None:
    """Return the bookmark that the working copy is based on, or None if that is ambiguous or jj is not used.

    That is the one at the nearest ancestor that any bookmark contains, or else one that has advanced from it,
    as the target does with each merge. The trunk breaks a tie.
    """
    if not (source / ".jj").is_dir():
        return None
    command = ("rev-list", "--boundary", "HEAD", "--not", "--branches", "--")
    result = run_git(source, *command, allowed_statuses=(0, 128))
    if result.status:
        return None
    base = next((line[1:] for line in result.text.split() if line.startswith("-")), "HEAD")
    for condition in ("--points-at", "--contains"):
        query = ("for-each-ref", "--format=%(refname:lstrip=2)", f"{condition}={base}", "refs/heads")
        if names := run_git(source, *query).text.splitlines():
            return names[0] if len(names) == 1 else _choose_trunk(source, names)
    return None


def _choose_trunk(source: Path, names: list[str]) -> str | None:
    remote_head = run_git(source, "symbolic-ref", "-q", "refs/remotes/origin/HEAD", allowed_statuses=(0, 1))
    candidates = (remote_head.text.removeprefix("refs/remotes/origin/"), *_TRUNK_NAMES)
    return next((name for name in candidates if name in names), None)
