"""Handlers of the actions that merge, check, sync and undo. They prompt and display; the server decides."""

from enum import Enum, auto

from msgspec.structs import replace

from nonet.app.context import AppContext, redirect_errors
from nonet.app.dialogs.base import prompt_for_confirmation, prompt_for_text
from nonet.app.dialogs.merge.operation import MergeOperation, PaneResult
from nonet.app.dialogs.merge.options import MergeDialog, MergeSummary
from nonet.app.dialogs.merge.progress import MergeProgressDialog, NextStep
from nonet.app.dialogs.merge.queue import CheckRequested, MergeQueueDialog, MergeRequested, UndoRequested
from nonet.app.dialogs.progress import run_with_progress_dialog
from nonet.app.dialogs.project_trust import ensure_check_configured, ensure_trusted
from nonet.app.dialogs.pull_requests import PullRequestDialog
from nonet.client.connection import ConnectionLostError
from nonet.model.agent import AgentState
from nonet.model.clone import MergePreview, Snapshot
from nonet.model.merge import MergeAttempt, MergeDefaults, MergeMode, MergeOptions, MergeStatus
from nonet.presentation.merge_order import list_parents
from nonet.presentation.status import format_breakage
from nonet.presentation.summaries import format_reply_start
from nonet.protocol.merges import (
    CancelMerges,
    CheckPanes,
    CheckTogether,
    FindLastMerge,
    ListMerges,
    MergePanes,
    ReadMergeDefaults,
    ReadMergeOutput,
    ResumeMerge,
    RetargetPane,
    SendFailure,
    SyncPanes,
    UndoMerge,
)
from nonet.protocol.pull_requests import ProposePullRequest
from nonet.protocol.views import PaneView
from nonet.util.errors import NotFoundError, ServerUnavailableError
from nonet.util.text import format_list

_MAX_LOG_ENTRIES = 100


class MergeDialogResult(Enum):
    MERGED = auto()
    SENT_TO_AGENT = auto()
    """The agent was sent a conflict or a failed check to fix."""
    NOT_MERGED = auto()
    """The merge was cancelled, has failed, or is still running with its dialog hidden."""


async def merge_pane(
    app: AppContext, pane: PaneView, snapshot: Snapshot, reviewed: MergePreview, summary: MergeSummary
) -> MergeDialogResult:
    """Prompt for the message and the options, and merge `snapshot`, which is all or part of `reviewed`."""
    defaults = await _read_merge_defaults(app, pane, snapshot)
    warnings = _list_unfinished_work_warnings(_get_pane(app, pane.address), reviewed) + summary.warnings
    parents = list_parents(_get_pane(app, pane.address), app.view.panes)
    for parent in parents:
        note = ", although you haven't reviewed it" if parent.changes.to_review else ""
        warnings.append(f"Its parent {parent.name} lands first{note}.")
    if pane.changes.breaks_with:
        warnings.append(f"It {format_breakage(pane)}.")
    dialog = MergeDialog(
        pane.name, defaults, snapshot, summary._replace(warnings=warnings, reply=format_reply_start(pane))
    )
    if (options := await app.push_screen_wait(dialog)) is None:
        return MergeDialogResult.NOT_MERGED
    proposal = ProposePullRequest(pane.address, snapshot, options.message)
    if options.mode is MergeMode.PR and (proposed := await app.connection.send_request(proposal)):
        if (text := await app.push_screen_wait(PullRequestDialog(pane.name, proposed))) is None:
            return MergeDialogResult.NOT_MERGED
        options = replace(options, text=text)
    if options.check and not defaults.trusted and not await ensure_trusted(app, pane.address):
        return MergeDialogResult.NOT_MERGED
    request = MergePanes(
        pane.address,
        options,
        survives_disconnect=True,
        reviewed=reviewed,
        batch=True,
        with_parents=bool(parents),
    )
    return await _run_merge(app, [*parents, pane], request)


async def _read_merge_defaults(
    app: AppContext, pane: PaneView, snapshot: Snapshot | None = None
) -> MergeDefaults:
    reply = app.connection.send_request(ReadMergeDefaults(pane.address, snapshot))
    return await run_with_progress_dialog(app, "Preparing the merge", reply)


