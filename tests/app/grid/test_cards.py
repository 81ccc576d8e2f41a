from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len

from nonet.app.grid.cards import build_card
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.terminal import Size
from nonet.presentation.summaries import wrap_line
from nonet.protocol.views import ChangeSummary
from nonet.server.terminals.activity import select_activity_lines
from tests.app.grid.test_geometry import THEME, create_pane_view


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (AgentStatus(AgentState.BLOCKED, "Update: /clones/tax/src/tax.py"), ["Update: src/tax.py"]),
        (AgentStatus(AgentState.IDLE), ["Done: I changed total()␛[2J"]),
        (AgentStatus(AgentState.WORKING), ["Running tests", "Thinking"]),
    ],
)
def test_card_shows_task_then_request_reply_or_activity(status, expected):
    pane = create_pane_view("a", "tax", 1, status, ChangeSummary())
    pane = replace(
        pane, path=Path("/clones/tax"), task="Add\ntax", reply="## Done\nI changed `total()`\x1b[2J"
    )

    lines = build_card(pane, ["Reading", "Running tests", "Thinking"], Size(40, 3), THEME)

    assert [line.text for line in lines] == ["Add tax", *expected]


def test_activity_omits_rules_and_input():
    screen = [
        "● Bash(npm test)",
        "",
        "✻ Thinking…",
        " " * 60 + "/effort",
        "❯ draft",
        "─────",
        "? for shortcuts",
    ]

    assert select_activity_lines(screen, cursor_row=4) == ["● Bash(npm test)", "✻ Thinking…"]


@given(st.text("ab 日", max_size=60), st.integers(2, 12), st.integers(1, 4))
def test_wrapped_line_fits_and_marks_any_omission(text, width, max_lines):
    lines = wrap_line(text := " ".join(text.split()), width, max_lines)

    assert len(lines) <= max_lines and all(cell_len(line) <= width for line in lines)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "") or lines[-1].endswith("…")
