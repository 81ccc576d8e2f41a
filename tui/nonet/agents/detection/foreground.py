"""Identifies an agent that the user started manually, from the terminal's foreground processes."""

import os
import re
lazy from collections.abc import Iterable, Mapping

from nonet.config.profiles import Profile

_INTERPRETERS = re.compile(r"node|bun|deno|npx|bunx|uvx|env|(?:ba|da|z)?sh|[Pp]ython[\d.]*")


def identify_foreground_agent(
    commands: Iterable[list[str]], profiles: Mapping[str, Profile]
) -> Profile | None:
    """Return the profile of the agent that one of `commands` runs, directly or through an interpreter."""
    profiles_by_program: dict[str, Profile] = {}
    for profile in profiles.values():
        if not profile.plain and (program := _get_program_name(profile.build_argv({}))):
            profiles_by_program.setdefault(program, profile)
    return next(
        (
            profiles_by_program[program]
            for argv in commands
            if (program := _get_program_name(argv)) in profiles_by_program
        ),
        None,
    )


def _get_program_name(argv: list[str]) -> str:
    for word in argv:
        if word == "-c":
            break  # The programs of an inline script appear as separate processes.
        name = os.path.basename(word)
        if not (_INTERPRETERS.fullmatch(name) or word.startswith("-") or "=" in word):
            return re.sub(r"\.(?:[cm]?js|exe|py)$", "", name)
    return ""
