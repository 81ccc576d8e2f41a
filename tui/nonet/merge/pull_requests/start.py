"""Resolves the issue, pull request or branch that a new pane starts from."""

import logging
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Mapping

from msgspec.structs import replace

from nonet.config.project import is_trusted, trust_commands
from nonet.forge.interface import PullRequestHead
from nonet.forge.prompts import build_issue_prompt
from nonet.forge.urls import parse_reference
from nonet.git.branch_update import fast_forward_branch
from nonet.git.command import run_git
from nonet.git.repository import Branch, check_branch_name, find_ref, find_source, get_current_branch
from nonet.merge.log import lock_merge_log
from nonet.merge.pull_requests.branches import find_local_branch, list_branch_names, mark_commit
from nonet.merge.pull_requests.routes import Remote, Router
from nonet.merge.remote import fetch_branch_if_exists, fetch_ref, find_remote_branch
from nonet.model.pull_request import PullRequestRecord, RemoteBranch, StartPoint
from nonet.util.errors import NonetError, NotAllowedError, NotFoundError, PreconditionError, format_suggestion
from nonet.util.text import escape_control_characters, is_utf8

_logger = logging.getLogger(__name__)

MAX_LISTED_BRANCHES = 200


class ResolvedStart(NamedTuple):
    record: PullRequestRecord
    title: str
    """The pane is named after it."""
    task: str = ""
    warning: str = ""


def resolve_start_point(
    directory: Path,
    start: StartPoint,
    user_environment: Mapping[str, str],
    is_sandboxed: bool,
    is_approved: bool,
) -> ResolvedStart:
    """Read `start`, and create the local branch that the pane continues, if there is none.

    A stranger's pull request is refused unless the pane `is_sandboxed` or its code `is_approved`.
    """
    source = find_source(directory)
    if start.kind == "branch":
        return _resolve_branch(source, start.reference, user_environment)
    repository, number = parse_reference(start.reference)
    router = Router(source, user_environment)
    remote = router.require_remote_of(repository) if repository else _choose_default_remote(router, source)
    if start.kind == "issue":
        issue = router.forge.get_issue(remote.repository, number)
        return ResolvedStart(
            PullRequestRecord(issue=replace(issue, body="")), issue.title, build_issue_prompt(issue)
        )
    head = router.forge.get_pull_request_head(remote.repository, number)
    record = _build_record(router, remote, head)
    commit = fetch_ref(source, remote.name, router.forge.get_head_ref(number), user_environment)
    if untrusted := mark_commit(source, record, commit):
        if is_approved:
            trust_commands(source, untrusted.description)
        elif not (is_sandboxed or is_trusted(source, untrusted.description)):
            raise NotAllowedError(
                f"#{number} is by {escape_control_characters(head.author)}, who is not a member of "
                f"{remote.repository}, and its code could run as you.",
                hint="Add --sandbox, or once you have read it, --trust.",
                code="untrusted_pull_request",
            )
    is_own_branch = record.head is not None and record.head.remote == remote.name
    names = [head.status.head] if is_own_branch and not head.status.head.startswith("-") else []
    record.branch = record.continued_branch = _find_or_create_branch(
        source, names, f"pr-{number}", commit, user_environment
    )
    warning = f"You can't push to the branch of #{number}: its author must allow edits by maintainers."
    return ResolvedStart(record, head.status.title, warning="" if head.can_push else warning)


def _get_default_branch(source: Path) -> Branch:
    """Return the checked-out branch, or a placeholder that has no upstream."""
    name = get_current_branch(source) or "HEAD"
    return find_local_branch(source, name) or Branch(f"refs/heads/{name}", "", "", "", None)


def _choose_default_remote(router: Router, source: Path) -> Remote:
    return router.choose_base_remote(_get_default_branch(source))


def _build_record(router: Router, remote: Remote, head: PullRequestHead) -> PullRequestRecord:
    status = head.status
    if not status.is_open or head.repository is None:
        raise PreconditionError(
            f"#{status.number} is {'from a deleted fork' if status.is_open else status.state}.",
            hint="Only an open pull request with a branch can be continued.",
            code="pull_request_ended",
        )
    is_same_repository = head.repository.key == router.get_repository(remote).id.key
    return PullRequestRecord(
        url=status.url,
        head=router.locate_branch(
            remote, remote.repository if is_same_repository else head.repository, status.head
        ),
        base=RemoteBranch(remote.name, status.base),
        untrusted_author="" if head.is_trusted else head.author,
    )


