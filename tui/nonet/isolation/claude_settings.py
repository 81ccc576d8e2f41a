"""Claude Code's local settings in a clone: the source's, the shared permission rules, and the pane's own."""

import json
import os
import re
from pathlib import Path
from typing import Any
lazy from collections.abc import Iterable

from nonet.agents.settings import merge_settings
from nonet.git.repository import get_main_worktree
from nonet.isolation.agent_files import exclude_untracked_paths, expand_paths
from nonet.isolation.clone_directory import CloneDirectory
from nonet.model.clone import Clone
from nonet.util import paths, storage
from nonet.util.errors import ConfigError

LOCAL_SETTINGS_PATH = ".claude/settings.local.json"
CLONE_PLACEHOLDER = "{clone}"
"""In a shared rule, this stands for the clone of each pane that receives it."""

_INHERITED_FILE_NAME = "claude-settings.json"
_SHARED_RULES_FILE_NAME = "shared-rules.json"
_PATH_RULE = re.compile(r"(Read|Edit|Write)\((.+)\)")

type Settings = dict[str, Any]


def load_settings(path: Path) -> Settings:
    """Return the JSON object in the user's file `path`, or an empty one if there is no such file."""
    if (settings := parse_settings(storage.read_text(path) or "")) is None:
        raise ConfigError(
            f"{path} is not a JSON object, so its rules can't be applied to the pane.",
            hint="Correct it, then restart the pane.",
            code="invalid_agent_settings",
        )
    return settings


def parse_settings(text: str | bytes) -> Settings | None:
    try:
        settings = json.loads(text.strip() or "{}")
    except ValueError, RecursionError:
        return None
    return settings if isinstance(settings, dict) else None


def subtract_settings(settings: Any, base: Any) -> Any:
    """Return the keys, list items and values that `settings` adds to `base`, or None if there are none."""
    if isinstance(settings, dict) and isinstance(base, dict):
        differences = {key: subtract_settings(value, base.get(key)) for key, value in settings.items()}
        return {key: value for key, value in differences.items() if value is not None} or None
    if isinstance(settings, list) and isinstance(base, list):
        return [item for item in settings if item not in base] or None
    return None if settings == base else settings


def get_rules(settings: Settings, kind: str) -> list[str]:
    """Return the permission rules of `kind`, which is `allow`, `ask` or `deny`."""
    permissions = settings.get("permissions")
    rules = permissions.get(kind) if isinstance(permissions, dict) else None
    return [rule for rule in rules if isinstance(rule, str)] if isinstance(rules, list) else []


def translate_rule(rule: str, source: Path, clone_path: Path) -> str:
    """Return the rule that has the effect in `clone_path` that `rule` has in `source`."""
    if not (match := _PATH_RULE.fullmatch(rule)):
        return rule
    tool, pattern = match.groups()
    if pattern.startswith("../"):
        return f"{tool}(/{os.path.normpath(source / pattern)})"
    path = Path(pattern[1:] if pattern.startswith("//") else os.path.expanduser(pattern))
    if pattern.startswith(("//", "~/")) and path.is_relative_to(source):
        return f"{tool}(/{clone_path / path.relative_to(source)})"
    return rule


def load_shared_rules(source: Path) -> list[str]:
    return storage.load_json(paths.get_source_directory(source) / _SHARED_RULES_FILE_NAME, list[str]) or []


def update_shared_rules(source: Path, added: Iterable[str], removed: Iterable[str]) -> None:
    rules = dict.fromkeys([*load_shared_rules(source), *added])
    remaining = [rule for rule in rules if rule not in set(removed)]
    storage.save_json(paths.get_source_directory(source) / _SHARED_RULES_FILE_NAME, remaining)


def _build_inherited_settings(clone: Clone, path: str) -> Settings:
    settings: Settings = {}
    for root in dict.fromkeys([get_main_worktree(clone.source), clone.source]):
        settings = merge_settings(settings, load_settings(root / path))
    for kind in ("allow", "ask", "deny"):
        rules = [translate_rule(rule, clone.source, clone.path) for rule in get_rules(settings, kind)]
        if kind == "allow" and path == LOCAL_SETTINGS_PATH:
            shared_rules = load_shared_rules(clone.source)
            rules += [rule.replace(CLONE_PLACEHOLDER, str(clone.path)) for rule in shared_rules]
        if rules:
            settings = merge_settings(settings, {"permissions": {kind: rules}})
    return settings


def _load_inherited_settings(clone: Clone) -> dict[str, Settings]:
    """Return what nonet last put into each settings file of `clone`."""
    return storage.load_json(clone.state_directory / _INHERITED_FILE_NAME, dict[str, Settings]) or {}


def _read_clone_settings(clone: Clone, path: str) -> Settings:
    return parse_settings(CloneDirectory(clone.path).read_file(path) or b"") or {}


def update_local_settings(clone: Clone, subdirectory: str) -> Settings:
    """Write the inherited settings into `clone`, keeping those that were added there. Claude reloads them.

    Return the settings that can't be written, because the clone tracks that path or has a symlink in it.
    """
    saved = _load_inherited_settings(clone)
    inherited_by_path: dict[str, Settings] = {}
    unwritten: Settings = {}
    for path in expand_paths([LOCAL_SETTINGS_PATH], subdirectory):
        inherited, current = _build_inherited_settings(clone, path), _read_clone_settings(clone, path)
        settings = merge_settings(inherited, subtract_settings(current, saved.get(path, {})) or {})
        if settings != current and not _write_clone_settings(clone, path, settings):
            unwritten = merge_settings(unwritten, inherited)
        elif inherited:
            inherited_by_path[path] = inherited
    if inherited_by_path != saved:
        storage.save_json(clone.state_directory / _INHERITED_FILE_NAME, inherited_by_path)
    return unwritten


def _write_clone_settings(clone: Clone, path: str, settings: Settings) -> bool:
    if not exclude_untracked_paths(clone, [path]):
        return False
    try:
        CloneDirectory(clone.path).write_file(path, json.dumps(settings, indent=2).encode() + b"\n")
    except NotADirectoryError, IsADirectoryError:
        return False
    return True


def list_added_rules(clone: Clone, subdirectory: str) -> list[str]:
    """Return the `allow` rules that were added in `clone`, as "don't ask again" does."""
    saved = _load_inherited_settings(clone)
    rules = (
        rule.replace(str(clone.path), CLONE_PLACEHOLDER)
        for path in expand_paths([LOCAL_SETTINGS_PATH], subdirectory)
        for rule in get_rules(_read_clone_settings(clone, path), "allow")
        if rule not in get_rules(saved.get(path, {}), "allow")
    )
    return list(dict.fromkeys(rules))
