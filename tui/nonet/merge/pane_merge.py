"""One pane's part of a batch: plans its merge, validates it and commits it, without changing the source."""

from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
lazy from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.untrusted_code import check_code_approved
from nonet.config.project import check_trusted, is_trusted, load_project
from nonet.git.branch_update import (
    check_worktree_unobstructed,
)
from nonet.git.checkpoint_store import get_checkpoint_store_path
from nonet.git.clone import get_pane_branch_name
from nonet.git.clone_metadata import get_copied_paths
from nonet.git.commits import (
    CommitSpec,
    build_squash_message,
    clean_commit_message,
    list_new_commits,
    replay_commits,
)
from nonet.git.conflict_markers import find_files_with_sync_markers
from nonet.git.content_scan import find_secrets_in_commits, scan_changes
from nonet.git.lfs_submodules import check_submodule_commits_published, copy_lfs_objects
from nonet.git.live_objects import share_objects
from nonet.git.merge_plan import MergePlan, plan_branch, plan_merge
from nonet.git.merge_preview import compute_merge_preview, merge_own_work
from nonet.git.merge_records import (
    MergeRecord,
    describe_target_merge,
    is_snapshot_superseded,
    mark_undone,
    save_merge_record,
)
from nonet.git.object_delivery import deliver_objects
from nonet.git.repository import (
    Branch,
    check_branch_name,
    get_git_directories,
)
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.git.stack import load_stack
from nonet.git.unmerged import find_unmerged_work
from nonet.git.worktree_safety import check_no_operation_in_progress
from nonet.merge.apply import list_replaceable_paths
from nonet.merge.check_clone import CheckClone, CommandFailedError, open_check_clone
from nonet.merge.command_runner import write_log
from nonet.merge.commit import check_git_identity, commit_directly, commit_with_hooks, find_commit_hooks
from nonet.merge.log import (
    create_attempt,
    describe_merged_attempt,
    iter_attempts,
)
from nonet.model.clone import Snapshot, format_unmerged_work
from nonet.model.merge import (
    BatchItem,
    MergeMode,
    MergeStatus,
)
from nonet.util.errors import NonetError, PreconditionError, format_error
from nonet.util.job_context import JobCancelledError
from nonet.util.text import format_list, format_paths


