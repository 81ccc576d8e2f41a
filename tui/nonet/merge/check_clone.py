"""The persistent clone, one for each source, in which hooks and checks run.

Users know it as the landing clone. Hold `lock_merge_log` while using it.
"""

import logging
import math
import os
import re
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, override
lazy from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from nonet.clones.create import create_clone, read_source_status
from nonet.clones.ignored_files import copy_ignored_files, load_copy_patterns
from nonet.clones.untrusted_code import check_code_approved
from nonet.config.project import Project
from nonet.config.user import load_config
from nonet.diff.flags import DEPENDENCY_FILE
from nonet.git.clone import check_out, parse_submodules
from nonet.git.clone_metadata import read_source_marker
from nonet.git.command import quote_for_git, run_git
from nonet.git.config import SOURCE_REMOTE, copy_git_config
from nonet.git.lfs_submodules import copy_lfs_objects
from nonet.git.object_transfer import copy_objects
from nonet.git.repository import get_git_directories
from nonet.git.scratch_repository import ScratchRepository, diff_trees
from nonet.isolation.environment import Isolation, isolate_clone
from nonet.isolation.generated import get_environment_directory
from nonet.isolation.python_environment import list_copied_projects
from nonet.merge.command_runner import run_logged
from nonet.model.clone import Clone
from nonet.model.merge import CHECK_STAGE, JobProgress
from nonet.sandbox.mark import is_untrusted, set_temporary_clone_used
from nonet.util import storage
from nonet.util.errors import CorruptFileError, ExternalCommandError, FileSystemError
from nonet.util.filesystem import remove_directory
from nonet.util.job_context import get_current_job
from nonet.util.paths import (
    CHECK_CLONE_DIRECTORY_NAME,
    CHECK_CLONE_STATE_DIRECTORY_NAME,
    StateFile,
    get_source_directory,
)
from nonet.util.text import format_duration
lazy from nonet.sandbox.program import SandboxedProgram, build_program_sandbox_command

_logger = logging.getLogger(__name__)

_MAX_PACK_COUNT = 50
_LOW_PRIORITY_PREFIX = ("/usr/bin/nice", "-n", "19")


class CommandFailedError(ExternalCommandError):
    """A hook, the setup or the check failed. Its output is in the log file."""


class SetupRecord(Struct):
    """The last successful run of `setup` in a check clone."""

    script: str
    tree: str
    created_paths: list[bytes] = field(name="made")
    """The untracked paths that the script created and git doesn't ignore."""


