"""Colour themes: TOML files that ship with nonet, or that are in the user's config directory."""

import re
from pathlib import Path
from typing import Any
lazy import tomllib

from msgspec import Struct, structs
lazy import tomli_w

from nonet.util.errors import ConfigError, NotFoundError, format_suggestion
from nonet.util.paths import get_config_directory, get_config_path
from nonet.util.storage import convert_table, normalize_setting_name, read_toml, write_atomically
from nonet.util.text import escape_control_characters

_THEME_SETTING = re.compile(r"""^[ \t]*["']?theme["']?[ \t]*=[ \t]*("[^"\n]+"|'[^'\n]+')""", re.MULTILINE)
_PALETTE = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
ANSI_COLOURS = ("ansi_default", *(f"ansi_{prefix}{name}" for prefix in ("", "bright_") for name in _PALETTE))


class Theme(Struct, frozen=True, forbid_unknown_fields=True, cache_hash=True):
    """Each colour is `#rrggbb`, or one of `ANSI_COLOURS` for a colour of the terminal's palette."""

    name: str
    dark: bool

    background: str
    """The background of the review and other full screens. The grid uses the terminal's background."""
    surface: str
    """The background of dialogs and bars."""
    selection: str
    text: str
    muted: str
    border: str
    accent: str

    working: str
    blocked: str
    idle: str
    failed: str

    added: str
    added_line: str
    added_word: str
    removed: str
    removed_line: str
    removed_word: str

    keyword: str
    string: str
    number: str
    comment: str
    function: str
    type: str
    operator: str


def get_user_themes_directory() -> Path:
    return get_config_directory() / "themes"


def list_theme_names() -> list[str]:
    return sorted(_list_theme_files(_get_builtin_themes_directory(), get_user_themes_directory()))


def load_theme(name: str, *, dark_terminal: bool = True) -> Theme:
    """Load the user's theme `name`, or else the built-in one. `auto` follows `dark_terminal`."""
    name = name.strip().lower()
    if name == "auto":
        name = "dark" if dark_terminal else "light"
    files = _list_theme_files(_get_builtin_themes_directory(), get_user_themes_directory())
    return _read_theme(name, files, dark_terminal)


def to_rich_colour(colour: str) -> str:
    """Convert a theme's `colour` to Rich's notation."""
    return colour.removeprefix("ansi_")


def save_theme_setting(name: str) -> None:
    """Set `theme` to `name` in config.toml, and leave all other lines unchanged."""
    path = get_config_path().resolve()  # It may be a symbolic link into the user's dotfiles.
    settings = read_toml(path, dict[str, Any]) or {}
    text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    setting = tomli_w.dumps({"theme": name}).strip()
    if "theme" in settings:
        text = _THEME_SETTING.sub(lambda _: setting, text, count=1)
    else:
        text = setting + ("\r\n" if "\r\n" in text else "\n") + text
    if tomllib.loads(text) != settings | {"theme": name}:
        raise ConfigError(
            f"Can't find the line of {path} that sets the theme.",
            hint=f"Set it manually: {setting}",
            code="theme_setting_not_found",
        )
    write_atomically(path, text.encode())


def _get_builtin_themes_directory() -> Path:
    package = Path(__file__).parents[1]
    return next(path for path in (package / "themes", package.parents[1] / "themes") if path.is_dir())


def _list_theme_files(*directories: Path) -> dict[str, Path]:
    """Return the files by lower-case name. Later `directories` override earlier ones."""
    return {
        path.stem.lower(): path
        for directory in directories
        for path in sorted(directory.glob("[!.]*.toml", case_sensitive=False))
    }


def _read_theme(name: str, files: dict[str, Path], dark_terminal: bool) -> Theme:
    path = files.get(name)
    table = read_toml(path, dict[str, Any]) if path else None
    if table is None:
        choices = escape_control_characters(", ".join(sorted(files)))
        raise NotFoundError(
            f"There is no theme named {escape_control_characters(name)}.",
            hint=f"{format_suggestion(name, files)} Choose from auto, {choices}.",
            code="theme_not_found",
        )
    origin = escape_control_characters(str(path))
    table = {normalize_setting_name(key): value for key, value in table.items()}
    base_name = str(table.pop("extends", "")).strip().lower()
    if path and path.parent == get_user_themes_directory():
        builtin_files = _list_theme_files(_get_builtin_themes_directory())
        is_dark = convert_table(table.get("dark", dark_terminal), bool, f"{origin}, `dark`")
        base_name = base_name or (name if name in builtin_files else "dark" if is_dark else "light")
        if base_name not in builtin_files:
            raise ConfigError(
                f"{origin}: `extends` must be one of {', '.join(sorted(builtin_files))}.",
                code="invalid_base_theme",
            )
        table = structs.asdict(_read_theme(base_name, builtin_files, dark_terminal)) | table
    for key, value in table.items():
        if key not in Theme.__struct_fields__:
            raise ConfigError(
                f"{origin}: Unknown setting `{escape_control_characters(key)}`.",
                hint=format_suggestion(key, Theme.__struct_fields__),
                code="unknown_setting",
            )
        if key not in ("name", "dark"):
            table[key] = _parse_colour(value, f"{origin}: `{key}`")
    return convert_table({"dark": dark_terminal} | table | {"name": name}, Theme, origin)


def _parse_colour(value: object, origin: str) -> str:
    text = str(value).strip().lower()
    if re.fullmatch(r"#[0-9a-f]{3}", text):
        return "#" + "".join(digit * 2 for digit in text[1:])
    if re.fullmatch(r"#[0-9a-f]{6}", text) or text in ANSI_COLOURS:
        return text
    raise ConfigError(
        f"{origin} is not a colour.",
        hint='Write it like "#7aa2f7", "ansi_red" or "ansi_default".',
        code="invalid_colour",
    )
