"""Opens the review, and runs its actions. Those that only move through the diff belong to `DiffBrowser`."""

import os
from functools import partial

from msgspec.structs import replace

from nonet.app.context import AppContext, get_app, get_connection
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.app.dialogs.pull_requests import show_pull_request
from nonet.app.dialogs.text import create_keys_dialog
from nonet.app.outer_terminal.external_editor import build_editor_command, get_editor_command
from nonet.app.screen_actions import (
    DIFF_DISPLAY_ACTIONS,
    DIFF_NAVIGATION_ACTIONS,
    REVIEW_DECISION_ACTIONS,
    REVIEW_GENERAL_ACTIONS,
)
from nonet.app.screens.review.account import create_account_dialog, create_origin_dialog
from nonet.app.screens.review.dialogs import SendCommentsDialog, create_task_summary_dialog
from nonet.app.screens.review.screen import ReviewHandler, ReviewScreen
from nonet.app.screens.review.state import ReviewState, get_comment_at_cursor
from nonet.app.widgets.diff.document import RowPosition
from nonet.model.account import AgentAccount
from nonet.model.clone import Snapshot, format_unmerged_work
from nonet.model.review import FlagReason
from nonet.protocol.review import CreatePartialSnapshot, LocateLine, MarkViewed, ReadTaskSummary, SendComments
from nonet.protocol.transcripts import FindHunkOrigin
from nonet.protocol.views import PaneView
from nonet.util.errors import NotFoundError, PreconditionError
from nonet.util.text import escape_control_characters, format_count, format_list
lazy from nonet.app.dialogs.merge.handlers import MergeDialogResult, merge_pane, send_failure, sync_pane
lazy from nonet.app.dialogs.merge.options import MergeSummary
lazy from nonet.app.dialogs.trials import apply_work, unapply_work
lazy from nonet.app.screens.transcript.screen import open_transcript

_MAX_CONFLICT_WARNINGS = 3
_FLAG_WARNINGS = {
    FlagReason.MARKERS: "There are conflict markers",
    FlagReason.SECRET: "There may be a secret",
}


async def open_review_screen(app: AppContext) -> None:
    """Open the review of the focused pane."""
    app.keymap.check_review_keys()
    app.push_screen(ReviewScreen(app.require_focused_pane(), HANDLERS))


async def _open_comment_box(screen: ReviewScreen) -> None:
    screen.comment_box.open(get_comment_at_cursor(screen.browser.document))


async def _toggle_selection(screen: ReviewScreen) -> None:
    document = screen.browser.document
    document.set_cursor(document.cursor, extend=not document.selection_anchor)
    screen.browser.view.handle_move()


async def _delete_comment(screen: ReviewScreen) -> None:
    document = screen.browser.document
    if not (comment := document.get_row(document.cursor).comment):
        raise NotFoundError(
            "There is no comment on this line.",
            hint="Move to a comment to delete it.",
            code="comment_not_found",
        )
    if comment.author:
        raise PreconditionError(
            "This comment is on the pull request.", hint="Resolve it there.", code="forge_comment"
        )
    await screen.save_comment(replace(comment, text=""))


async def _go_to_next_comment(screen: ReviewScreen) -> None:
    view, document = screen.browser.view, screen.browser.document
    file_indexes = [index for index, section in enumerate(document.sections) if section.comments]
    await view.loader.read_files(file_indexes)
    positions = [
        RowPosition(index, row)
        for index in file_indexes
        for row in document.sections[index].get_comment_rows() or [0]
    ]
    if not positions:
        raise NotFoundError("There is no comment here yet.", code="comment_not_found")
    document.jump_to(next((position for position in positions if position > document.cursor), positions[0]))
    view.redraw()


async def _send_comments(screen: ReviewScreen) -> None:
    review, pane = screen.review_state.review, screen.pane
    if not (comments := review.unsent_comments):
        raise NotFoundError(
            "There is no comment to send.", hint="Write one with c.", code="comment_not_found"
        )
    request = SendComments(pane.address, review.preview, [comment.id for comment in comments], review.message)
    if await get_app(screen).push_screen_wait(SendCommentsDialog(pane.name, request)):
        await screen.close_review(f"{format_count(len(comments), 'comment')} on the way to {pane.name}.")


