"""Agent profiles: how to start a CLI, detect its state, send it messages and resume its conversation."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal
lazy import shlex
lazy import shutil
lazy import tomllib
lazy from collections.abc import Mapping

import msgspec

from nonet.util import paths, storage
from nonet.util.errors import ConfigError, InvalidArgumentError, NotFoundError, format_suggestion
from nonet.util.text import escape_control_characters, format_list

SHELL = "shell"
SESSION_PROFILES_FILE_NAME = "agents.toml"
ENTER_DELAY_SECONDS = 0.15  # some agents treat an earlier Enter as part of the paste
CURSOR_PLACEHOLDER = "\ue000"

_BUILTIN_PROFILES_DIRECTORY = Path(__file__).parent / "agent_profiles"
_LAST_TESTED_AGENTS = ("aider", "copilot", "crush", "pi")  # the default only if no other is installed
_MODEL_NAME = re.compile(r"\w[!-~]{0,199}")

type Words = str | list[str]


@cache
def compile_screen_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("{cursor}", CURSOR_PLACEHOLDER), re.MULTILINE)


def split_words(words: Words) -> list[str]:
    return shlex.split(words) if isinstance(words, str) else words


class StateRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Indicates `state` when all of its non-empty conditions hold."""

    state: Literal["working", "blocked", "idle", "failed"]
    report: str = ""
    title: str = ""
    screen: str = ""
    reading: bool | None = None
    detail: str = ""
    close: list[str] = []

    def __post_init__(self) -> None:
        if not (self.report or self.title or self.screen) and self.reading is None:
            raise ValueError("A rule needs `report`, `title`, `screen` or `reading`")

    def __str__(self) -> str:
        conditions = {
            "report": self.report,
            "title": self.title,
            "screen": self.screen,
            "reading": self.reading,
        }
        return ", ".join(f"{key} = '{value}'" for key, value in conditions.items() if value not in ("", None))


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One agent. docs/agents.md describes each field."""

    name: str
    command: Words
    label: str = ""
    tried: str = ""
    install: str = ""
    args: Words = []
    env: dict[str, str] = {}
    prompt: list[str] = []
    model_options: list[str] = []
    modes: dict[str, list[str]] = {}
    ignore: list[str] = []
    carry: list[str] = []
    carry_ignored: list[str] = []
    project_state: Literal["", "claude", "gemini"] = ""
    wrap: Words | None = None
    keeps: list[str] = []
    sandbox_settings: list[str] = []
    sandbox_login: list[str] = []
    sandbox_env: list[str] = []
    sandbox_hosts: list[str] = []
    sandbox_startup_hosts: list[str] = []

    plain: bool = False
    rules: list[StateRule] = []
    questions: list[str] = []
    input: str = ""
    placeholder: str = ""
    enter_delay: Annotated[float, msgspec.Meta(ge=0, le=10)] = ENTER_DELAY_SECONDS
    interrupt: list[str] = msgspec.field(default_factory=lambda: ["\x1b"])

    track: list[str] = []
    settings_option: str = ""
    new: list[str] = []
    resume: list[str] = []
    id_in_file: str = ""
    id_in_title: str = ""
    id_at_exit: str = ""
    store: Literal["", "codex", "copilot", "gemini", "opencode", "pi"] = ""
    transcript: Literal["", "aider", "claude", "codex", "copilot", "gemini", "opencode", "pi"] = ""
    fork_format: Literal["", "aider", "claude", "codex", "gemini", "opencode"] = ""
    status_line: bool = False
    lost: str = ""
    resumed: str = ""

    requests: Literal["", "claude", "codex", "transcript"] = ""
    request_dialog: str = ""
    allow_key: str = ""
    deny_key: str = "\x1b"

    trust_dialog: str = ""
    trust_args: list[str] = []
    trust_env: dict[str, str] = {}
    trust_keys: list[str] = []

    @property
    def patterns(self) -> list[str]:
        return [
            *(pattern for rule in self.rules for pattern in (rule.report, rule.title, rule.screen)),
            self.request_dialog,
            *(self.id_in_file, self.id_in_title, self.id_at_exit),
            *(*self.questions, self.input, self.placeholder, self.lost, self.resumed, self.trust_dialog),
        ]

    @property
    def transcript_format(self) -> str:
        """nonet reads every format that it can fork, and some others."""
        return self.transcript or self.fork_format

    @property
    def wrapper(self) -> list[str]:
        return split_words(self.wrap or [])

    def build_argv(self, env: Mapping[str, str]) -> list[str]:
        """Return `command` followed by `args`. An empty `command` means the shell of `env`."""
        program, *arguments = split_words(self.command) or [env.get("SHELL") or "sh"]
        return [os.path.expanduser(program), *arguments, *split_words(self.args)]

    def get_executable(self, env: Mapping[str, str]) -> str:
        """Return the program that must be installed locally. With `wrap`, the agent may be in a container."""
        return (self.wrapper or self.build_argv(env))[0]

    def is_installed(self, env: Mapping[str, str]) -> bool:
        return shutil.which(self.get_executable(env), path=env.get("PATH", os.defpath)) is not None


def load_profiles(overrides: Mapping[str, Mapping[str, Any]]) -> dict[str, Profile]:
    """Return the built-in profiles by name, merged with `overrides`, the `[agents.NAME]` tables."""
    profiles = dict(_load_builtin_profiles())
    for name, override in overrides.items():
        table = {storage.normalize_setting_name(key): value for key, value in override.items()}
        base_name = str(table.pop("like", "")).lower()
        if base_name and base_name not in profiles:
            raise ConfigError(
                f"{_format_origin(name)}: `like` names an unknown agent: "
                f"{escape_control_characters(base_name)}.",
                hint=format_suggestion(base_name, profiles),
                code="invalid_base_profile",
            )
        base = profiles.get(base_name or name.lower()) or Profile(name, [name])
        profiles[name.lower()] = _parse_profile(name.lower(), msgspec.to_builtins(base) | table)
    return profiles


def read_session_profile_tables(session_directory: Path) -> dict[str, dict[str, Any]]:
    """Return the profiles that exist only in one session, as the demo's scripted agent does."""
    return storage.read_toml(session_directory / SESSION_PROFILES_FILE_NAME, dict[str, dict[str, Any]]) or {}


