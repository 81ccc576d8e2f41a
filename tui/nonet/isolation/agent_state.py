"""Gives the agent in a clone the files and the state that it has in the source."""

lazy from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nonet.config.profiles import Profile, split_words
from nonet.isolation.agent_files import carry_agent_files, expand_paths
from nonet.isolation.claude_project import build_project_arguments
from nonet.isolation.claude_settings import (
    Settings,
    list_added_rules,
    update_local_settings,
)
from nonet.isolation.gemini_project import link_project_memory
from nonet.model.clone import Clone
from nonet.model.session import PaneRecord
from nonet.sandbox.mark import is_untrusted
from nonet.util.filesystem import lock_file


def select_carrying_profiles(record: PaneRecord, profiles: Mapping[str, Profile]) -> list[Profile]:
    """Return the profiles whose files the clone of `record` receives.

    In a shell or under a command any agent may run. A sandbox gets no file, or secret, of another agent.
    """
    profile = profiles.get(record.agent)
    if record.clone.here:
        return []
    if profile and not profile.plain:
        return [profile]
    return [] if record.sandbox else list(profiles.values())


def _update_files(clone: Clone, subdirectory: str, profiles: Sequence[Profile]) -> Settings:
    with lock_file(clone.state_directory / "carried.lock"):
        carry_agent_files(
            clone,
            expand_paths({path for profile in profiles for path in profile.carry}, subdirectory),
            expand_paths({path for profile in profiles for path in profile.carry_ignored}, subdirectory),
        )
        has_claude = any(profile.project_state == "claude" for profile in profiles)
        return update_local_settings(clone, subdirectory) if has_claude else {}


def refresh_agent_files(clone: Clone, subdirectory: str, profiles: Sequence[Profile]) -> list[str]:
    """Update the files of `profiles` in `clone`, and return the permission rules that were added there."""
    _update_files(clone, subdirectory, profiles)
    return list_added_rules(clone, subdirectory)


def prepare_agent_state(
    clone: Clone,
    subdirectory: str,
    profiles: Sequence[Profile],
    profile: Profile | None,
    env: Mapping[str, str],
) -> Profile | None:
    """Update the files of `profiles` in `clone`. Return `profile` with the arguments for the other state."""
    unwritten_settings = _update_files(clone, subdirectory, profiles)
    if profile and profile.project_state == "gemini" and not is_untrusted(clone.path):
        link_project_memory(clone, subdirectory, {**env, **profile.env})
    if not (profile and profile.project_state == "claude"):
        return profile
    settings_option, settings, *arguments = build_project_arguments(
        clone, {**env, **profile.env}, unwritten_settings
    )
    return replace(
        profile,
        args=[*split_words(profile.args), *arguments],
        track=[*profile.track, settings_option, settings],
    )
