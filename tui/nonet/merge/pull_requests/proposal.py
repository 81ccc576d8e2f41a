"""Collects the commits and the template from which a pull request's text is proposed, without the network."""

import re
from pathlib import Path

from nonet.forge.description import add_closing_reference, propose_body, propose_title
from nonet.forge.records import load_record
from nonet.git.command import run_git
from nonet.git.commits import build_squash_message, clean_commit_message, list_new_commits
from nonet.git.repository import Branch, resolve_target
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.secret_patterns import find_secrets
from nonet.git.snapshot import take_snapshot
from nonet.model.clone import Snapshot
from nonet.model.merge import MergeInput, MergeOptions
from nonet.model.pull_request import MAX_BODY_CHARACTERS, MAX_TITLE_CHARACTERS, AgentAccount
from nonet.util.errors import InvalidArgumentError, LimitExceededError, PreconditionError

_MAX_BRANCH_COMMITS = 50
_TEMPLATE_DIRECTORIES = (".github/", "", "docs/")


def _read_template(source: Path, commit: str) -> str:
    """Return the default template of `commit`, from the directories that GitHub searches."""
    for directory in _TEMPLATE_DIRECTORIES:
        entries = run_git(source, "ls-tree", "-z", commit, "--", directory or ".").stdout
        if match := re.search(
            rb"(?i)100\d{3} blob (\w+)\t(?:[^\0/]+/)?pull_request_template(?:\.md|\.txt)?\0", entries
        ):
            return run_git(source, "cat-file", "blob", match[1]).stdout.decode(errors="replace")
    return ""


def _list_branch_messages(source: Path, branch: Branch, remote_name: str) -> list[str]:
    """Return the messages of the commits that only `branch` has, and its counterpart `remote_name`."""
    options = ("--no-commit-header", "--no-merges", "--reverse", f"-{_MAX_BRANCH_COMMITS}", "--format=%B%x00")
    excluded = ("--not", f"--exclude=*/{remote_name}", "--remotes", "--")
    output = run_git(source, "rev-list", *options, branch.tip, *excluded).stdout.decode(errors="replace")
    return [message.strip() for message in output.split("\0")[:-1]]


def propose_text(
    merge_input: MergeInput, snapshot: Snapshot | None, message: str, account: AgentAccount
) -> tuple[str, str]:
    """Return a title and a body for `snapshot`. `message` is the commit message, if the user wrote one."""
    clone = merge_input.clone
    record, target = load_record(clone), resolve_target(clone)
    commits = list_new_commits(
        ScratchRepository(clone), (snapshot or take_snapshot(clone.as_live())).head, target.tip
    )
    message = clean_commit_message(message)
    messages = [message] if message else [commit.message for commit in commits]
    if record.is_continuing(clone.target):
        remote_name = record.head.name if record.head else target.name
        messages = _list_branch_messages(clone.source, target, remote_name) + messages
    messages = list(dict.fromkeys(filter(None, messages)))
    # Paths of this machine mean nothing to a reviewer.
    account = AgentAccount(account.title, account.reply.replace(f"{clone.path}/", ""))
    title = propose_title(
        messages, account, record.issue, build_squash_message([], merge_input.prompt, merge_input.name)
    )
    body = propose_body(messages, account, _read_template(clone.source, target.tip))
    return title, add_closing_reference(body, record.issue)


def complete_text(
    merge_input: MergeInput, snapshot: Snapshot, options: MergeOptions, account: AgentAccount
) -> tuple[str, str]:
    """Return the title and the body of `options`, or else the proposed ones. Raise if one is invalid."""
    title, body = options.text.title, options.text.body
    if title is None or body is None:
        proposed_title, proposed_body = propose_text(merge_input, snapshot, options.message, account)
        title, body = proposed_title if title is None else title, proposed_body if body is None else body
    title, body = (
        " ".join(title.split()),
        add_closing_reference(body.strip(), load_record(merge_input.clone).issue),
    )
    if not title:
        raise InvalidArgumentError("A pull request needs a title.", hint="Give one.", code="empty_title")
    for name, text, limit in (("title", title, MAX_TITLE_CHARACTERS), ("body", body, MAX_BODY_CHARACTERS)):
        if len(text) > limit:
            raise LimitExceededError(
                f"A pull request's {name} holds up to {limit:,} characters, not {len(text):,}.",
                hint="Shorten it.",
                code="text_too_long",
            )
        if not options.allow_secrets and (secrets := find_secrets(text.encode())):
            raise PreconditionError(
                f"The pull request's {name} has what looks like a secret: {next(iter(secrets.values()))}.",
                hint="Remove it with --edit, or if it is no secret, add --allow-secrets.",
                code="contains_secret",
            )
    return title, body