def list_installed_profiles(profiles: Mapping[str, Profile], env: Mapping[str, str]) -> list[Profile]:
    """Return the `profiles` whose program is on the PATH of `env`: tested agents first, the shell last."""
    return sorted(
        (profile for profile in profiles.values() if profile.is_installed(env)),
        key=lambda profile: (profile.name == SHELL, not profile.tried, profile.name in _LAST_TESTED_AGENTS),
    )


def choose_profile(profiles: Mapping[str, Profile], name: str | None, env: Mapping[str, str]) -> Profile:
    """Return the profile `name`, which must be installed. By default, return the first installed one."""
    if not name:
        return next(iter(list_installed_profiles(profiles, env)), profiles[SHELL])
    profile = profiles.get(name.lower())
    if profile is None:
        suggestion = format_suggestion(name, profiles) or f"There are {format_list(sorted(profiles), 12)}."
        raise NotFoundError(
            f"No agent is called {escape_control_characters(name)}.",
            hint=f"{suggestion} Add your own in {paths.get_config_path()}.",
            code="agent_not_found",
        )
    if not profile.is_installed(env):
        executable = escape_control_characters(profile.get_executable(env))
        method = f" with `{profile.install}`" if profile.install and not profile.wrap else ""
        raise NotFoundError(
            f"{profile.name} is not installed: {executable} is not on your PATH.",
            hint=f"Install it{method}, or choose another agent.",
            code="program_not_found",
        )
    return profile


def validate_model(profile: Profile, model: str) -> None:
    """Raise unless `profile` can be started with `model`."""
    if not profile.model_options:
        raise InvalidArgumentError(
            f"nonet doesn't know how to choose the model of {profile.name}.",
            hint="Leave out --model, or set `model_options` in its profile.",
            code="model_not_supported",
        )
    if not _MODEL_NAME.fullmatch(model):
        raise InvalidArgumentError(
            f'"{escape_control_characters(model)}" is not the name of a model.',
            hint=f"Give it as {profile.name} takes it for {profile.model_options[0]}.",
            code="invalid_model",
        )


def resolve_mode(profile: Profile, mode: str) -> str:
    """Return the key of `profile.modes` that `mode` names, in any case."""
    if key := next((key for key in profile.modes if key.lower() == mode.lower()), None):
        return key
    raise InvalidArgumentError(
        f"{profile.name} has no mode {escape_control_characters(mode)}.",
        hint=f"It has {format_list(list(profile.modes), 12)}."
        if profile.modes
        else "Add `modes` to its profile.",
        code="mode_not_found",
    )


@cache
def _load_builtin_profiles() -> dict[str, Profile]:
    return {
        path.stem: storage.convert_table(
            tomllib.loads(path.read_text("utf-8")) | {"name": path.stem}, Profile, path.name
        )
        for path in sorted(_BUILTIN_PROFILES_DIRECTORY.glob("*.toml"))
    }


def _format_origin(name: str) -> str:
    return f"{paths.get_config_path()}, [agents.{escape_control_characters(name)}]"


def _parse_profile(name: str, table: dict[str, Any]) -> Profile:
    """Convert `table`, and validate its commands and patterns now instead of at their first use."""
    origin = _format_origin(name)
    profile = storage.convert_table(table | {"name": name}, Profile, origin)
    try:
        profile.build_argv({})
        profile.get_executable({})
        for pattern in profile.patterns:
            compile_screen_pattern(pattern)
    except re.PatternError as error:
        raise ConfigError(
            f"{origin}: {error.pattern!r} is not a regular expression: {error.msg}.", code="invalid_pattern"
        ) from None
    except ValueError as error:
        raise ConfigError(
            f"{origin}: {error} in `command`, `args` or `wrap`.",
            hint="Fix the quotes, or write a list.",
            code="invalid_command",
        ) from None
    if not split_words(profile.command) and not profile.plain:
        raise ConfigError(
            f"{origin}: `command` is empty.", hint="Give the program to run.", code="empty_command"
        )
    return profile
