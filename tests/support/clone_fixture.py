"""A pane's clone, handled through the plain functions, with no server."""

import os
from contextlib import contextmanager

from msgspec.structs import replace

from nonet.clones.child import create_child_clone
from nonet.clones.create import create_clone, plan_clone
from nonet.config.project import load_project, trust_commands
from nonet.git.merge_preview import compute_merge_preview
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.snapshot import take_snapshot
from nonet.merge.pipeline import merge_clone, merge_clones
from nonet.merge.sync import fetch_target, sync_clone
from nonet.model.merge import BatchItem, MergeInput, MergeOptions, MergeStatus
from nonet.util.job_context import JobContext, active_job
from tests.support.repository import Repository


class CloneFixture(Repository):
    def __init__(self, source, name="tax", files=None, prompt="", parent=None, **options):
        state = source.path.parent / "state" / name
        self.clone = plan_clone(source.path, name, name, state, **options)
        self.parents = [*parent.parents, parent] if parent else []
        if parent:
            self.clone = replace(self.clone, open_parent_ids=tuple(pane.name for pane in self.parents))
            create_child_clone(self.clone, parent.merge_input)
        else:
            create_clone(self.clone, start=options.get("start"))
        super().__init__(self.clone.path)
        self.name, self.prompt = name, prompt
        for path, content in (files or {}).items():
            self.write_file(path, content)

    @property
    def merge_input(self):
        return MergeInput(
            self.clone, self.name, self.prompt, tuple(pane.merge_input for pane in self.parents)
        )

    def take_snapshot(self):
        return take_snapshot(self.clone)

    def compute_preview(self):
        return compute_merge_preview(self.clone, self.take_snapshot())

    def list_changed_paths(self):
        """Return the paths that a review would show."""
        preview = self.compute_preview()
        return [
            os.fsdecode(change.path)
            for change in ScratchRepository(self.clone).diff_trees(preview.base, preview.tree)
        ]

    def attempt_merge(self, **options):
        return merge_clone(self.merge_input, MergeOptions(**options), dict(os.environ))

    def merge_work(self, **options):
        attempt = self.attempt_merge(**options)
        assert attempt.status is MergeStatus.LANDED, attempt.detail
        return attempt

    def fetch_target(self):
        return fetch_target(self.clone, dict(os.environ))

    def sync_with_target(self, **options):
        return sync_clone(self.merge_input, dict(os.environ), **options)


def merge_batch(panes, keep_going=False, **options):
    stop_group = "" if keep_going else "request"
    return merge_clones(
        [BatchItem(pane.merge_input, MergeOptions(**options), dict(os.environ), stop_group) for pane in panes]
    )


def make_numbered_lines(**changed):
    """Return twenty numbered lines. `l3="x"` replaces the third."""
    return "".join(f"{changed.get(f'l{number}', number)}\n" for number in range(1, 21))


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def install_hook(source, name, body):
    write_script(source.path / ".git/hooks" / name, body)


def commit_project_file(source, toml):
    """Commit a `.nonet.toml`, and approve its commands."""
    source.commit_files("Configure", {".nonet.toml": toml})
    trust_commands(source.path, *load_project(source.path).commands.values())


def capture_state(repository):
    """Return the branch, its tip, the index and the content of every file."""
    root = repository.path
    files = (
        path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts and path.is_file()
    )
    return (
        repository.run_git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"),
        repository.run_git("ls-files", "--stage"),
        {str(path.relative_to(root)): path.read_bytes() for path in files},
    )


@contextmanager
def run_as_job(report):
    """Run as the worker would. `report` receives the job context and each value."""
    context = JobContext()
    context.report = lambda value: report(context, value)
    token = active_job.set(context)
    try:
        yield context
    finally:
        active_job.reset(token)