async def _send_feedback(screen: ReviewScreen) -> None:
    if await show_pull_request(get_app(screen), screen.pane):
        await screen.close_review()


async def _toggle_viewed(screen: ReviewScreen) -> None:
    """Toggle the mark of the file under the cursor, and go to the next file that has none."""
    document = screen.browser.document
    current_index = document.cursor.file
    await _set_viewed(screen, [current_index], not document.section.viewed)
    indexes = [*range(current_index, len(document.sections)), *range(current_index)]
    unviewed_indexes = (index for index in indexes if not document.sections[index].viewed)
    await screen.browser.go_to(next(unviewed_indexes, current_index))


async def _toggle_all_viewed(screen: ReviewScreen) -> None:
    sections = screen.browser.document.sections
    await _set_viewed(screen, list(range(len(sections))), not all(section.viewed for section in sections))


async def _set_viewed(screen: ReviewScreen, file_indexes: list[int], is_viewed: bool) -> None:
    state = screen.review_state
    sections = [screen.browser.document.sections[index] for index in file_indexes]
    versions = [section.change.new for section in sections]
    await get_connection(screen).send_request(MarkViewed(state.address, versions, is_viewed))
    if is_viewed:
        state.viewed_versions.update(versions)
    else:
        state.viewed_versions.difference_update(versions)
    for section in sections:
        section.viewed, section.folded = is_viewed, None
    screen.browser.update_layout(sections)


async def _toggle_hunk_exclusion(screen: ReviewScreen) -> None:
    screen.review_state.toggle_hunk_exclusion(screen.browser.document)
    screen.browser.document.selection_anchor = None
    screen.refresh_sections()


async def _toggle_file_exclusion(screen: ReviewScreen) -> None:
    screen.review_state.toggle_file_exclusion(screen.browser.document.section.change.path)
    screen.refresh_sections()


async def _merge_snapshot(screen: ReviewScreen) -> None:
    state, app = screen.review_state, get_app(screen)
    review, exclusions = state.review, state.exclusions
    if not review.full.files:
        hint = format_unmerged_work(review.unmerged)
        raise PreconditionError("There is nothing to merge.", hint=hint, code="no_changes")
    if len(state.excluded_paths) == len(review.full.files):
        raise PreconditionError(
            "Every file is left out.", hint="Include one again with X.", code="no_changes"
        )
    snapshot = await _create_included_snapshot(screen)
    account = screen.account_band.account
    warnings = [*filter(None, [account.test_warning]), *_list_merge_warnings(screen.pane, state)]
    summary = MergeSummary(review.full.files, state.format_exclusions(), warnings)
    result = await merge_pane(app, screen.pane, snapshot, review.preview, summary)
    if result is MergeDialogResult.SENT_TO_AGENT:
        await screen.close_review()
    elif result is MergeDialogResult.MERGED:
        state.clear_exclusions()
        if exclusions or state.review.unsent_comments:
            await screen.open_pane(state.address, take_snapshot=True)
        elif next_pane := next((pane for pane in screen.list_other_panes() if pane.changes.to_review), None):
            await screen.open_pane(next_pane.address, take_snapshot=True)  # The target has just moved.
        else:
            await screen.close_review()


async def _create_included_snapshot(screen: ReviewScreen) -> Snapshot:
    """Return the snapshot that is shown, without the files and hunks that are left out."""
    state, app = screen.review_state, get_app(screen)
    if not state.exclusions:
        return state.review.snapshot
    request = CreatePartialSnapshot(
        state.address, state.review.snapshot, state.review.preview, state.exclusions
    )
    return await run_with_progress_dialog(app, "Leaving out", app.connection.send_request(request))


async def _toggle_applied_work(screen: ReviewScreen) -> None:
    if screen.pane.is_applied:
        await unapply_work(get_app(screen), screen.pane)
    else:
        await apply_work(get_app(screen), screen.pane, await _create_included_snapshot(screen))


