"""`Action`, the row type of every key table, and the grid's table.

This is data alone: keys, palette, help, footer and docs are built from it. `action_handlers` has the code.
"""

from typing import NamedTuple, Self
lazy from collections.abc import Callable

from nonet.protocol.views import PaneView, SessionView

type Precondition = Callable[[SessionView, PaneView | None], str]
"""Takes the session and its focused pane. Returns why the action is disabled, or an empty string."""


class Action(NamedTuple):
    name: str
    """Public and stable: for the grid and the review, it is the key under `[keys]` in config.toml."""
    keys: str
    """The default keys, separated by spaces."""
    label: str
    precondition: Precondition | None = None
    hint: str = ""
    """A short label for a footer."""
    family: str = ""
    """The label of the one line that similar actions share in the help."""
    method: str = ""
    """The Textual action that runs it on a screen or dialog. Empty if a widget or the server has the key."""
    key_label: str = ""
    """How a hint spells the keys, if not as the first of them."""

    def get_disabled_reason(self, view: SessionView, focused_pane: PaneView | None) -> str:
        return self.precondition(view, focused_pane) if self.precondition else ""

    def with_label(self, label: str) -> Self:
        return self._replace(label=label)


def _require_pane(view: SessionView, pane: PaneView | None) -> str:
    return "" if pane else "there is no pane yet"


def _require_clone(view: SessionView, pane: PaneView | None) -> str:
    return f"{pane.name} has no clone yet" if pane and not pane.cloned else _require_pane(view, pane)


def _require_separate_clone(view: SessionView, pane: PaneView | None) -> str:
    return f"{pane.name} runs in your own repository" if pane and pane.here else _require_clone(view, pane)


def _require_dev_server(view: SessionView, pane: PaneView | None) -> str:
    return f"{pane.name} runs none" if pane and not pane.dev_server else _require_pane(view, pane)


def _require_failed_check(view: SessionView, pane: PaneView | None) -> str:
    if pane and pane.changes.check != "failed" and not pane.changes.breaks_with:
        return f"no check of {pane.name} has failed"
    return _require_pane(view, pane)


def _require_pull_request(view: SessionView, pane: PaneView | None) -> str:
    return f"{pane.name} has no pull request" if pane and not pane.pull_request else _require_pane(view, pane)


def _require_group(view: SessionView, pane: PaneView | None) -> str:
    has_group = any(other.group for other in view.panes)
    return "" if has_group else "there is no group yet; start several agents on one task"


def _require_several_lanes(view: SessionView, pane: PaneView | None) -> str:
    return "" if len(view.lanes) > 1 else "there is only one lane"


def _require_pane_needing_user(view: SessionView, pane: PaneView | None) -> str:
    is_needed = any(other.status.needs_user or other.changes.to_review for other in view.panes)
    return "" if is_needed else "no pane needs you"


def _require_failure(view: SessionView, pane: PaneView | None) -> str:
    return (
        f"{pane.name} has no failed turn" if pane and not pane.status.failure else _require_pane(view, pane)
    )


def _require_any_failure(view: SessionView, pane: PaneView | None) -> str:
    return "" if any(other.status.failure for other in view.panes) else "no pane has a failed turn"


def _create_slot_action(slot: int) -> Action:
    def require_occupied_slot(view: SessionView, pane: PaneView | None) -> str:
        is_occupied = pane and any((other.lane, other.slot) == (pane.lane, slot) for other in view.panes)
        return "" if is_occupied else f"slot {slot} is empty"

    keys, label = f"{slot} alt+{slot}", f"Focus pane {slot}"
    return Action(f"focus-{slot}", keys, label, require_occupied_slot, "focus", family="Focus a pane")


