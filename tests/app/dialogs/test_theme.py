from nonet.config.themes import get_user_themes_directory, load_theme
from nonet.util import paths


def wait_for_colour(terminal, colour):
    """Wait until the app has written `colour` since the previous call."""
    red, green, blue = bytes.fromhex(colour[1:])
    terminal.wait_until(lambda: b"38;2;%d;%d;%d" % (red, green, blue) in terminal.output, colour)
    terminal.output.clear()


def test_theme_changes_apply_immediately(nonet):
    get_user_themes_directory().mkdir(parents=True)
    theme_path = get_user_themes_directory() / "aa.toml"
    theme_path.write_text('accent = "#010203"\n')
    paths.get_config_path().write_text("# Comment.\nbell = false\n")
    terminal = nonet.open_app(size=(100, 30))

    terminal.press_after_prefix(":")
    terminal.send_keys("theme\r")
    terminal.wait_for_text("colourblind", "def total")
    terminal.send_keys("jj")
    wait_for_colour(terminal, load_theme("colourblind").accent)
    terminal.send_keys("k\r")
    wait_for_colour(terminal, "#010203")
    terminal.wait_for_text_to_disappear("colourblind")
    terminal.wait_until(
        lambda: paths.get_config_path().read_text() == 'theme = "aa"\n# Comment.\nbell = false\n'
    )

    theme_path.write_text('accent = "#040506"\n')
    wait_for_colour(terminal, "#040506")
    theme_path.write_text('accent = "oops"\n')
    terminal.wait_for_text("`accent`", "colour")  # The message wraps, depending on the path in it.