def _list_merge_warnings(pane: PaneView, state: ReviewState) -> list[str]:
    def format_paths(paths: list[bytes] | tuple[bytes, ...]) -> str:
        return format_list([escape_control_characters(path) for path in paths], 2)

    warnings = []
    for conflict in pane.changes.conflicts[:_MAX_CONFLICT_WARNINGS]:
        if conflict.other == pane.target:
            warnings.append(f"It conflicts with {conflict.other} in {format_paths(conflict.paths)}.")
        else:
            warnings.append(f"After this, {conflict.other} will conflict in {format_paths(conflict.paths)}.")
    if state.review.unmerged:
        warnings.append(format_unmerged_work(state.review.unmerged))
    excluded_paths = state.excluded_paths
    for reason, text in _FLAG_WARNINGS.items():
        if paths := [path for path in state.paths_by_flag[reason] if path not in excluded_paths]:
            warnings.append(f"{text} in {format_paths(paths)}.")
    if comments := state.review.unsent_comments:
        warnings.append(f"You haven't sent {format_count(len(comments), 'comment')}.")
    return warnings


async def _sync_with_target(screen: ReviewScreen) -> None:
    if await sync_pane(get_app(screen), screen.pane):
        await screen.close_review()
    else:
        await screen.open_pane(screen.pane.address, take_snapshot=True)


async def _send_failure(screen: ReviewScreen) -> None:
    await send_failure(get_app(screen), screen.pane)
    await screen.close_review()


async def _toggle_scope(screen: ReviewScreen) -> None:
    state = screen.review_state
    if not state.review.incremental:
        raise PreconditionError(
            f"This is your first review of {screen.pane.name}, so all of it is new.",
            code="no_previous_review",
        )
    state.is_incremental = not state.is_incremental
    await screen.show_review()


async def _show_latest_snapshot(screen: ReviewScreen) -> None:
    previous_preview = screen.review_state.review.preview
    await screen.open_pane(screen.pane.address, take_snapshot=True)
    if screen.review_state.review.preview == previous_preview:
        get_app(screen).show_message("This is the latest.")


async def _show_task_summary(screen: ReviewScreen) -> None:
    review = screen.review_state.review
    request = ReadTaskSummary(screen.pane.address, review.snapshot, review.preview.base)
    summary = await get_connection(screen).send_request(request)
    screen.app.push_screen(create_task_summary_dialog(screen.pane.name, summary))


async def _show_account(screen: ReviewScreen) -> None:
    dialog = create_account_dialog(screen.pane.name, screen.account_band.account)
    needs_transcript = await get_app(screen).push_screen_wait(dialog) if screen.pane.entry_count else True
    if needs_transcript:
        await _show_transcript(screen)  # Without a transcript, its error gives the reason.


async def _toggle_account(screen: ReviewScreen) -> None:
    if screen.account_band.account == AgentAccount():
        raise NotFoundError("There is no reply or test run to hide.", code="no_reply")
    screen.account_band.is_collapsed = not screen.account_band.is_collapsed
    screen.account_band.update_lines()


async def _show_transcript(screen: ReviewScreen, entry_id: int | None = None) -> None:
    await open_transcript(get_app(screen), screen.pane.name, screen.pane.address, entry_id)


async def _show_hunk_origin(screen: ReviewScreen) -> None:
    """Show the turn that wrote the hunk at the cursor, or else the nearest hunk of its file."""
    app, document = get_app(screen), screen.browser.document
    section, row = document.section, document.get_row(document.cursor)
    if not (section.diff and section.diff.hunks):
        raise NotFoundError("This file has no changed lines.", code="no_hunk_selected")
    line = section.get_new_line_number(document.cursor.row)
    hunk = row.hunk or min(
        section.diff.hunks, key=lambda hunk: max(hunk.new - line, line - hunk.new - hunk.new_count)
    )
    request = FindHunkOrigin(screen.pane.address, document.comparison, section.change, hunk, row.new)
    origin = await run_with_progress_dialog(app, "Finding the turn", app.connection.send_request(request))
    if await app.push_screen_wait(create_origin_dialog(origin)):
        await _show_transcript(screen, origin.entry_id)


