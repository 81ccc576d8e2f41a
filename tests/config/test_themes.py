import pytest

from nonet.config.themes import get_user_themes_directory, list_theme_names, load_theme, save_theme_setting
from nonet.util.paths import get_config_path
from tests.support.errors import raises_code

TOKEN_COLOURS = ("text", "keyword", "string", "number", "comment", "function", "type", "operator")
STATUS_COLOURS = ("text", "muted", "accent", "working", "blocked", "idle", "failed", "added", "removed")
RGB_THEMES = [name for name in list_theme_names() if name != "terminal"]


def write_user_theme(name, content):
    get_user_themes_directory().mkdir(parents=True, exist_ok=True)
    (get_user_themes_directory() / name).write_bytes(content.encode())


def to_linear_rgb(colour):
    channels = (int(colour[offset : offset + 2], 16) / 255 for offset in (1, 3, 5))
    return [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]


def compute_contrast(*colours):
    """Return the compute_contrast ratio that WCAG 2 defines."""
    low, high = sorted(0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05 for r, g, b in map(to_linear_rgb, colours))
    return high / low


@pytest.mark.parametrize("name", RGB_THEMES)
def test_every_colour_has_enough_contrast_on_its_backgrounds(name):
    theme = load_theme(name)
    pairs = [
        (token, background, 4.5)
        for token in TOKEN_COLOURS
        for background in ("background", "added_line", "removed_line")
    ]
    pairs += [
        (token, background, 4)
        for token in TOKEN_COLOURS
        if token != "comment"
        for background in ("added_word", "removed_word")
    ]
    pairs += [
        (status, background, 4.5) for status in STATUS_COLOURS for background in ("background", "surface")
    ]
    pairs += [(status, "selection", 3.5) for status in STATUS_COLOURS]

    ratios = {
        (foreground, background): (
            compute_contrast(getattr(theme, foreground), getattr(theme, background)),
            minimum,
        )
        for foreground, background, minimum in pairs
    }
    assert {pair: ratio for pair, (ratio, minimum) in ratios.items() if ratio < minimum} == {}


def test_the_terminals_colours_show_on_the_selection():
    theme = load_theme("terminal")
    assert theme.selection not in [getattr(theme, status) for status in STATUS_COLOURS]


def test_auto_follows_the_terminal():
    assert [load_theme("Auto", dark_terminal=dark).name for dark in (True, False)] == ["dark", "light"]
    assert not load_theme("terminal", dark_terminal=False).dark


def test_user_theme_inherits_unset_colours():
    write_user_theme(
        "Mine.TOML", '\ufeffextends = "Paper"\r\nAccent = "#F0a"\r\nadded-line = "ANSI_green"\r\n'
    )

    theme = load_theme("mine")
    assert (theme.accent, theme.added_line, theme.dark) == ("#ff00aa", "ansi_green", False)
    assert theme.text == load_theme("paper").text


def test_user_theme_extends_the_builtin_theme_of_the_same_name():
    write_user_theme("dark.toml", 'accent = "#010203"')
    assert (load_theme("dark").accent, load_theme("dark").dark) == ("#010203", True)


@pytest.mark.parametrize(
    ("content", "code", "value"),
    [
        ('acent = "#fff"', "unknown_setting", "accent"),
        ('accent = "blueish"', "invalid_colour", "`accent`"),
        ('extends = "mine"', "invalid_base_theme", "`extends`"),
        ("dark = 7", "invalid_setting", "`dark`"),
        ("\naccent = #fff", "invalid_toml", "line 2"),
    ],
)
def test_error_names_the_invalid_theme_file(content, code, value):
    write_user_theme("mine.toml", content)
    with raises_code(code, mentioning=value) as raised:
        load_theme("mine")
    assert "mine.toml" in str(raised.value)


def test_a_misspelt_theme_gets_a_suggestion():
    with raises_code("theme_not_found", mentioning="ember?"):
        load_theme("embre")


def test_saving_the_theme_preserves_the_rest_of_a_symlinked_config(tmp_path):
    dotfile = tmp_path / "dotfile"
    dotfile.write_bytes(b"# theme = 'old'\r\ntheme='dark' # mine\r\n[prompts]\r\ntheme = 'Restyle it'\r\n")
    get_config_path().parent.mkdir()
    get_config_path().symlink_to(dotfile)

    save_theme_setting("ember")

    assert (
        dotfile.read_bytes()
        == b"# theme = 'old'\r\ntheme = \"ember\" # mine\r\n[prompts]\r\ntheme = 'Restyle it'\r\n"
    )
