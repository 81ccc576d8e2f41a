"""The inbox's key table, and the actions that apply to each kind of item."""

from nonet.app.actions import Action
from nonet.protocol.inbox import InboxItem, InboxKind

ALLOW = Action("inbox.allow", "y", "allow once", method="allow", hint="allow")
ALLOW_ALWAYS = Action("inbox.allow-always", "A", "always allow a host", method="allow_always", hint="always")
DENY = Action("inbox.deny", "n", "deny", method="deny", hint="deny")
REPLY = Action("inbox.reply", "r", "reply, or say why not", method="reply", hint="reply")
CHOOSE = Action("inbox.choose", "1 2 3 4 5 6 7 8 9", "choose an option", hint="choose", key_label="1-9")
REVIEW = Action("inbox.review", "v", "review the work", method="review", hint="review")
FEEDBACK = Action("inbox.feedback", "F", "pull request feedback", method="feedback", hint="feedback")
CONTINUE = Action("inbox.continue", "c", "continue a failed turn", method="continue", hint="continue")
DISMISS = Action("inbox.dismiss", "d", "mark read; drop a turn", method="dismiss_item", hint="dismiss")
OPEN_PANE = Action("inbox.open-pane", "enter", "go to the pane", method="open_pane", hint="pane")

NEXT = Action("inbox.next", "j down tab", "next item", method="move_selection(1)")
PREVIOUS = Action("inbox.previous", "k up shift+tab", "previous item", method="move_selection(-1)")
PAGE_DOWN = Action("inbox.page-down", "space pagedown", "page down", method="scroll_pages(1)", hint="more")
PAGE_UP = Action("inbox.page-up", "b pageup", "page up", method="scroll_pages(-1)")
TOP = Action("inbox.first", "g home", "top", method="scroll_pages(-1000000)")
BOTTOM = Action("inbox.last", "G end", "bottom", method="scroll_pages(1000000)")
SESSIONS = Action(
    "inbox.sessions", "s", "all sessions, or this one", method="toggle_sessions", hint="sessions"
)
HELP = Action("inbox.help", "?", "these keys", method="help", hint="keys")
CLOSE = Action("inbox.close", "q escape", "close", method="close", hint="close")

SEND = Action("inbox.send", "enter", "send", method="send_reply", hint="send")
CANCEL = Action("inbox.cancel", "escape", "cancel", method="cancel_reply", hint="cancel")

DECISION_ACTIONS = (ALLOW, ALLOW_ALWAYS, DENY, REPLY, CHOOSE, REVIEW, FEEDBACK, CONTINUE, DISMISS, OPEN_PANE)
NAVIGATION_ACTIONS = (NEXT, PREVIOUS, PAGE_DOWN, PAGE_UP, TOP, BOTTOM, SESSIONS, HELP, CLOSE)


def list_item_actions(item: InboxItem) -> list[Action]:
    """Return the decisions that apply to `item`, the most likely first."""
    pane = item.pane
    review = [REVIEW] if pane.changes.files else []
    reply = [REPLY] if pane.is_agent and pane.exit_code is None else []
    match item.kind:
        case InboxKind.PERMISSION if pane.request and pane.request.can_remember:
            return [ALLOW._replace(hint="allow once"), ALLOW_ALWAYS, DENY, OPEN_PANE]
        case InboxKind.PERMISSION if item.request_id:
            return [ALLOW, DENY, REPLY._replace(hint="deny with a reason"), OPEN_PANE, *review]
        case InboxKind.QUESTION if item.request_id:
            return [CHOOSE, REPLY, DENY._replace(hint="decline"), OPEN_PANE, *review]
        case InboxKind.PERMISSION | InboxKind.QUESTION:
            return [OPEN_PANE._replace(hint="answer in the pane"), *review]
        case InboxKind.FAILED if pane.status.failure:
            return [CONTINUE, *reply, DISMISS._replace(hint="drop the turn"), OPEN_PANE, *review]
        case InboxKind.FAILED if pane.status.failed_count:
            return [OPEN_PANE, *reply, *review]
        case InboxKind.REVIEW if pane.pull_request and pane.pull_request.unsent_count:
            return [FEEDBACK, *review, *reply, OPEN_PANE]
        case InboxKind.REVIEW:
            return [REVIEW, *reply, OPEN_PANE]
    return [*reply, DISMISS._replace(hint="mark read"), OPEN_PANE, *review]
