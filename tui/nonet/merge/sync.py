"""Merges the target's new commits into a clone, and leaves its uncommitted changes uncommitted."""

lazy from collections.abc import Mapping

from msgspec.structs import replace

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.untrusted_code import check_code_approved
from nonet.forge.records import load_record
from nonet.git.clone import move_head
from nonet.git.command import QUIET_FETCH, run_git
from nonet.git.commits import list_new_commits, replay_commits
from nonet.git.config import SOURCE_REMOTE
from nonet.git.conflict_markers import find_files_with_sync_markers, label_conflict_markers
from nonet.git.lfs_submodules import check_submodule_commits_available
from nonet.git.merge_preview import SharedHistory, merge_new_work, merge_own_work, merge_with_shared_history
from nonet.git.object_transfer import copy_objects
from nonet.git.repository import Branch, get_git_directories, resolve_branch, resolve_target
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.git.stack_base import PARENT_REF, capture_layers, import_base, record_layers
from nonet.git.tree_checkout import check_out_tree
from nonet.git.worktree_safety import check_index_unlocked, check_no_operation_in_progress
from nonet.merge.commit import commit_directly
from nonet.merge.pipeline import check_has_own_clone
from nonet.merge.pull_requests.branches import pull_branch
from nonet.merge.remote import fetch_branch, find_remote_branch
from nonet.model.clone import Clone, Snapshot
from nonet.model.merge import MergeInput, SyncResult
from nonet.sandbox.mark import is_untrusted
from nonet.util.errors import PreconditionError
from nonet.util.job_context import raise_if_cancelled
from nonet.util.paths import StateFile
from nonet.util.text import format_count


def sync_clone(
    merge_input: MergeInput, user_environment: Mapping[str, str], resolve: bool = False
) -> SyncResult:
    """Merge the target into the clone, or for a child, the target with its parent's current work.

    On a conflict change nothing, or with `resolve`, write markers.
    """
    clone = merge_input.clone
    check_has_own_clone(clone, "sync")
    if not is_untrusted(clone.path):  # Otherwise the agent would run a stranger's new commits unconfined.
        check_code_approved(clone)
    repository, snapshot = ScratchRepository(clone), take_snapshot(clone)
    target = resolve_target(clone)
    check_no_operation_in_progress(clone.path, "The clone")
    check_index_unlocked(clone.path)
    history = merge_own_work(repository, target.tip, snapshot).shared
    position = history.position
    parent = merge_input.get_parent(position.parent.owner) if position.parent else None
    result = SyncResult(0, parent=parent.name if parent else "")
    resolving_marker = clone.state_directory / StateFile.RESOLVING_MARKER
    if resolving_marker.exists() and (
        unresolved := find_files_with_sync_markers(repository, position.onto, snapshot.tree)
    ):
        return replace(result, conflicts=unresolved, has_markers=True)
    layers = capture_layers(parent, clone) if parent else ()
    base = layers[-1].commit if layers else target.tip
    commit_count = int(repository.run_git("rev-list", "--count", base, f"^{snapshot.head}").text)
    needs_rebase = any(commit != base for commit in history.removed_bases) or bool(layers and commit_count)
    if not (commit_count or needs_rebase):
        if layers:  # the parent's files may differ although its work doesn't
            record_layers(clone, layers)
        return result
    merged = merge_new_work(repository, base, snapshot, history, pane_first=True)
    if merged.conflicts and not resolve:
        return replace(result, conflicts=merged.conflicts)
    tree, conflicts = (
        label_conflict_markers(repository, merged, snapshot.tree, result.parent),
        merged.conflicts,
    )
    check_submodule_commits_available(clone, repository.diff_trees(snapshot.tree, tree))
    create_checkpoint(clone, "sync", snapshot=snapshot)
    head = _create_merged_head(repository, snapshot.head, target, base, history, user_environment)
    index_tree = _compute_merged_index(repository, snapshot.head, head)
    revisions = [head, repository.create_commit(tree, head), repository.create_commit(index_tree, head)]
    common_directory = get_git_directories(clone.source)[1]
    copy_objects(clone.path / ".git", common_directory, revisions, repository.object_directory)
    raise_if_cancelled()
    if parent:
        import_base(clone, base, parent.clone)
    # Write the files before moving HEAD: after a crash here, they only have changes that the target has too.
    check_out_tree(clone, tree, expected=snapshot.tree)
    if run_git(clone.path, "rev-parse", "HEAD").text != snapshot.head:
        raise PreconditionError(
            "The clone got a new commit during the sync.", hint="Sync again.", code="clone_changed"
        )
    if conflicts:
        resolving_marker.touch()
    else:
        resolving_marker.unlink(missing_ok=True)
    if parent:
        record_layers(clone, layers)
    elif position.base:
        run_git(clone.path, "update-ref", "-d", PARENT_REF)
    move_head(clone.path, head, f"sync with {result.parent or target.name}")
    if index_tree != head:
        run_git(clone.path, "read-tree", "--reset", index_tree)
    _update_target_refs(clone, target)
    return replace(
        result,
        commit_count=commit_count,
        conflicts=conflicts,
        has_markers=bool(conflicts),
        rebased=needs_rebase,
        unstacked=bool(position.base and not parent),
    )


