"""Undoes merges, newest first, by resetting their branch."""

from pathlib import Path
lazy from collections.abc import Iterable, Mapping

from nonet.git.branch_update import reset_branch
from nonet.git.command import run_git
from nonet.git.merge_records import mark_undone
from nonet.git.repository import check_source_exists, find_ref
from nonet.merge.log import iter_attempts, list_batch, lock_merge_log, record_attempt
from nonet.model.merge import MergeAttempt, MergeStatus
from nonet.util.errors import NotFoundError, PreconditionError
from nonet.util.job_context import raise_if_cancelled
from nonet.util.text import format_list


def undo_merge(source: Path, user_environment: Mapping[str, str], number: int = 0) -> list[MergeAttempt]:
    """Undo the attempt with `number`, or by default the last merge of `source`, with the rest of its batch.

    The panes' changes reappear in their diffs, because the target's history determines what is merged.
    """
    check_source_exists(source)
    with lock_merge_log(source):
        attempts = list_landed_batch(find_merge(iter_attempts(source), number))
        first, name = attempts[0], attempts[0].branch
        branch = find_ref(source, f"refs/heads/{name}")
        on_branch = attempts[: _count_on_branch(attempts, branch.tip)] if branch else []
        old_tip = None if first.new_branch else first.before
        if on_branch:
            if remote_branch := _find_remote_branch_containing(source, first):
                raise PreconditionError(
                    f"{first.commit[:8]} is already on {remote_branch}.",
                    hint=_build_revert_hint(on_branch),
                    code="already_pushed",
                )
            raise_if_cancelled()
            for attempt in on_branch:
                mark_undone(source, attempt.commit)
            reset_branch(source, name, on_branch[-1].commit, old_tip, user_environment)
        effect = f"is back at {old_tip[:8]}" if old_tip else "is deleted"
        for attempt in reversed(attempts):  # After a crash, those that remain still begin at `first`.
            detail = f"{attempt.commit[:8]} had already been removed from {name}."
            if attempt in on_branch:
                detail = f"Took back {attempt.commit[:8]} ({attempt.subject}). {name} {effect}."
            record_attempt(attempt, MergeStatus.UNDONE, detail)
        return attempts


def list_landed_batch(attempt: MergeAttempt) -> list[MergeAttempt]:
    """Return the attempts that landed together with `attempt`, oldest first."""
    return [other for other in list_batch(attempt) if other.status is MergeStatus.LANDED]


def _count_on_branch(attempts: list[MergeAttempt], tip: str) -> int:
    """Return how many of a batch's `attempts` lead to `tip`. Raise if the branch has other new commits."""
    tips = [attempts[0].before, *(attempt.commit for attempt in attempts)]
    if tip not in tips:
        names = format_list([attempt.pane for attempt in attempts])
        raise PreconditionError(
            f"{attempts[0].branch} has moved on since {names} landed.",
            hint=_build_revert_hint(attempts),
            code="branch_moved",
        )
    return tips.index(tip)


def _build_revert_hint(attempts: list[MergeAttempt]) -> str:
    start = f"{attempts[0].before[:8]}.." if len(attempts) > 1 else ""
    return f"Use `git revert {start}{attempts[-1].commit[:8]}` instead."


def find_merge(attempts: Iterable[MergeAttempt], number: int = 0) -> MergeAttempt:
    """Return the landed attempt with `number`, or by default the first. `attempts` must be newest first."""
    for attempt in attempts:
        if attempt.status is MergeStatus.LANDED and number in (0, attempt.number):
            return attempt
    raise NotFoundError(
        f"There is no merge {f'{number} ' if number else ''}to take back.",
        hint="`nonet merges` lists them.",
        code="merge_not_found",
    )


def _find_remote_branch_containing(source: Path, attempt: MergeAttempt) -> str | None:
    """Return a remote branch that has the oldest commit of `attempt`. With `keep_commits` it has several."""
    commits = run_git(source, "rev-list", "--first-parent", f"{attempt.before}..{attempt.commit}").text
    command = ("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commits.split()[-1])
    names = run_git(source, *command, "refs/remotes").text.split()
    return names[-1] if names else None
