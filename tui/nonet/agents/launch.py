"""Builds the command line that starts an agent."""

import json
import re
from itertools import pairwise
from pathlib import Path
lazy import uuid
lazy from collections.abc import Mapping

import msgspec

from nonet.agents.conversations.resolver import ID_FILE_NAME
from nonet.agents.requests.hook import DIRECTORY_VARIABLE, build_hook_arguments, get_hook_directory
from nonet.agents.settings import extract_option, is_inline_json, merge_option_values
from nonet.agents.status_line import find_status_line
from nonet.config.profiles import Profile, resolve_mode, split_words

MAX_PROMPT_BYTES = 30_000  # A longer prompt is pasted: Linux limits one argument to 128 kB.
_PLACEHOLDER = re.compile(r"\{(id|prompt|state|folder|quoted_folder)\}")


class LaunchPlan(msgspec.Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]
    conversation_id: str = ""  # empty if it isn't known before the start
    is_resume: bool = False
    has_prompt: bool = False


def plan_launch(
    profile: Profile,
    env: Mapping[str, str],
    *,
    directory: Path,
    state_directory: Path,
    resume_id: str = "",
    prompt: str = "",
    trusted: bool = False,
) -> LaunchPlan:
    """Plan to start `profile` in `directory`, resuming the conversation `resume_id` or starting a new one.

    `state_directory` is outside the clone, and the agent may write to it.
    """
    conversation_id = resume_id or (str(uuid.uuid4()) if profile.new else "")
    is_valid_argument = (
        bool(prompt) and len(prompt.encode()) <= MAX_PROMPT_BYTES and not prompt.startswith("/")
    )
    has_prompt = is_valid_argument and bool(profile.prompt) and not resume_id
    values = {
        "id": conversation_id,
        "prompt": prompt,
        "state": str(state_directory),
        "folder": str(directory),
        "quoted_folder": json.dumps(str(directory.resolve()), ensure_ascii=False),
    }
    user_argv, user_settings = extract_option(profile.build_argv(env), profile.settings_option)
    templates = [
        *_remove_overridden_options(profile.track, user_argv),
        *build_hook_arguments(profile, user_argv),
        *(profile.trust_args if trusted else ()),
        *(profile.resume if resume_id else profile.new),
        *(profile.prompt if has_prompt else ()),
    ]
    arguments = [_PLACEHOLDER.sub(lambda match: values[match[1]], template) for template in templates]
    arguments, own_settings = extract_option(arguments, profile.settings_option)
    if own_settings or user_settings:
        settings = _combine_settings(profile, own_settings, user_settings, directory, state_directory, env)
        arguments = [profile.settings_option, settings, *arguments]
    env = {**env, **profile.env, "NONET_CONVERSATION_FILE": str(state_directory / ID_FILE_NAME)}
    env[DIRECTORY_VARIABLE] = str(get_hook_directory(state_directory))
    env |= profile.trust_env if trusted else {}
    return LaunchPlan(
        [*profile.wrapper, *user_argv, *arguments], env, conversation_id, bool(resume_id), has_prompt
    )


def select_model(profile: Profile, model: str) -> Profile:
    """Return `profile` with arguments that select `model`, instead of any model that they selected."""
    if not (model and profile.model_options):
        return profile
    arguments = split_words(profile.args)
    for option in profile.model_options:
        arguments = extract_option(arguments, option)[0]
    return msgspec.structs.replace(profile, args=[*arguments, profile.model_options[0], model])


def select_mode(profile: Profile, mode: str) -> Profile:
    """Return `profile` with the arguments of `mode`, instead of its own values for the same options."""
    if not mode:
        return profile
    mode_arguments, arguments = profile.modes[resolve_mode(profile, mode)], split_words(profile.args)
    for option, value in pairwise(mode_arguments):
        if option.startswith("--") and not value.startswith("-"):
            arguments = extract_option(arguments, option)[0]
    arguments = [argument for argument in arguments if [argument] != mode_arguments]
    return msgspec.structs.replace(profile, args=[*arguments, *mode_arguments])


def _combine_settings(
    profile: Profile,
    own_values: list[str],
    user_values: list[str],
    directory: Path,
    state_directory: Path,
    env: Mapping[str, str],
) -> str:
    """Return the only value for `profile.settings_option`. The user's last value overrides nonet's."""
    user_values = user_values[-1:]
    may_be_in_container = profile.wrapper and not any(
        str(state_directory) in word for word in profile.wrapper
    )
    if may_be_in_container and user_values and not is_inline_json(user_values[0]):
        return user_values[0]  # Its path is the container's, where a merged file wouldn't exist.
    status_line = None
    if profile.status_line and not may_be_in_container:  # There, the user's own line is unknown.
        setting_sources = extract_option(profile.build_argv(env), "--setting-sources")[1]
        status_line = find_status_line(directory, {**env, **profile.env}, setting_sources)
    return merge_option_values([*own_values, *user_values], directory, state_directory, status_line)


def _remove_overridden_options(arguments: list[str], user_argv: list[str]) -> list[str]:
    """Return `arguments` without the long options in `user_argv`, whose values they would replace."""
    user_options = {word.partition("=")[0] for word in user_argv if word.startswith("--")}
    remaining, is_overridden = [], False
    for word in arguments:
        if word.startswith("-"):
            is_overridden = word.partition("=")[0] in user_options
        if not is_overridden:
            remaining.append(word)
    return remaining
