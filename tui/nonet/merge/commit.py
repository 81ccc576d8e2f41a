"""Creates a merge's commits with the user's identity, hooks and signature."""

import os
from pathlib import Path
lazy from collections.abc import Mapping, Sequence

from nonet.git.command import run_git
from nonet.git.commits import CommitSpec
from nonet.git.object_transfer import copy_objects
from nonet.git.repository import get_git_directories
from nonet.git.scratch_repository import ScratchRepository
from nonet.isolation.environment import Isolation
from nonet.merge.check_clone import CheckClone, CommandFailedError
from nonet.model.merge import JobProgress
from nonet.util.errors import ConfigError
from nonet.util.job_context import get_current_job
from nonet.util.storage import write_atomically

_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")


def find_commit_hooks(source: Path, user_environment: Mapping[str, str]) -> Path | None:
    """Return the hooks directory of `source`, or None if a commit would run no hook."""
    path = run_git(source, "rev-parse", "--git-path", "hooks", user_environment=user_environment).text
    command = ("config", "--get-regexp", r"^hook\..*\.event$")
    configured = run_git(source, *command, user_environment=user_environment, allowed_statuses=(0, 1)).stdout
    has_hooks = configured or any(os.access(source / path / name, os.X_OK) for name in _COMMIT_HOOKS)
    return source / path if has_hooks else None


def check_git_identity(source: Path, user_environment: Mapping[str, str]) -> None:
    command = ("var", "GIT_COMMITTER_IDENT")
    if run_git(source, *command, user_environment=user_environment, allowed_statuses=(0, 128)).status:
        raise ConfigError(
            "git has no committer identity.",
            hint="Set user.name and user.email with `git config`.",
            code="no_git_identity",
        )


def commit_directly(
    repository: ScratchRepository,
    specs: Sequence[CommitSpec],
    parent: str,
    second_parent: str,
    user_environment: Mapping[str, str],
    *,
    may_sign: bool = True,
) -> str:
    """Commit each of `specs` on top of `parent`, without hooks or a worktree, and return the last commit.

    That commit also gets `second_parent`, unless it is empty.
    """
    query = ("config", "--type=bool", "commit.gpgSign")
    setting = repository.run_git(*query, user_environment=user_environment, allowed_statuses=(0, 1)).text
    sign_options = ["-S"] if setting == "true" and may_sign else []
    commit = parent
    for spec in specs:
        parents = ("-p", commit, *(("-p", second_parent) if second_parent and spec is specs[-1] else ()))
        commit = repository.run_git(
            *("commit-tree", *parents, *sign_options, spec.tree),
            stdin=f"{spec.message}\n".encode(),
            env=_get_author_variables(spec),
            user_environment=user_environment,
        ).text
    return commit


def commit_with_hooks(
    checkout: CheckClone, hooks_directory: Path, specs: Sequence[CommitSpec], parent: str, second_parent: str
) -> str:
    """Commit as `commit_directly` does, but in `checkout` and with hooks, which may change the trees.

    The new objects are copied to the scratch repository.
    """
    get_current_job().report(JobProgress("Running your hooks"))
    repository, git_directory = checkout.repository, checkout.path / ".git"
    parents = list(filter(None, [parent, second_parent]))
    revisions = [repository.create_commit(spec.tree, *parents) for spec in specs]
    common_directory = get_git_directories(checkout.source)[1]
    copy_objects(git_directory, common_directory, revisions, repository.object_directory)
    run_git(checkout.path, "reset", "--soft", parent)
    isolation = checkout.prepare_hook_isolation(hooks_directory)
    with checkout.use_hooks_from(hooks_directory):
        for spec in specs:
            run_git(checkout.path, "read-tree", "--reset", "-u", "--no-recurse-submodules", spec.tree)
            if second_parent and spec is specs[-1]:
                write_atomically(git_directory / "MERGE_HEAD", f"{second_parent}\n".encode())
            _run_git_commit(checkout, spec, isolation)
    commit = run_git(checkout.path, "rev-parse", "HEAD").text
    repository.pack_objects(repository.object_directory, [commit], parents, git_directory / "objects")
    if repository.run_git("rev-parse", f"{commit}~{len(specs)}", allowed_statuses=(0, 128)).text != parent:
        raise CommandFailedError("A hook added commits, which nobody has reviewed.", code="hook_committed")
    if checkout.can_sign:
        return commit
    # No key enters a sandbox, so each commit is created again outside, from only its tree and its message.
    commits = [f"{commit}~{index}" for index in reversed(range(len(specs)))]
    messages = (
        repository.run_git("log", "-1", "--format=%B", revision).text.rstrip() for revision in commits
    )
    final_specs = [
        CommitSpec(repository.get_tree(revision), message, spec.author)
        for spec, revision, message in zip(specs, commits, messages, strict=True)
    ]
    return commit_directly(repository, final_specs, parent, second_parent, checkout.user_environment)


def _run_git_commit(checkout: CheckClone, spec: CommitSpec, isolation: Isolation) -> None:
    message_path = checkout.path / ".git/NONET_MESSAGE"
    write_atomically(message_path, f"{spec.message}\n".encode())  # never through a symlink that a hook left
    argv = ["git", "commit", "--quiet", "--allow-empty", "--cleanup=whitespace", f"--file={message_path}"]
    argv += [] if checkout.can_sign else ["--no-gpg-sign"]
    variables = _get_author_variables(spec)
    if not checkout.run_program(argv, isolation, variables):
        return
    # Many formatters fix the files and then fail, expecting the user to stage the fix and try again.
    run_git(checkout.path, "add", "--update")
    is_reformatted = run_git(checkout.path, "write-tree").text != spec.tree
    if not is_reformatted or checkout.run_program(argv, isolation, variables):
        raise CommandFailedError(
            "The commit failed: a hook rejected it, or it could not be signed.", code="commit_failed"
        )


def _get_author_variables(spec: CommitSpec) -> dict[str, str]:
    names = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")
    return dict(zip(names, spec.author, strict=True)) if spec.author else {}
