"""Prompts for a preset, and for the values of its placeholders."""

from pathlib import Path

from nonet.app.context import AppContext
from nonet.app.dialogs.base import Choice, prompt_for_choice, prompt_for_text
from nonet.config.presets import (
    find_placeholders,
    get_prompts_directory,
    load_presets,
    substitute_placeholders,
)
from nonet.util import paths
from nonet.util.errors import NotFoundError


def format_preview(text: str) -> str:
    """Return the start of `text` on one line."""
    return " ".join(text[:400].split())


async def choose_preset(app: AppContext, source: Path) -> str:
    """Return the text of a preset of the user or of `source`, or an empty string if the user cancels."""
    if not (presets := load_presets(source)):
        raise NotFoundError(
            "There are no presets yet.",
            hint=f"Add some under [prompts] in {paths.get_config_path()}, "
            f"or as Markdown files in {get_prompts_directory()}.",
            code="preset_not_found",
        )
    choices = [Choice(name, name, format_preview(text)) for name, text in presets.items()]
    if (name := await prompt_for_choice(app, "Presets", choices)) is None:
        return ""
    values = {}
    for placeholder, default in find_placeholders(presets[name]).items():
        if (value := await prompt_for_text(app, f"{name}: {placeholder}", default or "")) is None:
            return ""
        values[placeholder] = value
    return substitute_placeholders(presets[name], values)
