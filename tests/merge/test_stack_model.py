"""Random stacks and batches, some killed midway, compared with branches and merges in plain git."""

import os
import signal

import pytest

from nonet.merge.log import read_merge_log
from nonet.merge.undo import undo_merge
from nonet.model.merge import MergeStatus
from tests.merge.test_model import SEEDS, MergeModel
from tests.support.clone_fixture import CloneFixture, capture_state, commit_project_file, merge_batch
from tests.support.crashes import kill_after_writes, run_in_child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

STEP_COUNT = 24
MAX_PANES = 6


class StackModel(MergeModel):
    """A child is a branch of its parent's branch. The check fails on a file named `bad`."""

    def __init__(self, source, directory, seed):
        commit_project_file(source, 'check = "! test -e bad"')
        super().__init__(source, directory, seed)
        self.pending_parents = {}
        """Each child's parent, until that lands."""

    def prepare_base(self, parent):
        """Point the branch `base` at `parent` merged with the target. Return False on a conflict."""
        self.oracle.run_git("switch", "--force-create", "base", parent.name)
        return parent not in self.pending_parents and not self.merge_in_oracle("base", "main")

    def create_child(self, parent):
        if len(self.panes) < MAX_PANES and self.prepare_base(parent):
            self.panes.append(child := CloneFixture(self.source, f"child{len(self.panes)}", parent=parent))
            self.oracle.run_git("branch", child.name, "base")
            self.pending_parents[child] = parent
            self.undoable.clear()
            assert child.take_snapshot().tree == self.get_tree(child.name)
            self.edit_pane(child)

    def toggle_failure(self, pane):
        self.oracle.run_git("switch", pane.name)
        for repository in (pane, self.oracle):
            path = repository.path / "bad"
            path.unlink() if path.exists() else path.write_text("bad\n")
        self.oracle.commit_files("Toggle")

    def sync_pane(self, pane):
        parent = self.pending_parents.get(pane)
        if parent and not self.prepare_base(parent):
            return
        self.undoable.clear()
        conflicts = self.merge_in_oracle(pane.name, "base" if parent else "main")
        assert pane.sync_with_target().conflicts == conflicts
        assert pane.take_snapshot().tree == self.get_tree(pane.name)

    def merge_in_order(self, pane):
        """Merge `pane` in the oracle as a lone merge would, and return the status to expect."""
        before = self.oracle.run_git("rev-parse", "main")
        if pane in self.pending_parents:
            return MergeStatus.REFUSED
        if self.merge_in_oracle("main", pane.name):
            return MergeStatus.CONFLICT
        is_empty, fails = self.get_tree("main") == self.get_tree(before), (self.oracle.path / "bad").exists()
        if is_empty or fails:
            self.oracle.run_git("reset", "--hard", before)
            return MergeStatus.EMPTY if is_empty else MergeStatus.FAILED
        self.pending_parents = {
            child: parent for child, parent in self.pending_parents.items() if parent is not pane
        }
        return MergeStatus.LANDED

    def merge_batch(self, _):
        panes = [pane for pane in self.panes if self.random.random() < 0.7 and self.has_decided_order(pane)]
        keep_going, old_tip, statuses = self.random.random() < 0.5, self.source.head, []
        before = self.oracle.run_git("rev-parse", "main"), self.pending_parents
        for pane in panes:
            is_stopped = not keep_going and not {MergeStatus.LANDED, MergeStatus.EMPTY} >= set(statuses)
            statuses.append(MergeStatus.SKIPPED if is_stopped else self.merge_in_order(pane))
        if panes and self.random.random() < 0.3:
            merge_until_killed(panes, self.random.randrange(1, 12 * len(panes)), keep_going=keep_going)
        if panes and self.source.head == old_tip:
            assert [attempt.status for attempt in merge_batch(panes, keep_going=keep_going)] == statuses
        if MergeStatus.LANDED in statuses:
            self.undoable.append(before)

    def has_decided_order(self, pane):
        """Return False for a child whose parent has no work, which plain git has no rule for."""
        return pane not in self.pending_parents or not self.pending_parents[pane].compute_preview().empty

    def undo_last_merge(self, _):
        if self.undoable:
            undo_merge(self.source.path, os.environ)
            tip, self.pending_parents = self.undoable.pop()
            self.oracle.run_git("switch", "--force-create", "main", tip)


def merge_until_killed(panes, write_count, **options):
    def run_batch():
        kill_after_writes(write_count, ("merge", "unpack-objects", "update-ref"))
        merge_batch(panes, **options)
        return 0

    return run_in_child(run_batch)


@pytest.mark.parametrize("seed", SEEDS)
def test_stacks_and_batches_equal_git_merge(source, tmp_path, seed):
    model = StackModel(source, tmp_path / "oracle", seed)
    weights = {
        model.edit_pane: 8,
        model.commit_pane: 2,
        model.create_child: 4,
        model.sync_pane: 3,
        model.merge_batch: 4,
        model.toggle_failure: 1,
        model.commit_target: 1,
        model.undo_last_merge: 1,
    }
    for action in model.random.choices(list(weights), list(weights.values()), k=STEP_COUNT):
        pane = model.random.choice(model.panes)
        print(action.__name__, pane.name)
        action(pane)
        if action in (model.merge_batch, model.undo_last_merge):
            assert source.run_git("rev-parse", "HEAD^{tree}") == model.get_tree("main")
            assert source.run_git("status", "--porcelain") == ""


def test_batch_of_a_stack_is_atomic_when_killed_at_each_step(source):
    parent = CloneFixture(source, "api", {"api": "api\n"})
    panes = [parent, CloneFixture(source, "ui", {"api": "ui\n"}, parent=parent)]
    old_state, outcomes = capture_state(source), set()

    for step in range(1, 100):
        status = merge_until_killed(panes, step)
        is_merged = source.head not in old_state[0]
        assert source.run_git("status", "--porcelain") == ""
        assert source.read_file("api") == "ui\n" if is_merged else capture_state(source) == old_state
        landed = [
            attempt.pane for attempt in read_merge_log(source.path, 9) if attempt.status is MergeStatus.LANDED
        ]
        assert landed == (["api", "ui"] if is_merged else [])
        assert [pane.compute_preview().empty for pane in panes] == [is_merged, is_merged]
        outcomes.add((status, is_merged))
        if is_merged:
            undo_merge(source.path, os.environ)
        if status != -signal.SIGKILL:
            break

    assert outcomes == {(-signal.SIGKILL, False), (-signal.SIGKILL, True), (0, True)}