def fetch_target(clone: Clone, user_environment: Mapping[str, str]) -> str:
    """Fetch the target's remote branch. Return a warning if the local one stays behind it."""
    check_has_own_clone(clone, "sync")
    target, record = resolve_target(clone), load_record(clone)
    if record.is_continuing(clone.target) and record.head:
        pull_branch(clone.source, record, record.head, user_environment)
        return ""
    fetched = fetch_branch(clone.source, find_remote_branch(clone.source, target), user_environment)
    commit_count = int(run_git(clone.source, "rev-list", "--count", fetched.tip, f"^{target.ref}").text)
    if not commit_count:
        return ""
    return (
        f"{target.name} is {format_count(commit_count, 'commit')} behind {fetched.name}. "
        f"Pull it, or retarget to {fetched.name}."
    )


def retarget_clone(clone: Clone, branch: str) -> Clone:
    """Return `clone` with `branch` as its target. Its files don't change."""
    check_has_own_clone(clone, "retarget")
    target = resolve_branch(clone.source, branch)
    if not ScratchRepository(clone).find_merge_base(target.tip, take_snapshot(clone).head):
        raise PreconditionError(
            f"The clone shares no history with {target.name}.",
            hint="Choose another branch.",
            code="unrelated_histories",
        )
    return replace(clone, target=target.name)


def _create_merged_head(
    repository: ScratchRepository,
    head: str,
    target: Branch,
    base: str,
    history: SharedHistory,
    user_environment: Mapping[str, str],
) -> str:
    """Return a descendant of `base` that has, as far as possible, only the committed changes of `head`.

    It is a merge of both histories, or a rebase for a child, or if the target has lost commits of `head`.
    """
    if repository.has_ancestor(base, head):
        return base
    if (record := history.merge_record) and repository.has_ancestor(record.snapshot_commit, head):
        tree = repository.get_tree(base)
    else:
        committed = Snapshot(repository.get_tree(head), head)
        tree, conflicts = merge_with_shared_history(
            repository, base, committed, history._replace(merge_record=None)
        )
        if conflicts and record:
            tree, conflicts = merge_with_shared_history(repository, base, committed, history)
        # Markers are never committed: these paths get the target's content, and differ in the worktree.
        tree = repository.take_paths(tree, conflicts, base)
    if history.removed_bases or base != target.tip:
        commits, message = list_new_commits(repository, head, target.tip), f"Sync with {target.name}"
        specs = replay_commits(repository, commits, base, tree, message, excluded_paths=())
        return commit_directly(repository, specs, base, "", user_environment, may_sign=False)
    options = ("--no-gpg-sign", "-p", head, "-p", target.tip, "-m", f"Merge {target.name}")
    return repository.run_git("commit-tree", *options, tree, user_environment=user_environment).text


def _compute_merged_index(repository: ScratchRepository, old_head: str, new_head: str) -> str:
    """Return `new_head` with the staged changes that still apply, as a tree, or `new_head` if none is."""
    staged_tree = run_git(repository.clone.path, "write-tree", allowed_statuses=(0, 128)).text
    if not staged_tree or staged_tree == repository.get_tree(old_head):
        return new_head
    tree, conflicts = repository.apply_change(old_head, staged_tree, onto=new_head)
    return repository.take_paths(tree, conflicts, new_head)


def _update_target_refs(clone: Clone, target: Branch) -> None:
    """Update the refs for `target` in `clone`, so that the agent's `git diff main` is correct."""
    tracking_ref = target.ref if target.remote else f"refs/remotes/{SOURCE_REMOTE}/{target.name}"
    command = ("rev-list", "-1", target.ref, f"^{tracking_ref}", "--")
    has_local_commits = bool(run_git(clone.path, *command, allowed_statuses=(0, 128)).stdout)
    run_git(clone.path, "update-ref", tracking_ref, target.tip)
    if not target.remote:
        # Forced, as the target may have been rewritten. git rejects the update, as it should, if the agent
        # has that branch checked out or has committed to it.
        refspec = f"{'' if has_local_commits else '+'}{target.tip}:{target.ref}"
        run_git(clone.path, "fetch", *QUIET_FETCH, ".", refspec, allowed_statuses=(0, 1, 128))
