"""The function that runs each action of the grid. A module is imported when one of its actions first runs."""

from functools import partial
lazy from collections.abc import Awaitable, Callable

from nonet.app.context import AppContext
from nonet.app.screens.grid import navigation
lazy from nonet.app.dialogs import (
    agents,
    clones,
    failures,
    fork,
    handoff,
    help,
    layouts,
    new_pane,
    palette,
    panes,
    permission_rules,
    project_trust,
    pull_requests,
    switchers,
    theme,
    trials,
)
lazy from nonet.app.dialogs.merge import handlers as merge
lazy from nonet.app.dialogs.messages import handlers as messages
lazy from nonet.app.screens import checkpoints
lazy from nonet.app.screens.compare import handlers as attempts
lazy from nonet.app.screens.compare import screen as compare
lazy from nonet.app.screens.inbox import screen as inbox
lazy from nonet.app.screens.review import handlers as review
lazy from nonet.app.screens.transcript import screen as transcript

# Outside a lambda, the name of a lazily imported module would import it at once.
HANDLERS: dict[str, Callable[[AppContext], Awaitable[object] | None]] = {
    **{f"focus-{slot}": partial(navigation.focus_slot, slot=slot) for slot in range(1, 10)},
    "focus-left": lambda app: app.grid.focus_towards(-1, 0),
    "focus-down": lambda app: app.grid.focus_towards(0, 1),
    "focus-up": lambda app: app.grid.focus_towards(0, -1),
    "focus-right": lambda app: app.grid.focus_towards(1, 0),
    "next-needing": navigation.focus_next_needing_user,
    "inbox": lambda app: inbox.open_inbox_screen(app),
    "switch": lambda app: switchers.switch_pane(app),
    "zoom": navigation.toggle_zoom,
    "panel": navigation.toggle_panel,
    "widen-panel": navigation.widen_panel,
    "transcript": lambda app: transcript.open_focused_transcript(app),
    "search": lambda app: transcript.search_transcripts(app),
    "history": navigation.open_history,
    "message": lambda app: messages.message_focused_pane(app),
    "message-several": lambda app: messages.message_several_panes(app),
    "queue": lambda app: messages.message_focused_pane(app, start_in_queue=True),
    "continue": lambda app: failures.continue_focused_pane(app),
    "continue-all": lambda app: failures.continue_all_panes(app),
    "skip-failure": lambda app: failures.continue_focused_pane(app, skip=True),
    "explain": lambda app: agents.explain_state(app),
    "share-rules": lambda app: permission_rules.share_permission_rules(app),
    "trust-folder": lambda app: agents.prompt_for_directory_trust(app),
    "review": lambda app: review.open_review_screen(app),
    "compare": lambda app: compare.open_compare_screen(app),
    "critique": lambda app: attempts.start_critique(app, app.require_focused_pane()),
    "timeline": lambda app: checkpoints.open_checkpoints_screen(app),
    "merge-queue": lambda app: merge.open_merge_queue(app),
    "feedback": lambda app: pull_requests.show_pull_request(app, app.require_focused_pane()),
    "check": lambda app: merge.check_pane(app),
    "send-failure": lambda app: merge.send_failure(app, app.require_focused_pane()),
    "dev": lambda app: trials.toggle_dev_server(app),
    "stop-dev": lambda app: trials.stop_dev_server(app),
    "apply": lambda app: trials.apply_work(app, app.require_focused_pane()),
    "unapply": lambda app: trials.unapply_work(app, app.grid.pane),
    "sync": lambda app: merge.sync_pane(app, app.require_focused_pane()),
    "fetch": lambda app: merge.sync_pane(app, app.require_focused_pane(), fetch=True),
    "retarget": lambda app: merge.retarget_pane(app),
    "undo": lambda app: merge.undo_last_merge(app),
    "trust": lambda app: project_trust.review_project_commands(app),
    "init": lambda app: project_trust.propose_project_file(app),
    "new": lambda app: new_pane.open_new_pane_dialog(app),
    "restart": lambda app: panes.restart_pane(app),
    "restart-fresh": lambda app: panes.restart_pane(app, fresh=True),
    "remove": lambda app: panes.remove_pane(app),
    "shell": lambda app: panes.toggle_shell(app),
    "editor": lambda app: panes.open_clone_in_editor(app),
    "rename": lambda app: panes.rename_pane(app),
    "move": lambda app: panes.move_pane(app),
    "fork": lambda app: fork.fork_pane(app, app.require_focused_pane()),
    "hand-over": lambda app: handoff.hand_over_task(app),
    "reuse": lambda app: clones.reuse_pane(app),
    "restore": lambda app: clones.restore_pane(app),
    "gc": lambda app: clones.free_trash(app),
    "log": lambda app: panes.show_log(app),
    "next-lane": partial(navigation.switch_lane, step=1),
    "previous-lane": partial(navigation.switch_lane, step=-1),
    "rename-lane": lambda app: layouts.rename_lane(app),
    "arrange": lambda app: layouts.toggle_arrangement(app),
    "save-layout": lambda app: layouts.prompt_to_save_layout(app),
    "open-layout": lambda app: layouts.prompt_to_load_layout(app),
    "sessions": lambda app: switchers.switch_session(app),
    "demo": lambda app: app.detach("demo", "--back-to", app.view.name),
    "theme": lambda app: theme.choose_theme(app),
    "redraw": lambda app: app.redraw(),
    "detach": lambda app: app.detach(),
    "stop": lambda app: panes.stop_session_and_exit(app),
    "palette": lambda app: palette.open_palette(app),
    "help": lambda app: help.show_help(app),
}
