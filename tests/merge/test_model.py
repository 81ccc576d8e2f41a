"""Random edits, commits, merges, syncs, rewinds and undos in several panes, compared with plain git.

nonet squashes, and leaves work uncommitted, yet must produce the same files and the same conflicts.
"""

import os
import random

import pytest

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.reset import rewind_clone
from nonet.merge.undo import undo_merge
from nonet.model.merge import MergeStatus
from tests.support.clone_fixture import CloneFixture, make_numbered_lines
from tests.support.repository import Repository

SEEDS = range(int(os.environ.get("NONET_MODEL_SEEDS", "2")))
STEP_COUNT = 40
FILES = ("one", "two", "lib/three")


class MergeModel:
    """Each pane is a branch of the oracle repository, and each merge is a `git merge` there."""

    def __init__(self, source, directory, seed):
        self.random, self.source = random.Random(seed), source
        source.commit_files("Files", {name: make_numbered_lines(l1=name) for name in FILES[:2]})
        source.run_git("clone", "-c", "maintenance.auto=false", ".", str(directory))
        self.oracle = Repository(directory)
        self.oracle.run_git("config", "merge.renames", "false")
        source.run_git("config", "merge.renames", "false")
        self.panes = [CloneFixture(source, name) for name in ("a", "b", "c")]
        self.checkpoints = {pane.name: [] for pane in self.panes}
        self.undoable = []
        for pane in self.panes:
            self.oracle.run_git("branch", pane.name)

    def get_tree(self, branch):
        return self.oracle.run_git("rev-parse", f"{branch}^{{tree}}")

    def edit_file(self, repository, branch):
        name = self.random.choice(FILES)
        path = repository.path / name
        self.oracle.run_git("switch", branch)
        if path.exists() and self.random.random() < 0.08:
            path.unlink()
            (self.oracle.path / name).unlink()
        else:
            lines = (
                repository.read_file(name) if path.exists() else make_numbered_lines(l1=name)
            ).splitlines()
            lines[self.random.randrange(1, len(lines), 3)] = f"{branch} {self.random.random()}"
            for destination in (repository, self.oracle):
                destination.write_file(name, "\n".join(lines) + "\n")
        self.oracle.commit_files(f"Edit {self.random.random()}")

    def merge_in_oracle(self, branch, other):
        """Merge `other` into `branch`. On a conflict, abort and return the conflicting paths."""
        self.oracle.run_git("switch", branch)
        self.oracle.run_git("merge", "--no-ff", "--no-edit", other, check=False)
        conflicts = self.oracle.run_git("diff", "--name-only", "--diff-filter=U").encode().split()
        if conflicts:
            self.oracle.run_git("merge", "--abort")
        return tuple(conflicts)

    def edit_pane(self, pane):
        self.edit_file(pane, pane.name)

    def commit_pane(self, pane):
        pane.commit_files("Work")

    def commit_target(self, _):
        self.edit_file(self.source, "main")
        self.source.commit_files("User")
        self.undoable.clear()

    def merge_pane(self, pane):
        before = self.oracle.run_git("rev-parse", "main")
        conflicts = self.merge_in_oracle("main", pane.name)
        is_empty = not conflicts and self.get_tree("main") == self.get_tree(before)
        attempt = pane.attempt_merge(keep_commits=self.random.random() < 0.2)
        expected = (
            MergeStatus.CONFLICT if conflicts else MergeStatus.EMPTY if is_empty else MergeStatus.LANDED
        )
        assert (attempt.status, attempt.paths) == (expected, conflicts), attempt.detail
        if expected is MergeStatus.LANDED:
            self.undoable.append(before)
        else:
            self.oracle.run_git("reset", "--hard", before)

    def sync_pane(self, pane):
        # A clone that has synced an undone squash can't identify its changes, as the oracle's branch can.
        self.undoable.clear()
        # Plain git has no rewind that preserves the changes of a sync.
        self.checkpoints[pane.name].clear()
        conflicts = self.merge_in_oracle(pane.name, "main")
        assert pane.sync_with_target(resolve=True).conflicts == conflicts
        if conflicts:
            self.oracle.run_git("merge", "main", check=False)
            for name in map(os.fsdecode, conflicts):
                for destination in (pane, self.oracle):
                    destination.write_file(name, make_numbered_lines(l1=name, l2=f"resolved by {pane.name}"))
            self.oracle.commit_files("Resolve")

    def end_turn(self, pane):
        self.checkpoints[pane.name].append(
            (create_checkpoint(pane.clone, "turn").id, self.get_tree(pane.name))
        )

    def rewind_pane(self, pane):
        if self.checkpoints[pane.name]:
            id, tree = self.random.choice(self.checkpoints[pane.name])
            rewind_clone(pane.clone, id)
            self.oracle.run_git("switch", pane.name)
            self.oracle.run_git("read-tree", "--reset", "-u", tree)
            self.oracle.commit_files("Rewind")

    def undo_last_merge(self, _):
        if self.undoable:
            undo_merge(self.source.path, os.environ)
            self.oracle.run_git("switch", "main")
            self.oracle.run_git("reset", "--hard", self.undoable.pop())


