DRAG_PAST_EDGE = "\x1b[<32;300;90M"


def test_help_still_scrolls_after_drag_past_screen_edge(nonet):
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix("?")
    terminal.wait_for_text("Esc close")
    initial_lines = terminal.text.splitlines()[5:15]

    terminal.send_keys(DRAG_PAST_EDGE, "j")

    terminal.wait_until(
        lambda: terminal.text.splitlines()[5:15] != initial_lines and "Esc close" in terminal.text
    )
    terminal.send_keys("q")
    terminal.wait_for_text("? help")