async def _open_in_editor(screen: ReviewScreen) -> None:
    app, document, pane = get_app(screen), screen.browser.document, screen.pane
    change = document.section.change
    path = pane.path / os.fsdecode(change.path)
    # Through a symbolic link, an agent could have the user edit a file outside the clone.
    if not path.is_file() or not path.resolve().is_relative_to(pane.path.resolve()):
        raise NotFoundError(
            f"{escape_control_characters(change.path)} is not a file in the clone now.", code="file_not_found"
        )
    snapshot_line = document.section.get_new_line_number(document.cursor.row)
    request = LocateLine(pane.address, screen.review_state.review.snapshot, change.new, snapshot_line)
    line_index = await app.connection.send_request(request)
    await app.run_external_program(
        build_editor_command(get_editor_command(), path, line_index + 1), pane.path
    )


async def _open_other_pane(screen: ReviewScreen, index: int) -> None:
    if not (panes := screen.list_other_panes()):
        raise NotFoundError("No other pane has changes.", code="no_changes")
    await screen.open_pane(panes[index].address)


async def _show_help(screen: ReviewScreen) -> None:
    dialog = create_keys_dialog(
        get_app(screen).keymap,
        {"Judge": REVIEW_DECISION_ACTIONS, "Around": REVIEW_GENERAL_ACTIONS},
        {"Move": DIFF_NAVIGATION_ACTIONS, "Look": DIFF_DISPLAY_ACTIONS},
    )
    screen.app.push_screen(dialog)


async def _go_back(screen: ReviewScreen) -> None:
    if screen.browser.document.selection_anchor:
        await _toggle_selection(screen)
    elif screen.browser.search.display:
        screen.browser.search.action_close()
    else:
        await screen.close_review()


HANDLERS = {
    "review.comment": ReviewHandler(_open_comment_box, needs_file=True),
    "review.select": ReviewHandler(_toggle_selection, needs_file=True),
    "review.delete-comment": ReviewHandler(_delete_comment, needs_file=True),
    "review.next-comment": ReviewHandler(_go_to_next_comment, needs_file=True),
    "review.send": ReviewHandler(_send_comments, is_slow=True),
    "review.feedback": ReviewHandler(_send_feedback, is_slow=True),
    "review.viewed": ReviewHandler(_toggle_viewed, needs_file=True),
    "review.all-viewed": ReviewHandler(_toggle_all_viewed, needs_file=True),
    "review.leave-hunk": ReviewHandler(_toggle_hunk_exclusion, needs_file=True),
    "review.leave-file": ReviewHandler(_toggle_file_exclusion, needs_file=True),
    "review.merge": ReviewHandler(_merge_snapshot, is_slow=True),
    "review.apply": ReviewHandler(_toggle_applied_work, is_slow=True),
    "review.send-failure": ReviewHandler(_send_failure, is_slow=True),
    "review.sync": ReviewHandler(_sync_with_target, is_slow=True),
    "review.scope": ReviewHandler(_toggle_scope),
    "review.newer": ReviewHandler(_show_latest_snapshot, is_slow=True),
    "review.next-flag": ReviewHandler(ReviewScreen.action_go_to_flag, needs_file=True),
    "review.story": ReviewHandler(_show_task_summary),
    "review.account": ReviewHandler(_show_account, is_slow=True),
    "review.toggle-account": ReviewHandler(_toggle_account),
    "review.origin": ReviewHandler(_show_hunk_origin, needs_file=True, is_slow=True),
    "review.transcript": ReviewHandler(_show_transcript, is_slow=True),
    "review.editor": ReviewHandler(_open_in_editor, needs_file=True, is_slow=True),
    "review.next-pane": ReviewHandler(partial(_open_other_pane, index=0), is_slow=True),
    "review.previous-pane": ReviewHandler(partial(_open_other_pane, index=-1), is_slow=True),
    "review.help": ReviewHandler(_show_help),
    "review.back": ReviewHandler(_go_back, needs_snapshot=False),
    "review.close": ReviewHandler(ReviewScreen.close_review, needs_snapshot=False),
}
