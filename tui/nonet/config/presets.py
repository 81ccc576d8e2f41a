"""Prompt presets: loading them, substituting their placeholders, and extracting their angles."""

import re
from pathlib import Path
from typing import NamedTuple
lazy from collections.abc import Mapping

from nonet.config.project import load_project
from nonet.config.user import load_config
from nonet.util import paths, storage
from nonet.util.errors import InvalidArgumentError, LimitExceededError, NotFoundError, format_suggestion
from nonet.util.text import escape_control_characters, format_list

PROJECT_PROMPTS = Path(".nonet/prompts")
PROMPT = "prompt"
"""The name of the placeholder that receives the user's prompt."""

_PLACEHOLDER = re.compile(r"(?<!\$)\{\{([A-Za-z][\w-]*)(?:\|([^{}\n]*))?\}\}")
_ANGLE_HEADING = re.compile(r"^#{1,6}[^\S\n]+angle:[^\S\n]*(\S.*)$", re.IGNORECASE | re.MULTILINE)
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n[\w-]+:.*?\n---[ \t]*\n", re.DOTALL)


class Angle(NamedTuple):
    """An additional instruction that distinguishes one attempt from its rivals."""

    label: str
    text: str


def get_prompts_directory() -> Path:
    return paths.get_config_directory() / "prompts"


def load_presets(source: Path) -> dict[str, str]:
    """Return the presets by lower-case name. The user's have priority, so `source` can't replace one."""
    tables = (
        _read_preset_directory(source / PROJECT_PROMPTS),
        load_project(source).prompts,
        _read_preset_directory(get_prompts_directory()),
        load_config().prompts,
    )
    return {name.casefold(): text.strip() for table in tables for name, text in table.items()}


def _read_preset_directory(directory: Path) -> dict[str, str]:
    files = sorted(directory.glob("[!.]*.md", case_sensitive=False))
    return {file.stem: _FRONT_MATTER.sub("", storage.read_text(file) or "") for file in files}


def find_preset(name: str, source: Path) -> str:
    presets = load_presets(source)
    if text := presets.get(name.casefold().removesuffix(".md")):
        return text
    raise NotFoundError(
        f"No preset is called {escape_control_characters(name[:80])}.",
        hint=format_suggestion(name, filter(presets.get, presets))
        or f"Create it in {get_prompts_directory()}.",
        code="preset_not_found",
    )


def find_placeholders(text: str) -> dict[str, str | None]:
    """Return the name of each `{{name}}` or `{{name|default}}` in `text`, with its default or None."""
    defaults: dict[str, str | None] = {}
    for match in _PLACEHOLDER.finditer(text):
        if defaults.get(name := match[1].lower()) is None:
            defaults[name] = match[2]
    return defaults


def substitute_placeholders(text: str, values: Mapping[str, str]) -> str:
    _check_substituted_size(text, values)
    return _PLACEHOLDER.sub(lambda match: values[match[1].lower()], text)


def _check_substituted_size(text: str, values: Mapping[str, str]) -> None:
    if sum(len(values[name.lower()]) for name, _ in _PLACEHOLDER.findall(text)) > storage.MAX_TEXT_BYTES:
        raise LimitExceededError(
            f"After substitution, the preset is over the limit of {storage.MAX_TEXT_BYTES >> 20} MiB.",
            hint="Make it shorter.",
            code="preset_too_large",
        )


def fill_preset(preset: str, prompt: str, arguments: Mapping[str, str]) -> tuple[str, list[Angle]]:
    """Return the task and the angles of `preset`. If it has no `{{prompt}}`, `prompt` is prepended."""
    placeholders = find_placeholders(preset)
    arguments = {name.lower(): value for name, value in arguments.items()}
    for name in arguments.keys() - placeholders.keys():
        raise InvalidArgumentError(
            f"The preset has no placeholder called {escape_control_characters(name)}.",
            hint=format_suggestion(name, placeholders)
            or f"It has {format_list(list(placeholders)) or 'none'}.",
            code="unknown_placeholder",
        )
    values = {name: default for name, default in placeholders.items() if default is not None} | arguments
    if prompt.strip():
        values[PROMPT] = prompt
    if missing_names := [name for name in placeholders if name not in values]:
        options = ["-p TEXT" if name == PROMPT else f"--arg {name}=VALUE" for name in missing_names]
        raise InvalidArgumentError(
            "The preset has placeholders without a value.",
            hint=f"Add {' '.join(options)}.",
            code="missing_placeholder",
        )
    _check_substituted_size(preset, values)  # Many small angles could exceed the limit together.
    task, angles = split_angles(preset)
    return (
        join_paragraphs("" if PROMPT in placeholders else prompt, substitute_placeholders(task, values)),
        [
            Angle(substitute_placeholders(label, values), substitute_placeholders(text, values))
            for label, text in angles
        ],
    )


def split_angles(text: str) -> tuple[str, list[Angle]]:
    """Split `text` into the part before the first `## Angle: LABEL` heading, and one angle per heading."""
    task, *parts = map(str.strip, _ANGLE_HEADING.split(text))
    return task, [Angle(label, body or label) for label, body in zip(parts[::2], parts[1::2], strict=True)]


def join_paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())
