"""The actions on attempts: critique, review, pick, check and combine."""

from nonet.app.context import AppContext
from nonet.app.dialogs.base import prompt_for_text
from nonet.app.dialogs.pane_creation import add_and_focus
from nonet.app.dialogs.progress import run_with_status_line
from nonet.app.dialogs.project_trust import ensure_trusted
from nonet.app.screens.compare.model import ComparisonModel
from nonet.app.screens.review.handlers import open_review_screen
from nonet.protocol.attempts import CombineAttempts, CritiquePane, PickAttempt
from nonet.protocol.merges import CheckPanes
from nonet.protocol.views import PaneView
from nonet.util.errors import PreconditionError
from nonet.util.text import format_count, format_list


async def start_critique(app: AppContext, pane: PaneView) -> None:
    app.release_input()
    reply = app.connection.send_request(CritiquePane(pane.address))
    critic_name = await run_with_status_line(app, f"Forking {pane.name} for a second agent", reply)
    app.show_message(f"{critic_name} is reviewing {pane.name}.")


async def open_attempt_review(app: AppContext, pane: PaneView) -> None:
    app.grid.focus_pane(pane.id)
    await open_review_screen(app)


async def pick_attempt(app: AppContext, pane: PaneView) -> None:
    if not pane.changes.files:
        raise PreconditionError(
            f"{pane.name} has no changes, so there is nothing to pick.",
            hint="Select another attempt.",
            code="no_changes",
        )
    rivals = await app.connection.send_request(PickAttempt(pane.address))
    await open_attempt_review(app, pane)
    if rivals:
        app.show_message(f"Picked {pane.name}. Merging it moves {format_list(rivals)} to the trash.")


async def check_attempts(app: AppContext, model: ComparisonModel) -> None:
    panes = [attempt.pane for attempt in model.attempts if attempt.result in ("unchecked", "failed")]
    if not panes:
        raise PreconditionError("No attempt is left to check.", code="nothing_to_check")
    for pane in panes:
        if not await ensure_trusted(app, pane.address):
            return
        await app.connection.send_request(CheckPanes(pane.address, survives_disconnect=True))


async def combine_attempts(app: AppContext, model: ComparisonModel) -> bool:
    """Prompt for instructions, and combine the attempts of `model`. Return whether a pane was created."""
    source, taken_paths = model.selected_attempt.pane.source, model.list_taken_paths()
    panes = [attempt.pane for attempt in model.attempts if attempt.pane.source == source]

    async def create_pane(prompt: str) -> None:
        addresses = ",".join(pane.address for pane in panes)
        await add_and_focus(app, CombineAttempts(addresses, taken_paths=taken_paths, prompt=prompt))

    if taken_paths:
        names = [pane.name for pane in panes if pane.address in model.marked_paths.values()]
        note = (
            f"A new pane starts with {format_count(len(taken_paths), 'file')} from {format_list(names)}.\n\n"
            "What its agent should do with them, if anything:"
        )
    else:
        note = (
            "A new agent gets the task and every attempt's diff, to join the best of each. To choose the "
            "files yourself, go back and mark them with Space.\n\nAnything else to tell it:"
        )
    return await prompt_for_text(app, "Combine", note=note, submit=create_pane) is not None