def _find_or_create_branch(
    source: Path, preferred_names: list[str], stem: str, commit: str, user_environment: Mapping[str, str]
) -> str:
    """Return a local branch at `commit`. An existing one is never moved: it may have unpushed work."""
    with lock_merge_log(source):
        for names in (preferred_names, list_branch_names(stem)):
            for name in names:
                if (branch := find_local_branch(source, name)) is None:
                    fast_forward_branch(source, name, None, commit, user_environment)
                if branch is None or branch.tip == commit:
                    return name
    raise AssertionError("`list_branch_names` is endless")


def _resolve_branch(source: Path, name: str, user_environment: Mapping[str, str]) -> ResolvedStart:
    """Use a local branch as it is, without the network. Otherwise fetch it, and create a local one."""
    check_branch_name(source, name)
    if find_local_branch(source, name):
        return ResolvedStart(PullRequestRecord(name, continued_branch=name), name)
    remotes = sorted(run_git(source, "remote").text.split(), key=lambda remote: remote != "origin")
    heads = [
        RemoteBranch(remote, name.removeprefix(f"{remote}/"))
        for remote in remotes
        if name.startswith(f"{remote}/")
    ]
    candidates = [RemoteBranch(remote, name) for remote in remotes]
    for head in heads or [head for head in candidates if find_ref(source, head.tracking_ref)] or candidates:
        check_branch_name(source, head.name)
        if fetched := fetch_branch_if_exists(source, head, user_environment):
            local_name = _find_or_create_branch(source, [], head.name, fetched.tip, user_environment)
            return ResolvedStart(
                PullRequestRecord(local_name, head=head, continued_branch=local_name), head.name
            )
    raise NotFoundError(
        f"Neither the repository nor its remotes have a branch {escape_control_characters(name)}.",
        hint=format_suggestion(name, [start.reference for start in list_branches(source)])
        or "Check its name.",
        code="branch_not_found",
    )


def find_existing_pull_request(
    source: Path, record: PullRequestRecord, user_environment: Mapping[str, str]
) -> tuple[str, RemoteBranch, RemoteBranch] | None:
    """Return the URL, the head and the base of the open pull request of `record.continued_branch`."""
    if not (branch := find_local_branch(source, record.continued_branch)):
        return None
    try:
        router, head = Router(source, user_environment), record.head or find_remote_branch(source, branch)
        name = head.name if record.head else branch.name
        base, repository = (
            router.choose_base_remote(branch),
            router.get_repository(router.get_remote(head.remote)),
        )
        status = router.forge.find_pull_request(base.repository, repository.id, name)
    except NonetError as error:  # A branch needs no forge, and `nonet pr` looks again.
        _logger.info("Can't look for the pull request of %s: %s", branch.name, error)
        return None
    return (status.url, replace(head, name=name), RemoteBranch(base.name, status.base)) if status else None


def list_branches(directory: Path) -> list[StartPoint]:
    """Return the local branches, and the remote ones of other names, the most recent first."""
    source = find_source(directory)
    options = (
        "--sort=-committerdate",
        f"--count={MAX_LISTED_BRANCHES}",
        "--format=%(refname)%00%(symref)%00%(subject)",
    )
    output = run_git(source, "for-each-ref", *options, "refs/heads", "refs/remotes").text
    rows = [line.split("\0", 2) for line in output.split("\n") if line and is_utf8(line)]
    local_refs, current_ref = {ref for ref, _, _ in rows}, f"refs/heads/{get_current_branch(source)}"
    return [
        StartPoint("branch", ref.split("/", 2)[2], subject)
        for ref, symref, subject in rows
        if not symref
        and ref != current_ref
        and not ref.startswith("refs/remotes/nonet-forks/")
        and not (ref.startswith("refs/remotes/") and f"refs/heads/{ref.split('/', 3)[-1]}" in local_refs)
    ]


def list_forge_start_points(directory: Path, user_environment: Mapping[str, str]) -> list[StartPoint]:
    source = find_source(directory)
    router = Router(source, user_environment)
    return router.forge.list_start_points(_choose_default_remote(router, source).repository)
