"""The text that replaces the grid while the session has no pane."""

import os
from itertools import batched

from nonet.app.context import AppContext
from nonet.app.widgets.bar import BarSegment, measure_segments
from nonet.config.profiles import SHELL, list_installed_profiles, load_profiles
from nonet.util.errors import ConfigError, NotFoundError, format_error

_ACTION_LABELS = {
    "new": "start an agent in its own clone",
    "demo": "watch the demo: it needs no agent or account",
    "open-layout": "open a saved layout",
    "help": "see all the keys",
    "detach": "leave",
}


def build_welcome(app: AppContext, width: int, height: int) -> list[list[BarSegment]]:
    theme = app.colours
    logo_colours = [theme.working, theme.idle, theme.blocked, theme.accent, theme.working, theme.idle]
    logo_colours += [theme.border] * 3
    captions = (
        BarSegment("nonet", bold=True),
        BarSegment("Nine agents, nine clones, one terminal.", theme.muted),
        BarSegment(""),
    )
    lines = [
        [*(BarSegment("■ ", colour) for colour in colours), BarSegment("  "), caption]
        for colours, caption in zip(batched(logo_colours, 3, strict=True), captions, strict=True)
    ]
    lines.append([])
    for name, label in _ACTION_LABELS.items():
        if keys := app.keymap.get_prefixed_keys(name):
            key = BarSegment(f"{keys[0]:>5}   ", theme.accent, bold=True)
            lines.append([key, BarSegment(label, target=f"action:{name}")])
    lines += [[], [BarSegment("        "), _describe_installed_agents(app)]]
    indent = BarSegment(" " * ((width - max(map(measure_segments, lines))) // 2))
    return [[] for _ in range((height - len(lines)) * 2 // 5)] + [[indent, *line] for line in lines]


def _describe_installed_agents(app: AppContext) -> BarSegment:
    try:
        profiles = list_installed_profiles(load_profiles(app.config.agents), os.environ)
    except (ConfigError, NotFoundError) as error:
        return BarSegment(format_error(error), app.colours.failed)
    if names := [profile.name for profile in profiles if profile.name != SHELL]:
        return BarSegment(f"On your PATH: {', '.join(names)}", app.colours.idle)
    return BarSegment("No agent CLI is on your PATH; a pane can run a shell.", app.colours.muted)