SECTIONS = {
    "Look": [
        *map(_create_slot_action, range(1, 10)),
        Action("focus-left", "h left", "Move the focus left", _require_pane, family="Move the focus"),
        Action("focus-down", "j down", "Move the focus down", _require_pane, family="Move the focus"),
        Action("focus-up", "k up", "Move the focus up", _require_pane, family="Move the focus"),
        Action("focus-right", "l right", "Move the focus right", _require_pane, family="Move the focus"),
        Action(
            "next-needing",
            "a",
            "Go to the next pane that needs you",
            _require_pane_needing_user,
            hint="next needing you",
        ),
        Action("inbox", "i", "Inbox: read and answer all that needs you", hint="inbox"),
        Action("switch", "w", "Find a pane by name or task", _require_pane),
        Action("zoom", "z", "Zoom the pane, or back", _require_pane, hint="zoom"),
        Action("panel", "p", "Show or hide the side panel", _require_pane, hint="panel"),
        Action("widen-panel", "=", "Widen the side panel, or back", _require_pane),
        Action("transcript", "L", "Read the conversation", _require_pane, hint="transcript"),
        Action("search", "/", "Search all conversations"),
        Action("history", "[", "Scroll, search and copy", _require_pane, hint="scroll"),
    ],
    "Talk": [
        Action("message", "m", "Message this pane", _require_pane, hint="message"),
        Action("message-several", "M", "Message several panes", _require_pane),
        Action("queue", "q", "Messages that wait", _require_pane),
        Action("continue", "enter", "Continue the failed turn", _require_failure, hint="continue"),
        Action("continue-all", "", "Continue every failed turn", _require_any_failure),
        Action("skip-failure", "", "Drop the failed turn, and go on", _require_failure),
        Action("explain", "", "Explain this pane's state", _require_pane),
        Action("share-rules", "", "Share this pane's permission rules with all", _require_separate_clone),
        Action("trust-folder", "", "Let agents trust this repository", _require_pane),
    ],
    "Work": [
        Action("review", "v", "Review, and merge", _require_clone, hint="review"),
        Action("compare", "g", "Compare a group's attempts", _require_group, hint="compare"),
        Action("critique", "V", "Have a second agent review it", _require_clone),
        Action("timeline", "c", "Checkpoints: see, rewind or fork", _require_clone),
        Action("merge-queue", "Q", "Merge several, or read the merge log"),
        Action("feedback", "F", "Pull request: status and feedback", _require_pull_request, hint="feedback"),
        Action("check", "C", "Run the project's check", _require_clone),
        Action("send-failure", "E", "Send the failed check to the agent", _require_failed_check),
        Action("dev", "b", "Start the dev server, or see its output", _require_clone),
        Action("stop-dev", "", "Stop the dev server", _require_dev_server),
        Action("apply", "", "Apply the work to your working tree", _require_separate_clone),
        Action("unapply", "", "Remove the applied work"),
        Action("sync", "y", "Sync with the target, or the parent", _require_separate_clone),
        Action("fetch", "", "Fetch, then sync", _require_separate_clone),
        Action("retarget", "", "Merge into another branch", _require_separate_clone),
        Action("undo", "u", "Take back the last merge"),
        Action("trust", "T", "Approve the project's commands"),
        Action("init", "", "Propose a .nonet.toml"),
    ],
    "Panes": [
        Action("new", "n", "Start a new pane", hint="new"),
        Action("restart", "r", "Restart the agent", _require_pane, hint="restart"),
        Action("restart-fresh", "", "Restart with a new conversation", _require_pane),
        Action("remove", "x", "Move the pane to the trash", _require_pane, hint="remove"),
        Action("shell", "t", "Switch to a shell in the clone, or back", _require_clone, hint="shell"),
        Action("editor", "e", "Open the clone in your editor", _require_clone, hint="editor"),
        Action("rename", ",", "Rename the pane", _require_pane),
        Action("move", ".", "Move the pane, or swap it", _require_pane),
        Action("fork", "f", "Fork the pane", _require_clone),
        Action("hand-over", "H", "Hand the task over to another agent", _require_clone, hint="hand over"),
        Action("reuse", "R", "Reuse the clone for a new task", _require_separate_clone),
        Action("restore", "X", "Bring a pane back from the trash"),
        Action("gc", "", "Free old clones in the trash"),
        Action("log", "", "Show the pane's log", _require_pane),
    ],
    "Session": [
        Action("next-lane", "tab", "Next lane", _require_several_lanes, hint="lane"),
        Action("previous-lane", "shift+tab", "Previous lane", _require_several_lanes),
        Action("rename-lane", "", "Rename the lane", _require_pane),
        Action("arrange", "space", "Even grid, or one large pane and cards", _require_pane),
        Action("save-layout", "s", "Save a layout", _require_pane, hint="save"),
        Action("open-layout", "o", "Open a layout", hint="open"),
        Action("sessions", "S", "Switch to another session"),
        Action("demo", "D", "Open the demo"),
        Action("theme", "", "Choose a theme"),
        Action("redraw", "", "Draw the screen again"),
        Action("detach", "d", "Detach; the agents keep running", hint="detach"),
        Action("stop", "", "Stop all agents and leave"),
        Action("palette", ":", "Find any action", hint="palette"),
        Action("help", "?", "Help", hint="help"),
    ],
}
ACTIONS = {action.name: action for section in SECTIONS.values() for action in section}