def _list_unfinished_work_warnings(pane: PaneView, reviewed: MergePreview) -> list[str]:
    if pane.is_in_turn:
        state = "working" if pane.status.state is AgentState.WORKING else "blocked"
        return [f"{pane.name} is {state}, in the middle of a turn: this may be half of a change."]
    if failure := pane.status.failure:
        return [f"The last turn of {pane.name} failed ({failure.kind.label}): this may be half of a change."]
    if pane.changes.base == reviewed.base and pane.changes.tree != reviewed.tree:
        return [f"{pane.name} has changed files since this snapshot. Those changes won't land."]
    return []


def _get_pane(app: AppContext, address: str) -> PaneView:
    for pane in app.view.panes:
        if pane.address == address:
            return pane
    raise NotFoundError("That pane has been removed.", hint="Restore it from the trash.", code="pane_removed")


async def _run_merge(
    app: AppContext, panes: list[PaneView], request: MergePanes | ResumeMerge
) -> MergeDialogResult:
    """Send `request` and show its progress. Resume the merge each time the user approves what stopped it."""
    heading = f"Merge {format_list([pane.name for pane in panes])}"
    results: list[PaneResult] = []
    while True:
        finished_names = {result.pane_name for result in results}
        addresses = ",".join(pane.address for pane in panes if pane.name not in finished_names)
        operation = MergeOperation(heading, addresses, results=results)
        app.start_task(_send_request(app, operation, request))
        next_step = await _show_progress(app, operation)
        attempt = operation.failure.attempt if operation.failure else None
        if next_step not in (NextStep.ACCEPT_HOOK_CHANGE, NextStep.ALLOW_SECRETS) or not attempt:
            break
        request = ResumeMerge(attempt.number)
        results = [
            result
            for result in operation.results
            if result is not operation.failure and not result.is_skipped
        ]
    if operation.has_succeeded:
        app.show_message(operation.format_summary())
        return MergeDialogResult.MERGED
    return (
        MergeDialogResult.SENT_TO_AGENT
        if next_step is NextStep.SEND_TO_AGENT
        else MergeDialogResult.NOT_MERGED
    )


async def _send_request(
    app: AppContext, operation: MergeOperation, request: MergePanes | ResumeMerge | CheckPanes | CheckTogether
) -> None:
    """Feed the events of `request` to `operation`. If its dialog is hidden at the end, show a summary."""
    with redirect_errors(operation.add_error):
        try:
            await app.connection.send_request(request, operation.handle_event)
        except ConnectionLostError:
            if isinstance(request, CheckPanes | CheckTogether):
                raise
            raise ServerUnavailableError(
                "The server ended during the merge. After a crash, the next one continues it.",
                hint=f"{app.keymap.format_shortcut('merge-queue')} shows the result.",
                code="merge_resumed",
            ) from None
        if (attempt := operation.failure and operation.failure.attempt) and attempt.batch:
            operation.replace_output(await app.connection.send_request(ReadMergeOutput(attempt.number)))
    operation.finish()
    if operation.on_change:
        return
    if operation.failure:
        shortcut = app.keymap.format_shortcut("check" if isinstance(request, CheckPanes) else "merge-queue")
        app.show_message(f"{operation.format_summary()} See {shortcut}.", failed=True)
    else:
        app.show_message(operation.format_summary())


async def _show_progress(app: AppContext, operation: MergeOperation) -> NextStep | None:
    """Show `operation` until its dialog closes, and send its failure to the agent if the user chose that."""
    next_step = await app.push_screen_wait(MergeProgressDialog(operation))
    if next_step is NextStep.SEND_TO_AGENT and operation.failure:
        attempt, name = operation.failure.attempt, operation.failure.pane_name
        addresses = (pane.address for pane in app.view.panes if pane.name == name)
        pane = _get_pane(app, f"@{attempt.clone}" if attempt else next(addresses, operation.addresses))
        await send_failure(app, pane, attempt.number if attempt else 0)
    return next_step


async def send_failure(app: AppContext, pane: PaneView, attempt_number: int = 0) -> None:
    """Send the agent of `pane` the failure of that attempt, or of its check, alone or with other panes."""
    reply = app.connection.send_request_to_completion(SendFailure(pane.address, attempt_number))
    app.show_message(await run_with_progress_dialog(app, f"Handing it to {pane.name}", reply))


async def check_pane(app: AppContext) -> None:
    pane = app.require_focused_pane()
    await _run_check(app, [pane], CheckPanes(pane.address, survives_disconnect=True))


