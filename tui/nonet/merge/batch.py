"""Lands the work of several panes on one branch: a commit for each, one check, and one update of the branch.

A single merge is a batch of one.
"""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
lazy from collections.abc import Sequence

from nonet.config.project import load_project
from nonet.git.branch_update import BranchMovedError, PartialCheckoutError, fast_forward_branch
from nonet.git.command import disable_hooks
from nonet.git.merge_records import set_provisional_record
from nonet.merge.apply import replace_applied_work
from nonet.merge.bisection import find_first_failure
from nonet.merge.check import format_check_heading, has_check_passed, run_check, save_check_result
from nonet.merge.command_runner import write_log
from nonet.merge.log import begin_attempts, lock_merge_log, record_attempt
from nonet.merge.pane_merge import PaneMerge
from nonet.model.merge import CheckResult, JobProgress, MergeStatus
from nonet.sandbox.mark import is_untrusted
from nonet.util.errors import NonetError
from nonet.util.job_context import JobCancelledError, get_current_job, raise_if_cancelled

_logger = logging.getLogger(__name__)

_MAX_RETRY_COUNT = 2
"""How often a batch starts again because its branch has moved."""
_THREAD_COUNT = 2
"""For checkpoints and records. More would slow the commits, which the check waits for."""


def run_batch(merges: Sequence[PaneMerge]) -> None:
    """Land those of `merges` that pass, in order, and complete the attempt of each.

    They must have the same source and branch, and agree on whether to run the check.
    """
    with lock_merge_log(merges[0].clone.source):
        try:
            with ThreadPoolExecutor(_THREAD_COUNT) as executor:
                _Batch(merges, executor).run()
        except PartialCheckoutError:
            raise  # the attempts stay `MOVING`, so the next holder of the lock repairs the checkout
        except (NonetError, OSError) as error:  # every expected failure is reported in the attempts
            for merge in merges:
                if not merge.has_failed:
                    merge.fail(error)
        for merge in merges:
            try:
                record_attempt(merge.attempt, *merge.get_result())
            except OSError as error:  # the next holder of the lock derives the status from the branch
                _logger.warning("Can't save merge attempt %d: %s", merge.attempt.number, error)


