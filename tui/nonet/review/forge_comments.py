"""Places the unresolved comments of a pane's pull request at their lines in a review."""

import os

from msgspec.structs import replace

from nonet.diff.highlighting import decode_line
from nonet.forge.prompts import MAX_COMMENT_CHARACTERS, clean_text, format_author, get_comment_key
from nonet.forge.records import load_feedback
from nonet.git.diff import read_blobs, split_lines
from nonet.git.scratch_repository import ScratchRepository
from nonet.model.changes import FileChange, FileVersion
from nonet.model.clone import Clone
from nonet.model.pull_request import ReviewThread
from nonet.model.review import Comment, ReviewScope
from nonet.review.comments import relocate_comments
from nonet.util.text import escape_control_characters


def add_forge_comments(clone: Clone, scope: ReviewScope, tree: str) -> ReviewScope:
    """Return `scope` with the comments, and with the commented files of `tree` that the diff lacks."""
    saved = load_feedback(clone)
    if not (threads := [thread for thread in saved.feedback.threads if thread.path]):
        return scope
    scratch, paths = ScratchRepository(clone), {thread.path.encode() for thread in threads}
    changes = {version.path: change for change in scope.files for version in (change.old, change.new)}
    versions = _read_versions(scratch, tree, paths - changes.keys())
    context_files = [FileChange(version, version, 0, 0) for version in versions.values()]
    changes |= {change.path: change for change in context_files}
    commented_versions = {
        commit: _read_versions(scratch, commit, paths) for commit in {thread.commit for thread in threads}
    }
    comments, sent_keys = [], set(saved.sent_keys)
    for thread in threads:
        if change := changes.get(path := thread.path.encode()):
            comment = _locate_thread(scratch, thread, change, commented_versions[thread.commit].get(path))
            comments.append(
                replace(comment, sent=sent_keys.issuperset(map(get_comment_key, thread.comments)))
            )
    located = relocate_comments(clone, comments, [*scope.files, *context_files])
    return replace(scope, forge_comments=located, context_files=context_files)


def _read_versions(scratch: ScratchRepository, revision: str, paths: set[bytes]) -> dict[bytes, FileVersion]:
    """Return the regular files of `paths` in `revision`. A reviewer's commit may not have been fetched."""
    if not (paths and revision.isalnum()):
        return {}
    command = ("ls-tree", "-z", "--full-tree", revision, "--", *map(os.fsdecode, paths))
    entries = (entry.split(b"\t", 1) for entry in scratch.run_git(*command, allowed_statuses=(0, 128)).fields)
    return {
        path: FileVersion(path, int(header.split()[0], 8), header.split()[2].decode())
        for header, path in entries
        if header.startswith(b"100")
    }


def _locate_thread(
    scratch: ScratchRepository, thread: ReviewThread, change: FileChange, version: FileVersion | None
) -> Comment:
    first, *replies = thread.comments
    texts = [clean_text(first.text, MAX_COMMENT_CHARACTERS)]
    texts += (
        f"↳ {format_author(reply)}: {clean_text(reply.text, MAX_COMMENT_CHARACTERS)}" for reply in replies
    )
    quote = tuple(escape_control_characters(line.expandtabs(4)) for line in thread.quote)
    start, end = max(thread.start_line - 1, 0), thread.end_line
    comment = Comment(
        first.id, change.new, False, start, end, "\n".join(texts), quote, author=format_author(first)
    )
    if version and end and not thread.is_old_side:
        return replace(comment, version=version)
    version = change.old if thread.is_old_side else change.new
    if not (end and version.has_content):
        return replace(comment, start=0, end=0)
    content = read_blobs(scratch.path, [version.id]).get(version.id, b"")
    if (found_end := _find_quote(list(map(decode_line, split_lines(content))), thread)) is None:
        return replace(comment, start=0, end=0, outdated=True)
    start = max(found_end - (end - start), 0)
    return replace(comment, version=version, old=thread.is_old_side, start=start, end=found_end)


def _find_quote(lines: list[str], thread: ReviewThread) -> int | None:
    """Return the end of the occurrence of `thread.quote` in `lines` that is nearest to its original line."""
    lines, quote = [line.rstrip() for line in lines], [line.rstrip() for line in thread.quote]
    ends = (
        end for end in range(len(quote), len(lines) + 1) if end and lines[end - len(quote) : end] == quote
    )
    return min(ends, key=lambda end: abs(end - thread.end_line), default=None)
