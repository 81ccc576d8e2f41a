"""The state that Claude Code keeps by a repository's path, and shares between its worktrees."""

import json
import re
from pathlib import Path
lazy from collections.abc import Mapping

import msgspec

from nonet.agents.conversations.locations import get_claude_directory, get_claude_project_directory
from nonet.git.repository import get_main_worktree
from nonet.isolation.claude_settings import LOCAL_SETTINGS_PATH, Settings, get_rules, parse_settings
from nonet.isolation.clone_directory import CloneDirectory
from nonet.model.clone import Clone
from nonet.util.errors import ConfigError

_MCP_CONFIG_PATH = ".git/nonet-mcp.json"  # A server's `env` has secrets, and the command line is public.
_ROOT_RELATIVE_PATTERN = re.compile(r"^(Read|Edit|Write)\(/(?!/)")


class _Project(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, object] = {}
    disabled_mcp_servers: list[str] = []
    enabled_mcpjson_servers: list[str] = []
    disabled_mcpjson_servers: list[str] = []


class _GlobalState(msgspec.Struct):
    projects: dict[str, msgspec.Raw] = {}


def _load_project(root: Path, env: Mapping[str, str]) -> _Project:
    path = Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME", ""), ".claude.json")
    try:
        project = msgspec.json.decode(path.read_bytes(), type=_GlobalState).projects.get(str(root))
        return msgspec.json.decode(project, type=_Project) if project else _Project()
    except FileNotFoundError:
        return _Project()
    except msgspec.DecodeError as error:
        raise ConfigError(
            f"Can't read the project's MCP servers from {path}: {error}.",
            hint='Run claude once to repair it, or set project_state = "" in its profile.',
            code="invalid_agent_settings",
        ) from None


def _has_memory_setting(clone: Clone, env: Mapping[str, str]) -> bool:
    """Return whether the user or the project has chosen a memory directory, which nonet's would override."""
    user_path, directory = get_claude_directory(env) / "settings.json", CloneDirectory(clone.path)
    contents = [user_path.read_bytes() if user_path.is_file() else None]
    contents += map(directory.read_file, (".claude/settings.json", LOCAL_SETTINGS_PATH))
    return any("autoMemoryDirectory" in (parse_settings(content or b"") or {}) for content in contents)


def build_project_arguments(clone: Clone, env: Mapping[str, str], unwritten_settings: Settings) -> list[str]:
    """Return the arguments that give claude in `clone` the memory and the MCP servers of its source.

    They also have the restrictions of `unwritten_settings`, which are in none of the clone's files.
    """
    root = get_main_worktree(clone.source)
    project, memory_directory = _load_project(root, env), get_claude_project_directory(root, env) / "memory"
    restrictions = {
        kind: [_ROOT_RELATIVE_PATTERN.sub(lambda match: f"{match[1]}(/{clone.path}/", rule) for rule in rules]
        for kind in ("ask", "deny")
        if (rules := get_rules(unwritten_settings, kind))
    }
    settings = {
        "autoMemoryDirectory": "" if _has_memory_setting(clone, env) else str(memory_directory),
        "enabledMcpjsonServers": project.enabled_mcpjson_servers,
        "disabledMcpjsonServers": project.disabled_mcpjson_servers,
        "deniedMcpServers": [{"serverName": name} for name in project.disabled_mcp_servers],
        "permissions": restrictions,
    }
    arguments = ["--settings", json.dumps({key: value for key, value in settings.items() if value})]
    if servers := {
        name: server
        for name, server in project.mcp_servers.items()
        if name not in project.disabled_mcp_servers
    }:
        CloneDirectory(clone.path).write_file(_MCP_CONFIG_PATH, json.dumps({"mcpServers": servers}).encode())
        arguments.append(f"--mcp-config={clone.path / _MCP_CONFIG_PATH}")
    return arguments