class CheckClone:
    """Checks out commits of `repository`, and runs commands that write their output to `log_path`."""

    can_sign = True

    def __init__(
        self,
        repository: ScratchRepository,
        user_environment: Mapping[str, str],
        log_path: Path,
        other_clones: Sequence[Clone] = (),
    ) -> None:
        """`other_clones` also have work in those commits."""
        self.repository, self.user_environment, self.log_path = repository, user_environment, log_path
        self.clones = [repository.clone, *other_clones]
        self.is_low_priority = False
        self.source = repository.clone.source
        self.path = get_source_directory(self.source) / CHECK_CLONE_DIRECTORY_NAME
        self.state_directory = get_source_directory(self.source) / CHECK_CLONE_STATE_DIRECTORY_NAME

    @property
    def _config_path(self) -> Path:
        return self.path / ".git/config"

    @property
    def _setup_record_path(self) -> Path:
        return self.state_directory / "set-up.json"

    @property
    def _clone(self) -> Clone:
        target = self.repository.clone.target
        return Clone(CHECK_CLONE_DIRECTORY_NAME, self.source, self.path, target, self.state_directory)

    def check_out_commit(self, branch: str, commit: str, base: str) -> None:
        """Check out `commit`, a descendant of `base`, as `branch`. Only ignored files are preserved."""
        if read_source_marker(self.path) == self.source:
            try:
                return self._switch_branch(branch, commit, base)
            except (ExternalCommandError, CorruptFileError, FileSystemError, OSError) as error:
                # A crash or a check has damaged the clone, which holds no work.
                _logger.info("Recreating %s: %s", self.path, error)
        get_current_job().report(JobProgress("Making the landing clone"))
        self.delete()
        create_clone(self._clone, start=base)
        return self._switch_branch(branch, commit, base)

    def delete(self) -> None:
        remove_directory(self.path)
        remove_directory(self.state_directory)

    def _switch_branch(self, branch: str, commit: str, base: str) -> None:
        git_directory = self.path / ".git"
        (git_directory / "index.lock").unlink(missing_ok=True)
        # The user may have changed their identity or signing settings since the last merge.
        initial_config = self._config_path.read_bytes().partition(f'[remote "{SOURCE_REMOTE}"]'.encode())[0]
        self._config_path.write_bytes(initial_config)
        copy_git_config(self.source, self.path, allow_push=False)
        common_directory = get_git_directories(self.source)[1]
        copy_objects(git_directory, common_directory, [commit], self.repository.object_directory)
        for clone in self.clones:
            copy_lfs_objects(self.repository, self.repository.diff_trees(base, commit), git_directory, clone)
        old_submodules = self._list_submodules()
        run_git(self.path, "checkout", "--quiet", "--force", "--no-recurse-submodules", "-B", branch, commit)
        if old_submodules != (submodules := self._list_submodules()):
            for path, _ in submodules:
                remove_directory(self.path / os.fsdecode(path))
            check_out(self.source, self.path)
        self._remove_untracked_files()
        self._refresh_copied_files()
        if len(list(git_directory.glob("objects/pack/*.pack"))) > _MAX_PACK_COUNT:
            run_git(self.path, "repack", "--quiet", "-d", "--geometric=2", allowed_statuses=range(256))

    def _list_submodules(self) -> list[tuple[bytes, str]]:
        if not (self.path / ".gitmodules").exists():
            return []
        return parse_submodules(run_git(self.path, "ls-files", "-z", "--stage").stdout)

    def _remove_untracked_files(self) -> None:
        """Delete the files of earlier checks, which could make this one pass, but not those of `setup`."""
        record = storage.load_json(self._setup_record_path, SetupRecord)
        exclusions = (
            b"--exclude=/" + re.sub(rb"([][*?\\ ])", rb"\\\1", path)
            for path in (record.created_paths if record else ())
        )
        run_git(self.path, "clean", "--quiet", "-ffd", *exclusions)

    def _refresh_copied_files(self) -> None:
        paths = read_source_status(self.source)[1] if load_copy_patterns(self.source) else []
        for path in map(os.fsdecode, paths):
            original, copy = self.source / path, self.path / path
            is_inside = copy.resolve().is_relative_to(self.path.resolve())
            if is_inside and copy.is_file() and copy.stat().st_mtime_ns != original.stat().st_mtime_ns:
                copy.unlink()
        copy_ignored_files(self.source, self.path, paths)

    def run_setup(self, project: Project, tree: str) -> None:
        """Run `setup` the first time, and again when it or a file that lists dependencies has changed."""
        script = project.setup_script
        record = storage.load_json(self._setup_record_path, SetupRecord)
        if not script or (record and record.script == script and not self._is_setup_outdated(record, tree)):
            return
        self._setup_record_path.unlink(missing_ok=True)
        self._remove_untracked_files()
        self.run_command("setup", script, project.check_timeout)
        untracked = run_git(self.path, "ls-files", "-z", "--others", "--exclude-standard", "--directory")
        storage.save_json(self._setup_record_path, SetupRecord(script, tree, untracked.fields))
        # An installer often rewrites its lock file.
        run_git(self.path, "checkout-index", "--force", "--all", "-u")

    def _is_setup_outdated(self, record: SetupRecord, tree: str) -> bool:
        if run_git(self.path, "cat-file", "-e", record.tree, allowed_statuses=(0, 1)).status:
            return True
        if record.tree != tree and self._has_installed_copy():
            return True
        changed_paths = (change.path for change in diff_trees(self.path, record.tree, tree))
        words = {os.fsencode(word.removeprefix("./")) for word in re.findall(r"[\w./-]+", record.script)}
        return any(DEPENDENCY_FILE.search(path) or path in words for path in changed_paths)

    def _has_installed_copy(self) -> bool:
        """Return whether `setup` installed a copy of the project, which only `setup` can update."""
        parents = (self.path, get_environment_directory(self._clone))
        sites = (site for parent in parents for site in parent.glob("*/lib/*/site-packages"))
        projects = (project for site in sites for project, _ in list_copied_projects(site))
        return any(project.is_relative_to(self.path.resolve()) for project in projects)

    def prepare_isolation(self, check_script: str) -> Isolation:
        return isolate_clone(
            self._clone,
            self.user_environment,
            redirect_files=True,
            is_check_clone=True,
            check_script=check_script,
        )

    def prepare_hook_isolation(self, hooks_directory: Path) -> Isolation:
        """Return the isolation for the hooks in `hooks_directory`, whose modules are not redirected."""
        return isolate_clone(
            self._clone,
            self.user_environment,
            redirect_files=True,
            is_check_clone=True,
            exempt_directories={hook.resolve().parent for hook in hooks_directory.glob("*")},
        )

    def build_command(self, argv: Sequence[str], isolation: Isolation) -> tuple[list[str], dict[str, str]]:
        """Return the arguments and the environment that run `argv`."""
        return list(argv), {**self.user_environment, **isolation.variables}

    def run_program(
        self,
        argv: Sequence[str],
        isolation: Isolation,
        variables: Mapping[str, str],
        timeout_seconds: float = math.inf,
    ) -> int | None:
        """Run `argv` here with `variables` added, and return its exit status, or None if it times out.

        Every `setup`, check and commit hook runs through this method.
        """
        command, environment = self.build_command(argv, isolation)
        if self.is_low_priority:
            command = [*_LOW_PRIORITY_PREFIX, *command]
        return run_logged(command, self.path, {**environment, **variables}, self.log_path, timeout_seconds)

    def run_command(self, name: Literal["setup", "check"], script: str, timeout_seconds: float) -> None:
        """Run `script`, which must be trusted. Raise `CommandFailedError` if it fails or times out."""
        get_current_job().report(JobProgress(CHECK_STAGE if name == "check" else f"Running the {name}"))
        isolation = self.prepare_isolation(script if name == "check" else "")
        argv = ["/bin/sh", "-c", isolation.check_script if name == "check" else script]
        variables = {"NONET_SOURCE": str(self.source)} if name == "setup" else {}
        status = self.run_program(argv, isolation, variables, timeout_seconds)
        if status is None:
            raise CommandFailedError(
                f"The {name} was stopped after {format_duration(timeout_seconds)}.",
                hint="`check_timeout` sets the limit.",
                code="timeout",
            )
        if status:
            raise CommandFailedError(f"The {name} failed with status {status}.", code=f"{name}_failed")

    @contextmanager
    def use_hooks_from(self, hooks_directory: Path) -> Iterator[None]:
        """Set `core.hooksPath` to the source's `hooks_directory`, which the pane's changes can't affect.

        The setting is temporary, or a `setup` that installs hooks would write them into the source.
        """
        config = self._config_path.read_bytes()
        setting = f"[core]\nhooksPath = {quote_for_git(str(hooks_directory))}\n"
        self._config_path.write_bytes(config + os.fsencode(setting))
        try:
            yield
        finally:
            self._config_path.write_bytes(config)