class _Batch:
    def __init__(self, merges: Sequence[PaneMerge], executor: ThreadPoolExecutor) -> None:
        self._merges, self._executor = merges, executor
        self._source, self._branch = merges[0].clone.source, merges[0].attempt.branch

    def run(self) -> None:
        begin_attempts([merge.attempt for merge in self._merges])
        for _ in range(_MAX_RETRY_COUNT):
            with suppress(BranchMovedError):
                return self._merge_onto_current_tip()
            get_current_job().report(JobProgress(f"{self._branch} moved: starting over on its new tip"))
        return self._merge_onto_current_tip()

    def _merge_onto_current_tip(self) -> None:
        passed: list[PaneMerge] = []
        pending, first_position_failure_count = list(self._merges), 0
        try:
            while chain := self._commit_chain(passed, pending):
                passing_count = self._count_passing(passed, chain)
                passed += chain[:passing_count]
                if passing_count == len(chain):
                    break
                culprit = chain[passing_count]
                pending = pending[pending.index(culprit) + 1 :]
                first_position_failure_count += not passed
                if (
                    first_position_failure_count == 2
                    and not passed
                    and self._skip_if_broken(culprit, pending)
                ):
                    break
        finally:
            for merge in self._merges[:-1]:
                set_provisional_record(merge.clone, None)
        if passed:
            self._update_branch(passed)

    def _commit_chain(self, passed: list[PaneMerge], pending: list[PaneMerge]) -> list[PaneMerge]:
        """Commit each of `pending` after `passed`, and return those that only the check can still stop."""
        chain: list[PaneMerge] = []
        for merge in pending:
            merge.reset()
        for merge in pending:
            raise_if_cancelled()
            if blocker := self._find_blocker(merge):
                merge.result = (
                    MergeStatus.SKIPPED,
                    f"Not merged: the queue stopped at {blocker.attempt.pane}.",
                )
                continue
            # A rewritten commit is recognised by its author date, so no two of a batch may share one.
            author_time = int(time.time()) + self._merges.index(merge) if len(self._merges) > 1 else None
            try:
                merge.create_commit([*passed, *chain], self._executor, author_time)
                if not merge.result and self._has_later_descendant(merge):
                    set_provisional_record(merge.clone, merge.build_record())
            except JobCancelledError:
                raise
            except (NonetError, OSError) as error:
                merge.fail(error)
            if not merge.result:
                chain.append(merge)
        return chain

    def _find_blocker(self, merge: PaneMerge) -> PaneMerge | None:
        """Return the first merge of the same request that failed, unless that request keeps going."""
        same_group = (other for other in self._merges if other.stop_group == merge.stop_group != "")
        return next((other for other in same_group if other.has_failed), None)

    def _has_later_descendant(self, merge: PaneMerge) -> bool:
        return any(
            merge.clone.id in other.base_clone_ids for other in self._merges[self._merges.index(merge) + 1 :]
        )

    def _count_passing(self, passed: list[PaneMerge], chain: list[PaneMerge]) -> int:
        """Return the length of a prefix of `chain` that passes the check. Fail the merge that follows it."""
        if not chain[0].needs_check:
            return len(chain)
        failures: dict[int, CheckResult] = {}

        def check_prefix(index: int) -> bool:
            names = [merge.attempt.pane for merge in (*passed, *chain[: index + 1])]
            result = self._check_commit(chain[index], chain[index].attempt.commit, names)
            if result and not result.passed:
                failures[index] = result
            elif result and len(names) == 1:
                save_check_result(chain[index].clone, result)
            return index not in failures

        if check_prefix(len(chain) - 1):
            return len(chain)
        index = find_first_failure(len(chain), check_prefix)
        save_check_result(chain[index].clone, failures[index])
        chain[index].result = MergeStatus.FAILED, failures[index].detail
        return index

    def _check_commit(self, merge: PaneMerge, commit: str, names: list[str]) -> CheckResult | None:
        """Check `commit`, which has the work of `names`. Return None if its tree has already passed."""
        project, tree = load_project(self._source), merge.repository.get_tree(commit)
        if has_check_passed(self._source, project, tree):
            return None
        if len(self._merges) > 1:
            write_log(merge.attempt.log, format_check_heading(self._branch, names))
        with merge.open_checkout(commit) as checkout:
            return run_check(checkout, project, tree)

    def _skip_if_broken(self, culprit: PaneMerge, pending: list[PaneMerge]) -> bool:
        """Skip `pending` if the branch fails the check by itself: a search would blame each in turn."""
        result = self._check_commit(culprit, culprit.attempt.before, []) if pending else None
        if result is None or result.passed:
            return False
        for merge in pending:
            merge.reset()
            merge.result = MergeStatus.SKIPPED, f"Not merged: {self._branch} fails the check by itself."
        return True

    def _update_branch(self, merges: list[PaneMerge]) -> None:
        first, last = merges[0], merges[-1]
        notes = [merge.wait_for_checkpoint() for merge in merges]
        raise_if_cancelled()
        last.deliver_objects()
        # The records are saved first, and apply only once the branch has the commits: a crash loses none.
        for merge in self._merges:
            if merge in merges:
                record_attempt(merge.attempt, MergeStatus.MOVING)
            elif merge.has_failed:
                record_attempt(merge.attempt, *merge.get_result())
        branch, environment = first.plan.branch, first.user_environment
        if any(is_untrusted(merge.clone.path) for merge in merges):  # `post-merge` would run its code.
            environment = disable_hooks(environment)
        try:
            list(self._executor.map(PaneMerge.save_record, merges))
            with ExitStack() as stack:
                for merge in merges:
                    stack.enter_context(replace_applied_work(merge.clone, branch))
                old_tip = branch.tip if branch else None
                fast_forward_branch(self._source, self._branch, old_tip, last.attempt.commit, environment)
        except NonetError, OSError:
            for merge in merges:
                merge.revoke_record()
            raise
        for merge, note in zip(merges, notes, strict=True):
            merge.mark_landed(note)
