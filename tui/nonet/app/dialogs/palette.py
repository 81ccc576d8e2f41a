"""The command palette: a searchable list of the grid's actions."""

from textual.content import Content

from nonet.app.actions import ACTIONS, Action
from nonet.app.context import AppContext
from nonet.app.dialogs.base import Choice, prompt_for_choice

SYNONYMS = {
    "switch": "goto jump select",
    "zoom": "maximize fullscreen enlarge",
    "panel": "sidebar",
    "widen-panel": "resize sidebar wider",
    "history": "scrollback clipboard paste yank",
    "message": "prompt send ask tell reply",
    "message-several": "broadcast all everyone",
    "explain": "why stuck debug",
    "review": "push commit diff changes land approve accept ship pull request pr comment",
    "compare": "race winner best pick",
    "timeline": "rollback revert snapshot time",
    "merge-queue": "push land ship batch",
    "check": "tests lint ci build verify",
    "dev": "run serve preview browser url localhost port",
    "apply": "checkout try local patch test manually",
    "unapply": "undo revert unapply",
    "sync": "rebase update pull conflicts resolve",
    "fetch": "pull upstream remote origin",
    "retarget": "base branch",
    "undo": "revert rollback unmerge",
    "init": "configure setup settings",
    "new": "create add spawn launch agent task split worktree",
    "restart": "resume reload",
    "restart-fresh": "clear reset",
    "remove": "delete close kill discard",
    "shell": "terminal console bash",
    "editor": "ide code vim",
    "fork": "duplicate copy branch",
    "reuse": "reset recycle",
    "restore": "undelete recover reopen",
    "gc": "clean disk space prune",
    "next-lane": "window tab page",
    "arrange": "layout tile",
    "sessions": "project repository workspace",
    "theme": "colours colors dark light",
    "redraw": "refresh",
    "detach": "quit exit leave",
    "stop": "quit exit kill shutdown",
    "help": "keys shortcuts bindings",
}
"""Further words that find an action, by its name. An earlier word ranks the action higher."""


async def open_palette(app: AppContext) -> None:
    actions = [action for action in ACTIONS.values() if action.name != "palette"]
    disabled_reasons = {
        action.name: action.get_disabled_reason(app.view, app.grid.pane) for action in actions
    }

    def create_choice(action: Action) -> Choice[str]:
        reason = disabled_reasons[action.name]
        label = Content.styled(action.label, "$nonet-muted" if reason else "")
        keywords = f"{SYNONYMS.get(action.name, '')} {action.name}".strip()
        return Choice(action.name, label, reason or app.keymap.format_shortcut(action.name), keywords)

    actions.sort(
        key=lambda action: (bool(action.family), bool(disabled_reasons[action.name]), not action.hint)
    )
    if name := await prompt_for_choice(app, "Actions", list(map(create_choice, actions))):
        await app.perform_action(name)