async def _run_check(app: AppContext, panes: list[PaneView], request: CheckPanes | CheckTogether) -> None:
    for pane in {pane.source: pane for pane in panes}.values():
        if not await ensure_check_configured(app, pane.address):
            return
    operation = MergeOperation(
        f"Check {format_list([pane.name for pane in panes])}", request.panes, "Preparing"
    )
    app.start_task(_send_request(app, operation, request))
    await _show_progress(app, operation)
    if operation.has_succeeded:
        app.show_message(operation.format_summary())


async def sync_pane(app: AppContext, pane: PaneView, *, fetch: bool = False, resolve: bool = False) -> bool:
    """Sync `pane` with its target. Return whether its agent was sent conflicts to resolve."""
    reply = app.connection.send_request_to_completion(SyncPanes(pane.address, fetch, resolve))
    [result] = await run_with_progress_dialog(
        app, f"{'Fetching for' if fetch else 'Syncing'} {pane.name}", reply
    )
    description = result.describe(pane.target)
    if not result.conflicts or resolve:
        app.show_message(f"{pane.name}: {description}")
    elif await prompt_for_confirmation(app, f"Sync {pane.name}", description, "have the agent resolve it"):
        return await sync_pane(app, pane, resolve=True)
    return result.sent_to_agent


async def retarget_pane(app: AppContext) -> None:
    pane = app.require_focused_pane()
    await prompt_for_text(
        app,
        f"Have {pane.name} merge into",
        pane.target,
        note="A branch of your repository, or a remote one such as origin/main.",
        submit=lambda branch: app.connection.send_request(RetargetPane(pane.address, branch)),
    )


async def undo_last_merge(app: AppContext) -> None:
    attempts = await app.connection.send_request(FindLastMerge())
    attempt, names = attempts[-1], format_list([attempt.pane for attempt in attempts], 9)
    noun, effect = "merge", f"It comes off {attempt.branch}, and shows in {names}'s diff again."
    if len(attempts) > 1:
        noun, effect = "batch", f"They come off {attempt.branch}, and show in the diffs of {names} again."
    text = "\n".join([*(f"{attempt.commit[:8]} {attempt.subject}" for attempt in attempts), "", effect])
    if await prompt_for_confirmation(app, f"Take back the last {noun}?", text, "undo"):
        reply = app.connection.send_request_to_completion(UndoMerge(attempt.number))
        undone = await run_with_progress_dialog(app, "Taking it back", reply)
        detail = undone[0].detail if len(undone) == 1 else f"Took back their commits from {attempt.branch}."
        app.show_message(f"{names}: {detail}")


async def open_merge_queue(app: AppContext) -> None:
    attempts = await app.connection.send_request(ListMerges(_MAX_LOG_ENTRIES))
    match await app.push_screen_wait(MergeQueueDialog(app.view, attempts)):
        case UndoRequested():
            await undo_last_merge(app)
        case MergeAttempt() as attempt:
            await _show_attempt(app, attempt)
        case CheckRequested(panes):
            addresses = ",".join(pane.address for pane in panes)
            await _run_check(app, panes, CheckTogether(addresses, survives_disconnect=True))
        case MergeRequested(panes, batch, keep_going):
            await _merge_in_order(app, panes, batch=batch, keep_going=keep_going)


async def _merge_in_order(app: AppContext, panes: list[PaneView], *, batch: bool, keep_going: bool) -> None:
    for pane in {pane.source: pane for pane in panes}.values():
        if not (await _read_merge_defaults(app, pane)).trusted and not await ensure_trusted(
            app, pane.address
        ):
            return
    addresses = ",".join(pane.address for pane in panes)
    request = MergePanes(
        addresses,
        MergeOptions(),
        survives_disconnect=True,
        use_default_mode=True,
        batch=batch,
        keep_going=keep_going,
    )
    await _run_merge(app, panes, request)


async def _show_attempt(app: AppContext, attempt: MergeAttempt) -> None:
    output_lines = (await app.connection.send_request(ReadMergeOutput(attempt.number))).splitlines()
    if attempt.status is not MergeStatus.RUNNING:
        await _show_progress(app, MergeOperation.from_attempt(attempt, output_lines))
        return
    text = "\n".join([*output_lines[-10:], "It is still running."])
    if await prompt_for_confirmation(app, f"Merge {attempt.pane}", text, "stop it"):
        await app.connection.send_request(CancelMerges(f"@{attempt.clone}"))
