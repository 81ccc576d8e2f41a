"""The focused pane is large enough to read, and the other panes stay in view."""

from nonet.protocol.panes import CreatePanes
from nonet.protocol.session import SetArrangement

REPORT_SIZES = 'trap \'stty size >>"$0"\' WINCH; echo "$NONET_PANE is ready"; while :; do read line; done'


def create_panes(nonet, *names, command=("cat",), lane=""):
    for name in names:
        nonet.send_request(CreatePanes(name, command=list(command), here=True, lane=lane))


def test_blocked_pane_is_enlarged_while_focused_until_answered(nonet, agents):
    agents.start_agent("tax")
    create_panes(nonet, "b", "c", "d")
    app = nonet.open_app("attach", "b", size=(150, 40))
    agents.open_dialog("tax")
    app.wait_for_text("1 needs you", "─ 4 d ")

    app.send_keys("\x1b1")
    app.wait_for_text("enlarged until answered")
    app.wait_for_text_to_disappear("─ 4 d ")
    app.press_after_prefix("j")
    app.wait_for_text("▌3 ", "─ 4 d ")
    app.send_keys("\x1b1")
    app.wait_for_text_to_disappear("─ 4 d ")
    agents.finish_turn("tax")

    app.wait_for_text("─ 4 d ", "▌1 ")


def test_focus_moves_through_large_arrangement_without_resizing(nonet, tmp_path):
    sizes = tmp_path / "sizes"
    create_panes(nonet, "a", "b", "c", command=("sh", "-c", REPORT_SIZES, str(sizes)))
    for name in "abc":
        nonet.wait_for_screen_text(name, "ready")
    nonet.send_request(SetArrangement("main", "large"))
    app = nonet.open_app(size=(150, 40))
    app.wait_for_text("│ a is ready", "│ b is ready", "│ c is ready")

    for slot, name in ((2, "b"), (3, "c"), (1, "a")):
        app.send_keys(f"\x1b{slot}")
        app.wait_for_text(f"\n{name} is ready")

    app.wait_until(lambda: sizes.read_text().count("\n") >= 3)
    assert sizes.read_text() == "37 104\n" * 3


def test_zoom_keeps_panel_that_lists_every_lane_and_wraps_changes(nonet):
    clone = nonet.create_pane("tax")
    create_panes(nonet, "docs", lane="later")
    clone.write_file("cart.py", "def total(cart):\n    return sum(item.price for item in cart) * RATE\n")
    app = nonet.open_app("attach", "tax", size=(150, 40))

    app.press_after_prefix("z")
    app.wait_for_text_to_disappear("▌1 ")
    app.press_after_prefix("p")

    app.wait_for_text("zoomed", "▌1 ○ tax", "─ later ─", "1 ○ docs", "* RATE")