@pytest.mark.parametrize("seed", SEEDS)
def test_results_equal_git_merge(source, tmp_path, seed):
    model, steps = MergeModel(source, tmp_path / "oracle", seed), []
    weights = {
        model.edit_pane: 9,
        model.commit_pane: 3,
        model.merge_pane: 6,
        model.sync_pane: 3,
        model.commit_target: 1,
        model.end_turn: 2,
        model.rewind_pane: 2,
        model.undo_last_merge: 2,
    }
    for action in model.random.choices(list(weights), list(weights.values()), k=STEP_COUNT):
        pane = model.random.choice(model.panes)
        steps.append(f"{action.__name__} {pane.name}")
        action(pane)
        if action in (model.merge_pane, model.undo_last_merge):
            assert source.run_git("rev-parse", "HEAD^{tree}") == model.get_tree("main"), steps
            assert source.run_git("status", "--porcelain") == ""
        if action in (model.sync_pane, model.rewind_pane):
            assert pane.take_snapshot().tree == model.get_tree(pane.name), steps


class RewriteModel:
    """Each pane is one commit on its fork point, which `git rebase --onto` moves to the rewritten target."""

    def __init__(self, source, directory, seed):
        self.random, self.source = random.Random(seed), source
        source.commit_files("Files", {name: make_numbered_lines(l1=name) for name in FILES})
        source.run_git("clone", "--shared", "-c", "maintenance.auto=false", ".", str(directory))
        self.oracle = Repository(directory)
        self.panes = [CloneFixture(source, name) for name in ("a", "b")]
        self.fork_points = {pane.name: source.head for pane in self.panes}
        self.rebase_results = {}

    def edit_file(self, repository):
        name = self.random.choice(FILES)
        lines = repository.read_file(name).splitlines()
        lines[self.random.randrange(1, len(lines), 3)] = str(self.random.random())
        repository.write_file(name, "\n".join(lines) + "\n")

    def commit_in_oracle(self, pane):
        self.oracle.run_git("checkout", "--detach", self.fork_points[pane.name])
        return self.oracle.commit_files("Work", {name: pane.read_file(name) for name in FILES})

    def rebase_in_oracle(self, pane):
        """Return the tree of the pane's work on the target and the paths in conflict. One of them is None."""
        key = (tip := self.source.head), self.fork_points[pane.name], *map(pane.read_file, FILES)
        if key not in self.rebase_results:
            self.rebase_results[key] = self.run_rebase(pane, tip)
        return self.rebase_results[key]

    def run_rebase(self, pane, tip):
        self.commit_in_oracle(pane)
        self.oracle.run_git("rebase", "--onto", tip, self.fork_points[pane.name], check=False)
        if conflicts := self.oracle.run_git("diff", "--name-only", "--diff-filter=U").encode().split():
            self.oracle.run_git("rebase", "--abort")
            return None, tuple(conflicts)
        return self.oracle.run_git("rev-parse", "HEAD^{tree}"), None

    def edit_pane(self, pane):
        self.edit_file(pane)

    def commit_pane(self, pane):
        pane.commit_files("Work")

    def commit_target(self, _):
        self.edit_file(self.source)
        self.source.commit_files("User")

    def amend_target(self, _):
        self.edit_file(self.source)
        self.source.run_git("commit", "--all", "--amend", "--no-edit")

    def drop_commit(self, _):
        if commits := self.source.run_git("rev-list", "--grep=^User$", "HEAD").split():
            commit = self.random.choice(commits)
            self.source.run_git("rebase", "--empty=keep", "--onto", f"{commit}~", commit, check=False)
            self.source.run_git("rebase", "--abort", check=False)

    def merge_pane(self, pane):
        tree, conflicts = self.rebase_in_oracle(pane)
        attempt = pane.attempt_merge()
        assert attempt.paths == (conflicts or ()), attempt.detail
        if attempt.status is MergeStatus.LANDED:
            assert self.source.run_git("rev-parse", "HEAD^{tree}") == tree
            self.fork_points[pane.name] = self.commit_in_oracle(pane)

    def sync_pane(self, pane):
        tree, conflicts = self.rebase_in_oracle(pane)
        assert pane.sync_with_target(resolve=True).conflicts == (conflicts or ())
        for name in map(os.fsdecode, conflicts or ()):
            pane.write_file(name, self.source.read_file(name))
        assert conflicts or pane.take_snapshot().tree == tree
        self.fork_points[pane.name] = self.source.head


@pytest.mark.parametrize("seed", SEEDS)
def test_results_after_rewrites_equal_rebase_onto(source, tmp_path, seed):
    model, steps = RewriteModel(source, tmp_path / "oracle", seed), []
    weights = {
        model.edit_pane: 6,
        model.commit_pane: 2,
        model.commit_target: 3,
        model.amend_target: 3,
        model.drop_commit: 2,
        model.merge_pane: 3,
        model.sync_pane: 3,
    }
    for action in model.random.choices(list(weights), list(weights.values()), k=STEP_COUNT):
        pane = model.random.choice(model.panes)
        steps.append(f"{action.__name__} {pane.name}")
        action(pane)
        tree, conflicts = model.rebase_in_oracle(pane)
        result = pane.compute_preview()
        assert result.conflicts == conflicts if conflicts else result.tree == tree, steps
