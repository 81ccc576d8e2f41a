"""The key tables of the diff browser, the review and a pane's history, which several modules read.

The table of any other screen or dialog is beside its class.
"""

from nonet.app.actions import Action

DIFF_NAVIGATION_ACTIONS = (
    Action("review.down", "j down", "next line", method="down"),
    Action("review.up", "k up", "previous line", method="up"),
    Action("review.page-down", "space pagedown ctrl+f", "page down", method="page_down"),
    Action("review.page-up", "b pageup ctrl+b", "page up", method="page_up"),
    Action("review.half-down", "ctrl+d", "half a page down", method="half_down"),
    Action("review.half-up", "ctrl+u", "half a page up", method="half_up"),
    Action("review.first", "g home", "top", method="first"),
    Action("review.last", "G end", "bottom", method="last"),
    Action("review.next-hunk", "]", "next hunk", method="next_hunk", hint="hunk"),
    Action("review.previous-hunk", "[", "previous hunk", method="previous_hunk"),
    Action("review.next-file", "J tab", "next file", method="next_file", hint="file"),
    Action("review.previous-file", "K shift+tab", "previous file", method="previous_file"),
    Action("review.search", "/", "search code and paths", method="search", hint="search"),
    Action("review.next-match", "n", "next match, or hunk", method="next_match"),
    Action("review.previous-match", "N", "previous match, or hunk", method="previous_match"),
)
DIFF_DISPLAY_ACTIONS = (
    Action("review.press", "enter", "open a gap, fold a file", method="press"),
    Action("review.fold", "z", "fold or unfold this file", method="fold"),
    Action("review.whole-file", "o", "whole file, or only hunks", method="whole_file"),
    Action("review.split", "s", "side by side, or unified", method="split", hint="split"),
    Action("review.wrap", "w", "wrap long lines", method="wrap"),
    Action("review.right", "l right", "scroll right", method="right"),
    Action("review.left", "h left", "scroll left", method="left"),
    Action("review.ignore-space", "W", "ignore whitespace", method="ignore_space"),
    Action("review.tree", "t", "file tree", method="tree"),
)
DIFF_ACTIONS = DIFF_NAVIGATION_ACTIONS + DIFF_DISPLAY_ACTIONS


def _create_review_action(name: str, keys: str, label: str) -> Action:
    """Return a row that the review runs by looking `name` up in its table of handlers."""
    return Action(name, keys, label, method=f"run_handler({name!r})")


REVIEW_DECISION_ACTIONS = (
    _create_review_action("review.comment", "c", "comment on these lines"),
    _create_review_action("review.select", "V", "select a range of lines"),
    _create_review_action("review.delete-comment", "d delete", "delete this comment"),
    _create_review_action("review.next-comment", "}", "next comment"),
    _create_review_action("review.send", "S", "send the comments"),
    _create_review_action("review.feedback", "F", "pull request's feedback"),
    _create_review_action("review.viewed", "v", "mark viewed, and go on"),
    _create_review_action("review.all-viewed", "A", "mark all viewed, or none"),
    _create_review_action("review.leave-hunk", "x", "leave this hunk out, or in"),
    _create_review_action("review.leave-file", "X", "leave this file out, or in"),
    _create_review_action("review.merge", "m", "merge this snapshot"),
    _create_review_action("review.apply", "P", "try in your tree, or undo"),
    _create_review_action("review.sync", "y", "sync, or resolve conflicts"),
    _create_review_action("review.send-failure", "E", "send the failed check"),
)
REVIEW_GENERAL_ACTIONS = (
    _create_review_action("review.scope", "a", "all, or only what is new"),
    _create_review_action("review.newer", "r", "show the newer snapshot"),
    _create_review_action("review.next-flag", "!", "next flagged file"),
    _create_review_action("review.story", "p", "the prompt and commits"),
    _create_review_action("review.account", "R", "the whole reply, and tests"),
    _create_review_action("review.toggle-account", "i", "hide or show the reply"),
    _create_review_action("review.origin", "B", "the turn that wrote this"),
    _create_review_action("review.transcript", "L", "the transcript"),
    _create_review_action("review.editor", "e", "editor at this line"),
    _create_review_action("review.next-pane", ">", "next pane"),
    _create_review_action("review.previous-pane", "<", "previous pane"),
    _create_review_action("review.help", "?", "these keys"),
    _create_review_action("review.back", "escape", "end a selection or search"),
    _create_review_action("review.close", "q", "close"),
)
REVIEW_ACTIONS = {
    action.name: action for action in DIFF_ACTIONS + REVIEW_DECISION_ACTIONS + REVIEW_GENERAL_ACTIONS
}
"""The actions of a screen that users can rebind, by name."""

# The server handles these keys. The rows are for the footer and the help.
HISTORY_ACTIONS = (
    Action("history.move", "up down", "move", key_label="↑↓"),
    Action("history.search", "/", "search"),
    Action("history.next-match", "n N", "older, newer", key_label="n N"),
    Action("history.select", "v V", "select", key_label="v V"),
    Action("history.copy", "y", "copy"),
    Action("history.close", "q", "back"),
)
HISTORY_SEARCH_ACTIONS = (
    Action("history.find", "enter", "find"),
    Action("history.cancel-search", "escape", "cancel"),
)

NEW_LINE = Action("text.new-line", "alt+enter shift+enter ctrl+j", "new line", method="new_line")
