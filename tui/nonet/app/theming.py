"""Converts a theme to Textual's form."""

from msgspec import structs
from textual.theme import Theme as TextualTheme

from nonet.config.themes import Theme


def build_textual_theme(theme: Theme) -> TextualTheme:
    """Return `theme` as Textual's standard variables, plus one such as `$nonet-accent` for each colour."""
    variables = {
        f"nonet-{key.replace('_', '-')}": value
        for key, value in structs.asdict(theme).items()
        if key not in ("name", "dark")
    }
    for colour, variable_names in (
        (theme.text, "text block-cursor-foreground block-cursor-blurred-foreground"),
        (theme.muted, "text-muted text-disabled foreground-muted scrollbar-hover"),
        (theme.accent, "border scrollbar-active footer-key-foreground"),
        (theme.border, "border-blurred scrollbar"),
        (theme.selection, "block-cursor-background block-cursor-blurred-background"),
        (theme.selection, "input-selection-background screen-selection-background"),
        (theme.surface, "scrollbar-background scrollbar-background-hover scrollbar-background-active"),
    ):
        variables |= dict.fromkeys(variable_names.split(), colour)
    is_ansi = theme.background.startswith("ansi_")
    if is_ansi:
        variables |= {
            "ansi-background": "ansi_black" if theme.dark else "ansi_bright_white",
            "ansi-foreground": "ansi_white" if theme.dark else "ansi_black",
            "input-cursor-text-style": "reverse",
            "block-cursor-text-style": "bold",
        }
    return TextualTheme(
        name=f"nonet-{theme.name}",
        dark=theme.dark,
        ansi=is_ansi,
        primary=theme.accent,
        secondary=theme.working,
        accent=theme.accent,
        warning=theme.blocked,
        error=theme.failed,
        success=theme.idle,
        foreground=theme.text,
        background=theme.background,
        surface=theme.surface,
        panel=theme.surface,
        variables=variables,
    )
