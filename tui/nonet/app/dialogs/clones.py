"""Handlers of the actions that fork or reuse a clone, and of those on the trash."""

import time

from nonet.app.context import AppContext
from nonet.app.dialogs.base import (
    Choice,
    prompt_for_choice,
    prompt_for_confirmation,
    prompt_for_text,
    show_information,
)
from nonet.app.dialogs.progress import run_with_progress_dialog, run_with_status_line
from nonet.app.widgets.spinner import SpinnerLine
from nonet.model.names import derive_name, find_unused_name
from nonet.model.trash import DEFAULT_MIN_AGE_DAYS, LARGE_TRASH_BYTES
from nonet.protocol.checkpoints import ReusePane
from nonet.protocol.panes import RestorePane
from nonet.protocol.trash import DeletionResult, DeletionStarted, FreeTrash, ListTrash, MeasureTrash
from nonet.protocol.wire import Event
from nonet.util.errors import NotFoundError
from nonet.util.text import format_count, format_duration, format_list, format_size

_SECONDS_PER_DAY = 86_400


def _find_unused_pane_name(app: AppContext, stem: str) -> str:
    return find_unused_name(stem, {pane.name.casefold() for pane in app.view.panes})


async def reuse_pane(app: AppContext) -> None:
    pane = app.require_focused_pane()

    async def start_task(task: str) -> None:
        stem = derive_name(task)
        name = _find_unused_pane_name(app, stem) if stem and stem != pane.name else ""
        await app.connection.send_request(ReusePane(pane.address, name, task))

    note = f"The clone is reset to {pane.target}, and keeps what is installed."
    if pane.changes.files:
        note += f" Its unmerged changes to {format_count(pane.changes.files, 'file')} stay in a checkpoint."
    note += "\n\nIts next task, if you know it:"
    await prompt_for_text(app, f"Reuse {pane.name}", note=note, submit=start_task)


async def restore_pane(app: AppContext) -> None:
    # Of several entries with one name, only the one that was removed last can be restored.
    entries = {entry.name.casefold(): entry for entry in await app.connection.send_request(ListTrash())}
    if not entries:
        raise NotFoundError("The trash is empty.", code="trash_empty")
    choices = [
        Choice(entry.name, entry.name, f"{format_duration(time.time() - entry.time):>3} ago  {entry.task}")
        for entry in sorted(entries.values(), key=lambda entry: -entry.time)
    ]
    if name := await prompt_for_choice(app, "Bring back from the trash", choices):
        reply = app.connection.send_request(RestorePane(name))
        restored_name = await run_with_status_line(app, f"Bringing back {name}", reply)
        app.grid.focus_pane(next((pane.id for pane in app.view.panes if pane.name == restored_name), ""))


async def offer_gc(app: AppContext, prefix: str = "") -> None:
    """If the trash is large, show `prefix`, its size and how to free it."""
    if (size := await app.connection.send_request(MeasureTrash())) < LARGE_TRASH_BYTES:
        return
    palette_shortcut = app.keymap.format_shortcut("palette")
    fallback = f"{palette_shortcut} gc" if palette_shortcut else "nonet gc --older-than 0"
    shortcut = app.keymap.format_shortcut("gc") or fallback
    app.show_message(f"{prefix}The trash holds {format_size(size)}. To free it: {shortcut}")


async def free_trash(app: AppContext) -> None:
    entries = await _run_gc(app, "Measuring", FreeTrash(dry_run=True, min_age_days=0))
    if not entries:
        app.show_message("There is nothing in the trash to free.")
        return
    retained_text = _describe_retained_clones(entries)
    if not (deletable := [entry for entry in entries if not entry.retention_reason]):
        await show_information(app, "Nothing to free", retained_text)
        return
    if not (selected := await _select_clones(app, deletable)):
        return
    text = (
        f"This deletes the clones of {format_list([entry.name for entry in selected])}. Their work stays in "
        f"the vault, but not their ignored files.\n\n{retained_text}"
    )
    if await prompt_for_confirmation(app, f"Free {_format_freed_size(selected)}?", text.strip(), "free"):
        # Select by age, so that a pane that was removed while the dialog was open is not deleted.
        removal_times = {entry.removed_at for entry in selected}
        min_age_days = (time.time() - max(removal_times)) / _SECONDS_PER_DAY
        results = await _run_gc(app, "Freeing", FreeTrash(min_age_days=min_age_days))
        names = [
            result.name
            for result in results
            if result.retention_reason and result.removed_at in removal_times
        ]
        suffix = f" Kept {format_list(names)}." if names else ""
        app.show_message(f"Freed {_format_freed_size(results)}.{suffix}", failed=bool(names))


async def _select_clones(app: AppContext, entries: list[DeletionResult]) -> list[DeletionResult] | None:
    """Return `entries`. If only some are old, prompt for those or all, and return None on cancel."""
    cutoff_time = time.time() - DEFAULT_MIN_AGE_DAYS * _SECONDS_PER_DAY
    old_entries = [entry for entry in entries if entry.removed_at <= cutoff_time]
    if not old_entries or old_entries == entries:
        return entries
    choices = [
        Choice(
            old_entries,
            f"Clones removed over {DEFAULT_MIN_AGE_DAYS} days ago",
            _format_freed_size(old_entries),
        ),
        Choice(entries, "All clones", _format_freed_size(entries)),
    ]
    return await prompt_for_choice(app, "Free from the trash", choices)


async def _run_gc(app: AppContext, verb: str, request: FreeTrash) -> list[DeletionResult]:
    spinner = SpinnerLine(f"{verb} the trash")

    def show_progress(event: Event) -> None:
        if isinstance(event, DeletionStarted):
            spinner.label = f"{verb} {event.name} ({event.index} of {event.total})"

    return await run_with_progress_dialog(app, spinner, app.connection.send_request(request, show_progress))


def _format_freed_size(results: list[DeletionResult]) -> str:
    return format_size(sum(result.size for result in results if not result.retention_reason))


def _describe_retained_clones(results: list[DeletionResult]) -> str:
    return "\n".join(
        f"{result.name} ({format_size(result.size)}) stays: {result.retention_reason}."
        for result in results
        if result.retention_reason
    )
