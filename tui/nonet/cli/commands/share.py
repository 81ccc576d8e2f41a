"""`nonet share`."""

import click

from nonet.cli.options import pane_argument, session_command
from nonet.cli.output import confirm_action, print_warning
from nonet.cli.requests import send_request
from nonet.protocol.permission_rules import ListPermissionRules, SharePermissionRules
from nonet.util.errors import PreconditionError
from nonet.util.text import escape_control_characters, format_count


@session_command("share")
@pane_argument
@click.option("-y", "--yes", "assume_yes", is_flag=True, help="Share without asking.")
@click.option("--clear", "clear", is_flag=True, help="Withdraw all of the repository's shared rules.")
def share_permission_rules(pane: str, assume_yes: bool, clear: bool) -> None:
    """Give a pane's "don't ask again" rules to every pane of its repository.

    Prints the rules first. Running and future claude panes receive them.
    """
    rules = send_request(ListPermissionRules(pane))
    if not (clear or rules.added):
        raise PreconditionError(
            f"{pane} has no permission rule of its own.",
            hint="Choose \"don't ask again\" in one of claude's dialogs first.",
            code="no_permission_rules",
        )
    for rule in rules.shared if clear else rules.added:
        click.echo(escape_control_characters(rule))
    if clear:
        send_request(SharePermissionRules(pane, removed=rules.shared))
        print_warning(f"Withdrew {format_count(len(rules.shared), 'rule')}.")
        return
    if not assume_yes:
        confirm_action("Allow these in every pane of this repository?", "Nothing was shared.")
    send_request(SharePermissionRules(pane, rules.added))
    print_warning(f"Shared {format_count(len(rules.added), 'rule')}.")
