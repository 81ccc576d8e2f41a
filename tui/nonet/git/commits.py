"""Lists the agent's commits, and squashes or replays them for a merge."""

import re
from typing import NamedTuple

from nonet.git.merge_preview import find_shared_history
from nonet.git.merge_records import find_last_merge_record
from nonet.git.scratch_repository import ScratchRepository
from nonet.git.stack import LAYER_AUTHOR, has_stack
from nonet.git.status import is_under
from nonet.git.target_history import find_removed_bases

_MAX_SUBJECT_CHARS = 72
_LIST_COMMITS = (
    *("rev-list", "--no-commit-header", "--reverse", "--topo-order", "--no-merges", "--date=raw"),
    *("--encoding=UTF-8", "--format=%H%x00%P%x00%an%x00%ae%x00%ad%x00%B%x00"),
)


class AgentCommit(NamedTuple):
    id: str
    parent: str
    author: tuple[str, str, str] | None
    """Name, email address and date. None, with no message, for work that a child took from its parent."""
    message: str


class CommitSpec(NamedTuple):
    """A commit to create."""

    tree: str
    message: str
    author: tuple[str, str, str] | None = None
    """None for the user and the current time."""


def list_new_commits(
    scratch: ScratchRepository, head: str, tip: str, target_tip: str = ""
) -> list[AgentCommit]:
    """Return the agent's commits up to `head` that have not been merged into `tip`, oldest first.

    Pass `target_tip` if `tip` is on another branch than the target.
    """
    record, target_tip = find_last_merge_record(scratch, tip), target_tip or tip
    excluded = [tip, target_tip, *find_removed_bases(scratch, target_tip, head)]
    if record:
        excluded.append(record.snapshot_commit)
    if has_stack(scratch.clone):
        position = find_shared_history(scratch, tip, head, target_tip).position
        inherited = position.origin_record.snapshot_commit if position.origin_record else position.base
        excluded += filter(None, [inherited])
    output = scratch.run_git(*_LIST_COMMITS, head, "--not", *excluded, "--").stdout.decode(errors="replace")
    rows = (row.split("\0") for row in output.split("\0\n")[:-1])
    return [
        AgentCommit(commit, parent, None, "")
        if email == LAYER_AUTHOR
        else AgentCommit(commit, parent, (name, email, date), message.strip())
        for commit, parent, name, email, date, message in rows
    ]


def build_squash_message(commits: list[AgentCommit], prompt: str, pane_name: str) -> str:
    """Return the messages of `commits`, else `prompt`, else `pane_name`."""
    messages = dict.fromkeys(commit.message for commit in commits if commit.message)
    return "\n\n".join(messages) or _add_subject_line(clean_commit_message(prompt).strip()) or pane_name


def clean_commit_message(message: str) -> str:
    """Return `message` as git would store it."""
    lines = (line.rstrip() for line in message.replace("\0", "").split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")


def _add_subject_line(text: str) -> str:
    """Format `text` as a commit message, with a subject of at most `_MAX_SUBJECT_CHARS`."""
    subject, _, body = text.partition("\n")
    subject = subject.strip()
    if len(subject) > _MAX_SUBJECT_CHARS:
        whole_words = subject[:_MAX_SUBJECT_CHARS].rsplit(" ", 1)[0]
        return f"{whole_words[: _MAX_SUBJECT_CHARS - 1]}…\n\n{text}"
    return f"{subject}\n\n{body.strip()}".strip()


def replay_commits(
    scratch: ScratchRepository,
    commits: list[AgentCommit],
    base: str,
    final_tree: str,
    message: str,
    excluded_paths: tuple[bytes, ...],
) -> list[CommitSpec]:
    """Replay `commits` on `base`, and add a commit with `message` for the remainder of `final_tree`.

    A commit that doesn't apply alone, because a later one resolved a conflict, is squashed into the next.
    `excluded_paths`, which are in no snapshot, are omitted from every commit.
    """
    specs: list[CommitSpec] = []
    pending: list[AgentCommit] = []
    tree = scratch.get_tree(base)
    for commit in commits:
        pending.append(commit)
        if not pending[0].parent:
            continue
        next_tree, conflicts = scratch.apply_change(pending[0].parent, commit.id, onto=tree)
        if conflicts:
            continue
        changes = scratch.diff_trees(tree, next_tree) if excluded_paths else []
        reverted_paths = (change.path for change in changes if is_under(change.path, excluded_paths))
        next_tree = scratch.take_paths(next_tree, reverted_paths, tree)
        if next_tree != tree:
            specs.append(CommitSpec(next_tree, build_squash_message(pending, "", message), pending[0].author))
        tree, pending = next_tree, []
    if tree != final_tree:
        author = pending[0].author if pending else None
        specs.append(CommitSpec(final_tree, build_squash_message(pending, "", message), author))
    return specs
