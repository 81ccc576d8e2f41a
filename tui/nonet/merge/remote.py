"""Fetches and pushes branches of the source's remotes."""

from pathlib import Path
lazy import secrets
lazy import tempfile
lazy from collections.abc import Mapping

from nonet.config.project import load_project
from nonet.git.command import QUIET_FETCH, run_git
from nonet.git.repository import Branch, find_commit, find_ref
from nonet.merge.command_runner import read_log_tail, run_logged
from nonet.model.pull_request import RemoteBranch
from nonet.util.errors import ExternalCommandError, NotFoundError, PreconditionError
from nonet.util.text import format_duration

NETWORK_TIMEOUT_SECONDS = 300
_RETRY_HINT = "Fix that, and try again."


def find_remote_branch(source: Path, target: Branch) -> RemoteBranch:
    """Return `target` if it is remote, else its upstream, else the same name on the default remote."""
    remotes = run_git(source, "remote").text.split()
    ref = target.ref if target.remote else target.upstream
    for remote in sorted(remotes, key=len, reverse=True):
        if ref.startswith(prefix := f"refs/remotes/{remote}/"):
            return RemoteBranch(remote, ref.removeprefix(prefix))
    if "origin" in remotes or len(remotes) == 1:
        return RemoteBranch("origin" if "origin" in remotes else remotes[0], target.name)
    if not remotes:
        raise PreconditionError(
            "The repository has no remote.",
            hint="Add one with `git remote add origin URL`.",
            code="no_remote",
        )
    raise PreconditionError(
        f"{target.name} has no upstream branch.",
        hint="Set one with `git branch --set-upstream-to`.",
        code="no_upstream",
    )


def fetch_branch(source: Path, branch: RemoteBranch, user_environment: Mapping[str, str]) -> Branch:
    """Update the remote-tracking branch for `branch` in `source`, and return it."""
    if fetched := fetch_branch_if_exists(source, branch, user_environment):
        return fetched
    raise NotFoundError(
        f"{branch.remote} has no branch {branch.name}.", hint="Push it first.", code="branch_not_found"
    )


def fetch_branch_if_exists(
    source: Path, branch: RemoteBranch, user_environment: Mapping[str, str]
) -> Branch | None:
    refspec = f"+refs/heads/{branch.name}:{branch.tracking_ref}"
    exists = _fetch_refspec(source, branch.remote, branch.url or branch.remote, refspec, user_environment)
    return find_ref(source, branch.tracking_ref) if exists else None


def fetch_ref(source: Path, remote: str, ref: str, user_environment: Mapping[str, str]) -> str:
    """Fetch `ref`, which is no branch, and return its commit. The caller must create a ref for that."""
    temporary_ref = f"refs/nonet/{secrets.token_hex(8)}"
    _fetch_refspec(source, remote, remote, f"{ref}:{temporary_ref}", user_environment)
    if not (commit := find_commit(source, temporary_ref)):
        raise NotFoundError(f"{remote} has no {ref}.", hint="Check `git remote -v`.", code="ref_not_found")
    run_git(source, "update-ref", "-d", temporary_ref)
    return commit


def _fetch_refspec(
    source: Path, name: str, location: str, refspec: str, user_environment: Mapping[str, str]
) -> bool:
    """Return False if the remote at `location` lacks the ref of `refspec`."""
    argv = ["git", "fetch", *QUIET_FETCH, "--", location, refspec]
    environment = {**user_environment, "LC_ALL": "C"}
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory, "log")
        status = run_logged(argv, source, environment, log_path, NETWORK_TIMEOUT_SECONDS, live=False)
        reason = _describe_failure(status, read_log_tail(log_path, 5), NETWORK_TIMEOUT_SECONDS)[:300]
    if status == 0 or "couldn't find remote ref" in reason:
        return status == 0
    raise ExternalCommandError(
        f"Can't fetch from {name} ({reason}).", hint=_RETRY_HINT, code="fetch_failed" if status else "timeout"
    )


def push_branch(
    source: Path,
    branch: Branch,
    destination: RemoteBranch,
    user_environment: Mapping[str, str],
    log_path: Path,
) -> bool:
    """Push `branch`, never by force, with the output in `log_path`. Return whether that added commits."""
    previous = find_ref(source, destination.tracking_ref)
    refspec = f"{branch.ref}:refs/heads/{destination.name}"
    argv = [
        "git",
        "push",
        "--quiet",
        "--no-follow-tags",
        "--",
        destination.url or destination.remote,
        refspec,
    ]
    timeout_seconds: float = NETWORK_TIMEOUT_SECONDS
    hook = run_git(source, "rev-parse", "--git-path", "hooks/pre-push", user_environment=user_environment)
    if (source / hook.text).exists():
        timeout_seconds += load_project(source).check_timeout  # that hook often runs the tests
    if (status := run_logged(argv, source, user_environment, log_path, timeout_seconds)) != 0:
        reason = _describe_failure(status, read_log_tail(log_path, 2), timeout_seconds)
        raise ExternalCommandError(
            f"The work is on {branch.name}, but the push failed ({reason}).",
            hint="Fix that, and run `nonet pr` again.",
            code="push_failed" if status else "timeout",
        )
    run_git(source, "update-ref", destination.tracking_ref, branch.tip)  # git does so only for a remote
    return previous is None or previous.tip != branch.tip


def _describe_failure(status: int | None, output: str, timeout_seconds: float) -> str:
    return " ".join(output.split()) if status else f"timed out after {format_duration(timeout_seconds)}"
