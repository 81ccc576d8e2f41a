import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.app.grid.borders import draw_borders, draw_tabs
from nonet.app.grid.geometry import choose_enlargement, compute_geometry, find_neighbour
from nonet.config.themes import load_theme
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.terminal import Size
from nonet.protocol.views import ChangeSummary, PaneView
from nonet.terminal.rows import parse_cells

PANE_IDS = list("abcdefghi")
THEME = load_theme("dark")


def create_pane_view(id, name, slot, status, changes):
    paths = {"path": None, "working_directory": None, "source": None, "target": "main"}
    return PaneView(
        id=id, name=name, lane="main", slot=slot, program="x", status=status, changes=changes, **paths
    )


@pytest.mark.parametrize(
    ("screen", "pane_count", "visible_count", "has_panel", "has_strip"),
    [
        (Size(200, 50), 9, 9, True, False),
        (Size(130, 35), 9, 9, False, False),
        (Size(120, 29), 9, 9, False, False),
        (Size(118, 30), 9, 1, True, False),
        (Size(80, 24), 1, 1, False, False),
        (Size(80, 24), 9, 1, False, True),
    ],
)
def test_panel_is_hidden_before_panes_are(screen, pane_count, visible_count, has_panel, has_strip):
    geometry = compute_geometry(screen, PANE_IDS[:pane_count], "a")

    assert (len(geometry.cells), bool(geometry.panel), geometry.strip) == (
        visible_count,
        has_panel,
        has_strip,
    )


def test_tab_strip_names_blocked_and_focused_panes_first():
    panes = [
        create_pane_view(
            id,
            f"task-{id * 4}",
            slot,
            AgentStatus(AgentState.BLOCKED if id == "i" else AgentState.IDLE),
            ChangeSummary(),
        )
        for slot, id in enumerate(PANE_IDS, 1)
    ]
    strip = "".join(cell.text for _, tab in draw_tabs(panes, "e", 70, THEME) for cell in tab)
    assert strip == " 1○ task-aaaa  2○  3○  4○  5○ task-eeee  6○  7○  8○  9▲ task-iiii "


def test_neighbour_is_found_in_each_direction():
    cells = compute_geometry(Size(200, 50), PANE_IDS, "a").cells
    assert [find_neighbour(cells, "e", *step) for step in ((-1, 0), (1, 0), (0, -1), (0, 1))] == list("dfbh")
    assert find_neighbour(cells, "a", -1, 0) is None


def test_large_arrangement_gives_any_focused_pane_the_same_cell():
    first, last = (compute_geometry(Size(150, 40), PANE_IDS, focus, "large") for focus in "ai")

    assert (first.cells["a"], first.cards) == (last.cells["i"], last.cards)
    assert first.cells["a"].size == Size(104, 37)


@pytest.mark.parametrize(
    ("screen", "pane_count", "expected"),
    [
        (Size(150, 40), 9, Size(119, 37)),
        (Size(100, 30), 1, Size(100, 27)),
        (Size(200, 50), 2, None),
        (Size(80, 24), 9, None),
    ],
)
def test_pane_is_enlarged_only_as_far_as_its_dialog_needs(screen, pane_count, expected):
    pane_ids = PANE_IDS[:pane_count]
    geometry = compute_geometry(screen, pane_ids, "a")
    candidates = [
        compute_geometry(screen, pane_ids, "a", zoomed=True, panel=panel)
        for panel in (bool(geometry.panel), False)
    ]

    enlarged = choose_enlargement(geometry.cells["a"], candidates)

    assert (enlarged and enlarged.cells["a"].size) == expected


@given(
    st.builds(Size, st.integers(1, 260), st.integers(1, 70)),
    st.integers(1, 9),
    st.sampled_from(["grid", "large"]),
    st.booleans(),
    st.none() | st.booleans(),
)
def test_panes_and_borders_cover_each_cell_exactly_once(screen, pane_count, arrangement, zoomed, panel):
    geometry = compute_geometry(screen, PANE_IDS[:pane_count], "a", arrangement, zoomed=zoomed, panel=panel)
    changes = ChangeSummary(files=1, added=9999, removed=123456, check="passed", to_review=True)
    panes = [
        create_pane_view(id, "日本" * n + id, n, AgentStatus(), changes)
        for n, id in enumerate(PANE_IDS[:pane_count], 1)
    ]

    pieces = draw_borders(geometry, panes, "a", {"b": "search: 語" * 9}, THEME)

    covered = [(p.x + x, p.y) for p in pieces for x in range(len(parse_cells(p.row)))]
    rects = [*geometry.cells.values(), *geometry.cards.values()]
    covered += [(x, y) for c in rects for x in range(c.x, c.right) for y in range(c.y, c.bottom)]
    area = geometry.area
    assert sorted(covered) == [(x, y) for x in range(area.right) for y in range(area.y, area.bottom)]
