"""Maintains the source's local branch of a pull request."""

from itertools import count
from pathlib import Path
lazy from collections.abc import Iterator, Mapping

from nonet.clones.untrusted_code import UntrustedCommit, mark_untrusted
from nonet.git.branch_update import fast_forward_branch
from nonet.git.commits import CommitSpec
from nonet.git.object_delivery import deliver_objects
from nonet.git.repository import Branch, find_ref, get_git_directories, has_ancestor
from nonet.git.scratch_repository import ScratchRepository
from nonet.merge.commit import commit_directly
from nonet.merge.log import lock_merge_log
from nonet.merge.remote import fetch_branch_if_exists
from nonet.model.clone import Clone
from nonet.model.pull_request import PullRequestRecord, RemoteBranch
from nonet.util.errors import PreconditionError
from nonet.util.text import format_paths


def list_branch_names(preferred_name: str) -> Iterator[str]:
    return (preferred_name if number == 1 else f"{preferred_name}-{number}" for number in count(1))


def find_local_branch(source: Path, name: str) -> Branch | None:
    return find_ref(source, f"refs/heads/{name}")


def mark_commit(source: Path, record: PullRequestRecord, commit: str) -> UntrustedCommit | None:
    """Mark `commit` as untrusted if `record` is a stranger's pull request. Do so before a branch has it."""
    if not (record.untrusted_author and record.base):
        return None
    untrusted = UntrustedCommit(commit, record.url, record.untrusted_author, record.base.tracking_ref)
    mark_untrusted(source, untrusted)
    return untrusted


def pull_branch(
    source: Path, record: PullRequestRecord, head: RemoteBranch, user_environment: Mapping[str, str]
) -> bool:
    """Fast-forward `record.branch` to commits that others pushed to `head`. Return whether `head` exists."""
    local = find_local_branch(source, record.branch)
    fetched = fetch_branch_if_exists(source, head, user_environment)
    if fetched is None or (local and has_ancestor(source, local.tip, fetched.tip)):
        return fetched is not None
    if local and not has_ancestor(source, fetched.tip, local.tip):
        is_continued = record.branch == record.continued_branch
        raise PreconditionError(
            f"{fetched.name} and your branch {local.name} have diverged, and nonet never force-pushes.",
            hint=f"Rebase {local.name} onto it, and try again."
            if is_continued
            else f"Delete your branch {local.name} to continue from there.",
            code="branch_rewritten",
        )
    mark_commit(source, record, fetched.tip)
    with lock_merge_log(source):
        fast_forward_branch(
            source, record.branch, local.tip if local else None, fetched.tip, user_environment
        )
    return True


def merge_parent_work(
    clone: Clone, record: PullRequestRecord, commit: str, user_environment: Mapping[str, str]
) -> None:
    """Add `commit`, the current or the merged form of a parent's work, to the child's `record.branch`.

    A squash shares no commit with the parent's branch, so the forge would show that work as the child's.
    """
    source, scratch = clone.source, ScratchRepository(clone)
    with lock_merge_log(source):
        branch = find_local_branch(source, record.branch)
        if branch and record.parent_commit and not has_ancestor(source, branch.tip, commit):
            tree, conflicts = scratch.apply_change(record.parent_commit, branch.tip, onto=commit)
            if conflicts:
                raise PreconditionError(
                    f"{branch.name} conflicts with its parent's newer work in {format_paths(conflicts)}.",
                    hint=f"Merge {commit[:12]} into that branch by hand, and try again.",
                    code="conflict",
                )
            specs = [CommitSpec(tree, f"Merge {record.base.name if record.base else commit}")]
            merge_commit = commit_directly(scratch, specs, branch.tip, commit, user_environment)
            deliver_objects(
                scratch, get_git_directories(source)[1] / "objects", merge_commit, [branch.tip, commit]
            )
            fast_forward_branch(source, branch.name, branch.tip, merge_commit, user_environment)
    record.parent_commit = commit