class _SandboxedCheckClone(CheckClone):
    """A temporary clone. Once the code of `sandboxed_clone` has run in it, only a sandbox accesses it."""

    can_sign = False

    def __init__(
        self,
        repository: ScratchRepository,
        user_environment: Mapping[str, str],
        log_path: Path,
        other_clones: Sequence[Clone],
        sandboxed_clone: Clone,
    ) -> None:
        super().__init__(repository, user_environment, log_path, other_clones)
        clone, self._sandboxed_clone = repository.clone, sandboxed_clone
        self.path = clone.path.with_name(f".check-{clone.id}-{sandboxed_clone.id}.draft")
        self.state_directory = clone.state_directory / StateFile.SANDBOXED_CHECK
        self._isolation: Isolation | None = None

    @override
    def delete(self) -> None:
        super().delete()
        set_temporary_clone_used(self.path, is_used=False)

    @override
    def prepare_isolation(self, check_script: str) -> Isolation:
        """Return the isolation of the first call, which is before any of the pane's code runs."""
        self._isolation = self._isolation or super().prepare_isolation(check_script)
        return self._isolation

    @override
    def prepare_hook_isolation(self, hooks_directory: Path) -> Isolation:
        isolation = self.prepare_isolation("")
        paths = [
            hooks_directory,
            *(hook.resolve() for hook in hooks_directory.glob("*") if hook.is_symlink()),
        ]
        if hooks_directory.name == "_":  # husky's hooks run the scripts in the parent directory
            paths.append(hooks_directory.parent)
        sandbox = replace(isolation.sandbox, readable_paths=[*isolation.sandbox.readable_paths, *paths])
        return replace(isolation, sandbox=sandbox)

    @override
    def build_command(self, argv: Sequence[str], isolation: Isolation) -> tuple[list[str], dict[str, str]]:
        set_temporary_clone_used(self.path, is_used=True)
        program = SandboxedProgram(self._sandboxed_clone, self.path, purpose="check")
        prefix = build_program_sandbox_command(
            program, self.user_environment, load_config().sandbox, isolation.sandbox
        )
        return [*prefix, *argv], dict(self.user_environment)

    @override
    def run_setup(self, project: Project, tree: str) -> None:
        self.prepare_isolation(project.check_script)
        if project.setup_script:
            self.run_command("setup", project.setup_script, project.check_timeout)


@contextmanager
def open_check_clone(
    repository: ScratchRepository,
    user_environment: Mapping[str, str],
    log_path: Path,
    other_clones: Sequence[Clone] = (),
) -> Iterator[CheckClone]:
    """Yield the clone in which to run the work of `repository` and `other_clones`.

    That is the source's, or a temporary one if any of those panes is sandboxed.
    """
    for clone in (repository.clone, *other_clones):
        check_code_approved(clone)
    sandboxed_clones = (clone for clone in (repository.clone, *other_clones) if is_untrusted(clone.path))
    if not (sandboxed_clone := next(sandboxed_clones, None)):
        yield CheckClone(repository, user_environment, log_path, other_clones)
        return
    checkout = _SandboxedCheckClone(repository, user_environment, log_path, other_clones, sandboxed_clone)
    checkout.delete()
    try:
        yield checkout
    finally:
        checkout.delete()
