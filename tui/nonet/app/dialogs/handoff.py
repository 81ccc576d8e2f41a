"""Hands the focused pane's task over to another agent."""

from nonet.app.context import AppContext
from nonet.app.dialogs.base import Choice, prompt_for_choice
from nonet.app.dialogs.pane_creation import add_and_focus
from nonet.protocol.checkpoints import ForkPane, ListSuccessors


async def hand_over_task(app: AppContext) -> None:
    """Start the only other agent at once, or let the user choose among several."""
    pane = app.require_focused_pane()
    labels = await app.connection.send_request(ListSuccessors(pane.address))
    choices = [Choice(name, name, label) for name, label in labels.items()]
    agent = (
        choices[0].value
        if len(choices) == 1
        else await prompt_for_choice(app, f"Hand {pane.name} over to", choices)
    )
    if agent:
        await add_and_focus(app, ForkPane(pane.address, agent=agent, conversation=True))