class PaneMerge:
    """The stages of one attempt. They fill in `attempt`, and set `result` once it has ended."""

    def __init__(self, item: BatchItem, snapshot: Snapshot, remote_base: Branch | None = None) -> None:
        """`remote_base` is the remote branch that a pull request is for."""
        self.merge_input, self.options, self.user_environment, self.stop_group = item
        self.clone, self.snapshot, self.remote_base = item.merge_input.clone, snapshot, remote_base
        branch = self.clone.target
        if self.options.mode is not MergeMode.MERGE:
            branch = self.options.branch or get_pane_branch_name(self.merge_input.name)
        self.attempt = create_attempt(self.clone, self.merge_input.name, self.options.mode, branch)
        self.result: tuple[MergeStatus, str] | None = None
        self.needs_check = False
        self.changed_paths: set[bytes] = set()
        self._earlier: Sequence[PaneMerge] = ()
        """The merges whose commits precede this one's, and are not yet on the branch."""
        self._checkpoint: Future[tuple[str, str]] | None = None

    @cached_property
    def repository(self) -> ScratchRepository:
        return ScratchRepository(self.clone)

    @cached_property
    def _hooks_directory(self) -> Path | None:
        """The directory of the user's commit hooks, if any. Raise if git has no identity to commit with."""
        if self._earlier and self._earlier[-1].user_environment == self.user_environment:
            return self._earlier[-1]._hooks_directory
        check_git_identity(self.clone.source, self.user_environment)
        return find_commit_hooks(self.clone.source, self.user_environment)

    @cached_property
    def base_clone_ids(self) -> set[str]:
        """The clones whose unmerged work this one started from."""
        stack = load_stack(self.clone)
        return {layer.owner for layers in (*stack.bases, stack.origins) for layer in layers}

    @property
    def has_failed(self) -> bool:
        return self.result is not None and self.result[0] not in (MergeStatus.LANDED, MergeStatus.EMPTY)

    @property
    def _old_tip(self) -> str:
        """The commit of the source that the batch builds on."""
        return (self._earlier[0] if self._earlier else self).attempt.before

    def get_result(self) -> tuple[MergeStatus, str]:
        assert self.result, "Every path through a batch ends each of its merges."
        return self.result

    def fail(self, error: NonetError | OSError) -> None:
        if isinstance(error, JobCancelledError):
            self.result = MergeStatus.CANCELLED, str(error)
        elif isinstance(error, CommandFailedError):
            self.result = MergeStatus.FAILED, str(error)
        else:
            self.result = MergeStatus.REFUSED, format_error(error)

    def reset(self) -> None:
        """Discard the commit and the result, which were for another parent commit."""
        attempt, self.result = self.attempt, None
        attempt.before = attempt.tree = attempt.commit = attempt.subject = ""
        attempt.paths, attempt.has_secrets = (), False

    def create_commit(
        self, earlier: Sequence[PaneMerge], executor: Executor, author_time: int | None
    ) -> None:
        """Create `attempt.commit` after the commits of `earlier`, or else set `result`, or raise.

        `executor` creates the checkpoint meanwhile.
        """
        attempt, self._earlier, onto = self.attempt, earlier, ""
        check_code_approved(self.clone)
        check_no_operation_in_progress(self.clone.path, "The clone")
        _check_snapshot_complete(self.snapshot)
        attempt.snapshot = self.repository.create_commit(self.snapshot.tree, self.snapshot.head)
        if earlier:
            onto = earlier[-1].attempt.commit
            share_objects(earlier[-1].repository, self.repository, onto, self._old_tip)
        if self.options.mode is MergeMode.MERGE:
            self.plan = plan = plan_merge(self.repository, self.snapshot, onto)
        else:
            check_branch_name(self.clone.source, attempt.branch)
            self.plan = plan = plan_branch(
                self.repository, self.snapshot, attempt.branch, self.remote_base, onto
            )
        attempt.before, attempt.new_branch = plan.before, plan.branch is None and not earlier
        self.result = self._validate_plan(plan)
        if self.result:
            return
        self._checkpoint = self._checkpoint or executor.submit(self._create_checkpoint)
        environment = self.user_environment
        if author_time:
            environment = {"GIT_AUTHOR_DATE": f"@{author_time}", **environment}
        if not self._commit_plan(plan, environment):
            self.result = (
                MergeStatus.REFORMATTED,
                f"A hook changed {format_paths(attempt.paths)} after the review.",
            )

    def _create_checkpoint(self) -> tuple[str, str]:
        """Return the checkpoint's tree, and a note on the work that no snapshot has."""
        # A reviewed snapshot may be old or partial, and the checkpoint must have all current files.
        snapshot = None if self.options.is_reviewed else self.snapshot
        tree = create_checkpoint(self.clone, "merge", snapshot=snapshot).tree
        return tree, format_unmerged_work(find_unmerged_work(self.clone))

    def wait_for_checkpoint(self) -> str:
        """Return a note on the work that no snapshot has, once the checkpoint is stored."""
        assert self._checkpoint
        return self._checkpoint.result()[1]

    @contextmanager
    def open_checkout(
        self, commit: str, environment: Mapping[str, str] | None = None
    ) -> Iterator[CheckClone]:
        """Yield the clone for hooks and the check, with `commit` checked out."""
        earlier_clones = [merge.clone for merge in self._earlier]
        with open_check_clone(
            self.repository,
            environment or self.user_environment,
            self.attempt.log,
            earlier_clones,
        ) as checkout:
            checkout.check_out_commit(self.attempt.branch, commit, self._old_tip)
            yield checkout

    def _validate_plan(self, plan: MergePlan) -> tuple[MergeStatus, str] | None:
        """Return a final status, or raise, if `plan` can't be merged regardless of hooks and checks."""
        repository, attempt = self.repository, self.attempt
        if is_snapshot_superseded(repository, plan.before, self.snapshot):
            raise PreconditionError(
                "Newer work of this pane has landed since that snapshot was taken.",
                hint="Review it again.",
                code="snapshot_superseded",
            )
        self._check_parent_landed(plan)
        tree, attempt.paths = plan.merged
        if attempt.paths:
            return self._describe_conflict(plan)
        changes = repository.diff_trees(plan.before, tree)
        if not changes:
            if unmerged := format_unmerged_work(find_unmerged_work(self.clone)):
                return MergeStatus.EMPTY, f"Nothing to merge. {unmerged}"
            branch = plan.branch or plan.target
            return MergeStatus.EMPTY, f"Nothing to merge: {branch.name} has all of its work."
        may_be_empty = not self.options.is_reviewed and not any(change.new.mode for change in changes)
        if may_be_empty and not repository.run_git("ls-tree", "--full-tree", tree).stdout:
            raise PreconditionError(
                "That would delete every file.",
                hint="See `nonet checkpoints`, or merge it from the review.",
                code="deletes_all_files",
            )
        scan = scan_changes(repository.path, changes)
        if scan.may_have_sync_markers and (
            paths := find_files_with_sync_markers(repository, plan.before, tree)
        ):
            attempt.paths = paths
            return MergeStatus.CONFLICT, f"Conflict markers from a sync are still in {format_paths(paths)}."
        if scan.marker_paths and not self.options.is_reviewed:
            raise PreconditionError(
                f"There are conflict markers in {format_paths(scan.marker_paths)}.",
                hint="Resolve them, or if they are intended, merge from the review or with --snapshot.",
                code="conflict_markers",
            )
        check_submodule_commits_published(repository, changes)
        # The earlier merges have validated their own paths.
        earlier_paths = {path for merge in self._earlier for path in merge.changed_paths}
        self.changed_paths = {change.path for change in changes}
        changes = [change for change in changes if change.path not in earlier_paths]
        applied_paths = list_replaceable_paths(self.clone, plan.branch, changes)
        check_worktree_unobstructed(self.clone.source, plan.branch, changes, applied_paths)
        return None

    def _check_parent_landed(self, plan: MergePlan) -> None:
        """Raise if the pane is a child whose parent has work that the branch lacks."""
        if not plan.position.parent:
            return
        parent, name = self.merge_input.get_parent(plan.position.parent.owner), self.merge_input.name
        if not compute_merge_preview(live := parent.clone.as_live(), take_snapshot(live)).empty:
            cause, hint = "which has not landed", f"Merge both: nonet merge {name} --stack"
        elif self.repository.diff_trees(plan.before, plan.position.onto):
            cause = "which no longer has the work that it builds on"
            hint = f"To drop that work, sync {name}. To keep it, remove {parent.name}."
        else:
            return
        raise PreconditionError(
            f"{name} is stacked on {parent.name}, {cause}.", hint=hint, code="parent_not_landed"
        )

    def _describe_conflict(self, plan: MergePlan) -> tuple[MergeStatus, str]:
        """Return `CONFLICT` if a sync can resolve the conflict, which requires it to be with the target."""
        paths, branch = format_paths(self.attempt.paths), plan.branch or self.remote_base or plan.target
        target = plan.target
        if (plan.branch is target or plan.before == target.tip) or merge_own_work(
            self.repository, target.tip, self.snapshot
        ).merged.conflicts:
            return MergeStatus.CONFLICT, f"It conflicts with {target.name} in {paths}."
        name = self.attempt.branch if self._earlier else branch.name
        hint = f"Retarget the pane to {name}, sync it with --resolve, and retarget it back."
        return MergeStatus.REFUSED, f"It conflicts with {name} in {paths}. {hint}"

    def _build_commit_specs(self, plan: MergePlan) -> list[CommitSpec]:
        commits = list_new_commits(self.repository, self.snapshot.head, plan.before, plan.target.tip)
        squashed_commits = [] if self.options.keep_commits else commits
        message = clean_commit_message(self.options.message) or build_squash_message(
            squashed_commits, self.merge_input.prompt, self.merge_input.name
        )
        tree = plan.merged.tree
        if not self.options.keep_commits:
            return [CommitSpec(tree, message)]
        return replay_commits(
            self.repository, commits, plan.before, tree, message, excluded_paths=get_copied_paths(self.clone)
        )

    def _commit_plan(self, plan: MergePlan, environment: Mapping[str, str]) -> bool:
        """Create `attempt.commit`. Return False if a hook changed files that need approval."""
        repository, attempt, source = self.repository, self.attempt, self.clone.source
        project, tree = load_project(source), plan.merged.tree
        self.needs_check = self.options.check and bool(project.check_script)
        if self.needs_check:
            check_trusted(source, *project.commands.values())
        if self.options.accept:
            attempt.commit = self._find_accepted_commit(plan)
        elif hooks_directory := self._hooks_directory:
            with self.open_checkout(repository.create_commit(tree, plan.before), environment) as checkout:
                if is_trusted(source, project.setup_script):
                    checkout.run_setup(project, tree)
                attempt.commit = commit_with_hooks(
                    checkout, hooks_directory, self._build_commit_specs(plan), plan.before, plan.second_parent
                )
            attempt.paths = tuple(change.path for change in repository.diff_trees(tree, attempt.commit))
        else:
            specs = self._build_commit_specs(plan)
            attempt.commit = commit_directly(repository, specs, plan.before, plan.second_parent, environment)
        attempt.tree = tree
        parents = list(filter(None, [plan.before, plan.second_parent]))
        attempt.subject = repository.list_commits(attempt.commit, parents)[0].subject.strip()
        if not self.options.allow_secrets:
            self._check_no_secrets(plan)
        if attempt.paths:
            patch = repository.run_git("diff-tree", "--patch", "--text", tree, attempt.commit).stdout
            write_log(attempt.log, patch)
        return not attempt.paths

    def _check_no_secrets(self, plan: MergePlan) -> None:
        parents = filter(None, [plan.before, plan.second_parent])
        if secrets := find_secrets_in_commits(self.repository, self.attempt.commit, parents):
            self.attempt.has_secrets = True
            # Each client adds its own hint.
            raise PreconditionError(
                f"It adds what looks like a secret: {format_list(secrets, 3)}.", code="secret_detected"
            )

    def _find_accepted_commit(self, plan: MergePlan) -> str:
        """Return the reformatted commit of attempt `options.accept`, if it has the same inputs as `plan`."""
        expected = (MergeStatus.REFORMATTED, self.attempt.clone, plan.before, plan.merged.tree)
        for earlier in iter_attempts(self.attempt.source):
            actual = (earlier.status, earlier.clone, earlier.before, earlier.tree)
            if earlier.number == self.options.accept and actual == expected:
                return earlier.commit
        raise PreconditionError(
            "The work or its target has changed since the hook ran.",
            hint="Merge again to see what it does now.",
            code="attempt_outdated",
        )

    def deliver_objects(self) -> None:
        """Copy the objects of this commit, and of those before it in the batch, to the source."""
        repository, commit, source = self.repository, self.attempt.commit, self.clone.source
        common_directory, merges = get_git_directories(source)[1], (*self._earlier, self)
        for merge in merges:
            changes = merge.repository.diff_trees(merge.attempt.before, merge.attempt.commit)
            copy_lfs_objects(merge.repository, changes, common_directory)
        parents = filter(None, [self._old_tip, *(merge.plan.second_parent for merge in merges)])
        # The checkpoint has just packed most objects, and git copies packed objects without recompressing.
        checkpoint_objects = get_checkpoint_store_path(source) / "objects"
        deliver_objects(repository, common_directory / "objects", commit, parents, checkpoint_objects)

    def build_record(self) -> MergeRecord:
        assert self._checkpoint
        commits = (self.attempt.commit, self.attempt.before, self.attempt.snapshot, self.snapshot.head)
        is_target = self.plan.branch is self.plan.target
        record = describe_target_merge(self.repository, *commits) if is_target else MergeRecord(*commits)
        whole_tree = self._checkpoint.result()[0] if self.options.is_reviewed else self.snapshot.tree
        return record if whole_tree == self.snapshot.tree else replace(record, whole_tree=whole_tree)

    def save_record(self) -> None:
        save_merge_record(self.repository, self.build_record())

    def revoke_record(self) -> None:
        """Keep a later commit with the same author date from counting as a rewrite of this unused one."""
        with suppress(OSError):  # the failure that prevented the merge matters more
            mark_undone(self.clone.source, self.attempt.commit)

    def mark_landed(self, note: str) -> None:
        detail = describe_merged_attempt(self.attempt)
        self.result = MergeStatus.LANDED, f"{detail.removesuffix('.')}. {note}" if note else detail


def _check_snapshot_complete(snapshot: Snapshot) -> None:
    if snapshot.nested:
        raise PreconditionError(
            f"A merge would drop the work in {format_paths(snapshot.nested)}, a nested repository.",
            hint="Commit and push it as a submodule, remove its .git, or ignore it.",
            code="nested_repository",
        )
    if snapshot.unreadable:
        raise PreconditionError(
            f"A merge would leave out {format_paths(snapshot.unreadable)}: permission denied.",
            hint="Make it readable, or have git ignore it.",
            code="unreadable_directory",
        )
