"""Shares the focused pane's "don't ask again" rules with the other panes of its source."""

from nonet.app.context import AppContext
from nonet.app.dialogs.base import prompt_for_confirmation
from nonet.protocol.permission_rules import ListPermissionRules, SharePermissionRules
from nonet.util.errors import PreconditionError
from nonet.util.text import escape_control_characters, format_count


async def share_permission_rules(app: AppContext) -> None:
    pane = app.require_focused_pane()
    rules = (await app.connection.send_request(ListPermissionRules(pane.address))).added
    if not rules:
        raise PreconditionError(
            f"{pane.name} has no permission rule of its own.",
            hint="Choose \"don't ask again\" in one of claude's dialogs first.",
            code="no_permission_rules",
        )
    heading, text = (
        f"Allow in every pane of {pane.source.name}?",
        "\n".join(map(escape_control_characters, rules)),
    )
    if await prompt_for_confirmation(app, heading, text, "share"):
        await app.connection.send_request(SharePermissionRules(pane.address, rules))
        app.show_message(
            f"Shared {format_count(len(rules), 'rule')}. To withdraw: nonet share --clear {pane.name}"
        )
