"""Saves review comments, relocates them in later versions of a file, and composes them into a message."""

import logging
import re

from msgspec.structs import replace

from nonet.diff.highlighting import decode_line
from nonet.git.command import GitCommandError
from nonet.git.diff import compare_blobs, read_blobs, split_lines
from nonet.git.scratch_repository import get_scratch_repository_path
from nonet.model.changes import FileChange, map_line
from nonet.model.clone import Clone
from nonet.model.review import MAX_COMMENT_CHARS, Comment
from nonet.review.store import edit_review, load_review
from nonet.util.errors import InvalidArgumentError, LimitExceededError
from nonet.util.text import escape_control_characters, format_count

_logger = logging.getLogger(__name__)

_MAX_QUOTED_LINES = 20
_MAX_QUOTED_LINE_BYTES = 400
_MAX_SAVED_MESSAGE_CHARACTERS = 4_000


def save_comment(clone: Clone, comment: Comment) -> None:
    """Add `comment`, or replace the one with its id. If its text is blank, delete that one."""
    if len(comment.text) > MAX_COMMENT_CHARS:
        raise LimitExceededError(
            f"A comment holds up to {MAX_COMMENT_CHARS:,} characters, not {len(comment.text):,}.",
            hint="Split it.",
            code="comment_too_long",
        )
    if not comment.quote and comment.end and comment.version.has_content:
        blobs = read_blobs(get_scratch_repository_path(clone), [comment.version.id])
        lines = split_lines(blobs.get(comment.version.id, b""))
        if not 0 <= comment.start < comment.end <= len(lines):
            raise InvalidArgumentError(
                f"There is no {comment.location}: the file has {format_count(len(lines), 'line')}.",
                code="line_not_found",
            )
        comment = replace(comment, quote=_build_quote(lines[comment.start : comment.end]))
    with edit_review(clone) as review:
        review.comments = [other for other in review.comments if other.id != comment.id]
        if comment.text.strip():
            review.comments.append(comment)


def _build_quote(lines: list[bytes]) -> tuple[str, ...]:
    quote = [
        "\t".join(map(escape_control_characters, decode_line(line[:_MAX_QUOTED_LINE_BYTES]).split("\t")))
        + " …" * (len(line) > _MAX_QUOTED_LINE_BYTES)
        for line in lines[:_MAX_QUOTED_LINES]
    ]
    if len(lines) > _MAX_QUOTED_LINES:
        quote.append(f"… and {format_count(len(lines) - _MAX_QUOTED_LINES, 'more line')}")
    return tuple(quote)


def relocate_comments(clone: Clone, comments: list[Comment], files: list[FileChange]) -> list[Comment]:
    """Return `comments` with their positions in `files`. Those on other files are unchanged."""
    by_path = {change.old.path: change for change in files} | {change.path: change for change in files}
    return [
        _relocate_comment(clone, comment, change)
        if (change := by_path.get(comment.version.path))
        else comment
        for comment in comments
    ]


def _relocate_comment(clone: Clone, comment: Comment, change: FileChange) -> Comment:
    if comment.old and comment.version.id == change.old.id:
        return comment
    relocated = replace(comment, version=change.new, old=False)
    if comment.version.id == change.new.id:
        return relocated
    unplaced = replace(relocated, start=0, end=0, outdated=True)
    if not comment.end or change.binary or not (comment.version.has_content and change.new.has_content):
        return unplaced
    try:
        hunks = compare_blobs(get_scratch_repository_path(clone), comment.version.id, change.new.id)
    except GitCommandError as error:  # `git gc` has deleted the version that it refers to
        _logger.info("Can't relocate comment %s: %s", comment.id, error)
        return unplaced
    is_edited = any(hunk.old < comment.end and hunk.old_end > comment.start for hunk in hunks)
    start, last = map_line(hunks, comment.start), map_line(hunks, comment.end - 1)
    return replace(relocated, start=start, end=last + 1, outdated=comment.outdated or is_edited)


def compose_message(comments: list[Comment]) -> str:
    """Return the message that sends `comments` to the agent."""
    ordered = sorted(comments, key=lambda comment: (comment.version.path, comment.start))
    introduction = (
        f"I reviewed your changes and have {format_count(len(comments), 'comment')}. Please address "
    )
    parts = [introduction + ("it." if len(comments) == 1 else "each one.")]
    for number, comment in enumerate(ordered, 1):
        heading = f"{number}. {comment.location}{_format_caveat(comment)}"
        parts.append(f"{heading}{_format_code_block(comment.quote)}\n{comment.text.strip()}")
    return "\n\n".join(parts)


def _format_caveat(comment: Comment) -> str:
    if comment.old:
        return " (lines that you removed, numbered as they were)"
    return " (changed since I quoted it)" if comment.outdated and comment.quote else ""


def _format_code_block(quote: tuple[str, ...]) -> str:
    code = "\n".join(quote)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"\n{fence}\n{code}\n{fence}" if quote else ""


def mark_sent(clone: Clone, comment_ids: list[str], message: str = "") -> None:
    """Start the next round: mark `comment_ids` as sent, and delete the comments that were sent before."""
    if not ((saved := load_review(clone)).comments or saved.sent_message):
        return
    with edit_review(clone) as review:
        review.sent_message = message[:_MAX_SAVED_MESSAGE_CHARACTERS]
        review.comments = [
            replace(comment, sent=comment.id in comment_ids)
            for comment in review.comments
            if comment.id in comment_ids or not comment.sent
        ]
