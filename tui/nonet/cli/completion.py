"""Shell completion of names. They are read from saved files, so completion never starts a server."""

import os
from pathlib import Path
lazy from collections.abc import Callable, Iterable

import click

from nonet.config.session_directory import (
    find_enclosing_repository,
    list_session_directories,
    resolve_session_directory,
)
from nonet.model.session import Session
from nonet.util.errors import ConfigError, CorruptFileError, InvalidArgumentError, NotFoundError
lazy from nonet.config.layouts import list_layout_files
lazy from nonet.config.presets import load_presets
lazy from nonet.config.profiles import list_installed_profiles, load_profiles
lazy from nonet.config.session_files import load_session
lazy from nonet.config.user import load_config

SESSION_CONTEXT_KEY = "nonet.session"
"""The key of the value of `--session` in `click.Context.meta`."""

type Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _create_completer(list_names: Callable[[click.Context], Iterable[str]]) -> Completer:
    def complete_name(ctx: click.Context, parameter: click.Parameter, incomplete: str) -> list[str]:
        head, comma, prefix = incomplete.rpartition(",")
        try:
            names = dict.fromkeys(list_names(ctx))
        except ConfigError, CorruptFileError, InvalidArgumentError, NotFoundError, OSError:
            return []  # Any output would corrupt the shell's command line.
        return [head + comma + name for name in names if name.startswith(prefix)]

    return complete_name


def _load_current_session(ctx: click.Context) -> Session:
    return load_session(resolve_session_directory(ctx.meta.get(SESSION_CONTEXT_KEY), Path.cwd()))


def _find_current_source() -> Path | None:
    return find_enclosing_repository(Path.cwd())


complete_panes = _create_completer(
    lambda ctx: (
        name for pane in _load_current_session(ctx).panes for name in (pane.group, pane.name) if name
    )
)
complete_removed_panes = _create_completer(
    lambda ctx: (entry.record.name for entry in _load_current_session(ctx).trash)
)
complete_lanes = _create_completer(lambda ctx: (lane.name for lane in _load_current_session(ctx).lanes))
complete_sessions = _create_completer(
    lambda ctx: (directory.name for directory in list_session_directories())
)
complete_layouts = _create_completer(
    lambda ctx: (file.stem for file in list_layout_files(_find_current_source()).values())
)
complete_presets = _create_completer(lambda ctx: load_presets(_find_current_source() or Path.cwd()))
complete_agents = _create_completer(
    lambda ctx: (
        profile.name for profile in list_installed_profiles(load_profiles(load_config().agents), os.environ)
    )
)
