"""The key table of the compare screen."""

from nonet.app.actions import Action

PICK = Action("compare.pick", "enter", "pick it, and review it", method="pick")
REVIEW = Action("compare.review", "v", "only review it", method="review")
CHECK = Action("compare.check", "C", "check those that haven't passed", method="check")
CRITIQUE = Action("compare.critique", "V", "have a second agent review it", method="critique")
MARK = Action("compare.mark", "space", "mark its files, or this one", method="toggle_marks")
COMBINE = Action("compare.combine", "c", "combine the marked files, or all", method="combine")
NEXT_SECTION = Action(
    "compare.next-section", "tab", "to the files, then the diff", method="focus_next_section"
)
TOGGLE_BASE = Action("compare.base", "d", "diff the others against this one", method="toggle_base")
GO_TO_PANE = Action("compare.go-to-pane", "g", "go to its pane", method="go_to_pane")
HELP = Action("compare.help", "?", "these keys", method="show_help")
BACK = Action("compare.back", "q escape", "back", method="go_back")

DECISION_ACTIONS = (
    PICK,
    REVIEW,
    Action("compare.unpick", "u", "take the pick back", method="unpick"),
    CHECK,
    CRITIQUE,
    MARK,
    COMBINE,
)
GENERAL_ACTIONS = (
    Action("compare.down", "j down", "next attempt, or file", method="move_row(1)"),
    Action("compare.up", "k up", "previous", method="move_row(-1)"),
    Action("compare.next-attempt", "l right", "next attempt", method="move_attempt(1)"),
    Action("compare.previous-attempt", "h left", "previous", method="move_attempt(-1)"),
    NEXT_SECTION,
    TOGGLE_BASE,
    GO_TO_PANE,
    HELP,
    BACK,
)
NUMBER_ACTIONS = tuple(
    Action(f"compare.attempt-{number}", str(number), f"attempt {number}", method=f"select({number - 1})")
    for number in range(1, 10)
)
