"""Builds the command that runs a program in a sandbox, with its variables and its network."""

import os
import re
import sys
import time
from pathlib import Path
from typing import Literal, NamedTuple
lazy import subprocess
lazy from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nonet.config.profiles import Profile
from nonet.config.user import SandboxSettings
from nonet.model.clone import Clone
from nonet.sandbox import launcher
from nonet.sandbox.bubblewrap import build_bubblewrap_command, create_mounts
from nonet.sandbox.extension import SandboxExtension
from nonet.sandbox.mark import SandboxedClone, find_sandboxed_clone
from nonet.sandbox.network_rules import (
    PACKAGE_REGISTRIES,
    Destination,
    find_endpoints,
    parse_destination,
    parse_url_destination,
)
from nonet.sandbox.policy import PROXY_PORT, SESSION_LINK_NAME, GatewayPolicy
from nonet.sandbox.private_state import PrivateState, mount_private_state
from nonet.sandbox.variables import (
    BASIC_VARIABLES,
    CERTIFICATE_VARIABLES,
    PROXY_VARIABLES,
    filter_variables,
    find_referenced_variables,
    select_mirror_variables,
)
from nonet.util import paths, storage
from nonet.util.errors import ConfigError, ExternalCommandError, PreconditionError
from nonet.util.text import escape_control_characters

# These would terminate bwrap, which would kill the program. The program receives them too, and bwrap exits
# when it does.
_IGNORED_SIGNALS = "HUP,INT,QUIT,TERM"
_STARTUP_SECONDS = 45
_ENV_PROGRAM = "/usr/bin/env"
_PROXY_URL, _UNPROXIED_HOSTS = f"http://127.0.0.1:{PROXY_PORT}", "localhost,127.0.0.1,::1"
_PROXY_ENVIRONMENT = {
    **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), _PROXY_URL),
    **dict.fromkeys(("NO_PROXY", "no_proxy"), _UNPROXIED_HOSTS),
    "NODE_USE_ENV_PROXY": "1",
}

type SandboxPurpose = Literal["pane", "setup", "check"]
"""The sandboxes of one pane and purpose share a network. `setup` and a check may reach package registries."""


class SandboxedProgram(NamedTuple):
    clone: Clone
    """The clone of the pane that the program belongs to."""
    directory: Path
    name: str = "sh"
    purpose: SandboxPurpose = "pane"
    has_terminal: bool = False
    """If not, it has no controlling terminal, through which it could send input to the user's shell."""
    ports: Sequence[int] = ()
    agent: tuple[Profile, Path] | None = None
    """The agent's profile, and the directory in which it reports to nonet."""


def get_session_link(clone: Clone) -> Path:
    return paths.create_private_directory(clone.state_directory / "gateways") / SESSION_LINK_NAME


def build_program_sandbox_command(
    program: SandboxedProgram, env: Mapping[str, str], settings: SandboxSettings, extension: SandboxExtension
) -> list[str]:
    """Return the prefix that runs `program`, after testing that the sandbox starts."""
    mounts = create_mounts(_find_clone(program.directory), env, [program.name, "node", "python3"])
    mounts.add_readable_paths(*(Path(env[key]) for key in CERTIFICATE_VARIABLES if key in env))
    for entries, writable in (settings.read, False), (settings.write, True):
        for entry in entries:
            if path := mounts.expand_path(entry, env):
                if writable and entry.endswith("/"):
                    paths.create_private_directory(path)
                mounts.bind(path, writable=writable)
    for path in extension.readable_paths:
        mounts.bind(path, writable=False)
    for path in extension.writable_paths:
        mounts.bind(paths.create_private_directory(path), writable=True)
    state = mount_private_state(mounts, *program.agent, env) if program.agent else PrivateState([], "")

    patterns = _list_variable_patterns(program, env, settings, state)
    variables = filter_variables(extension.variables, patterns)
    variables |= _PROXY_ENVIRONMENT if settings.network is None else {}
    options = [*["--new-session"] * (not program.has_terminal), "--chdir", str(program.directory.resolve())]
    command = build_bubblewrap_command(env, mounts, *options)
    command += [*replace(extension, variables=variables).list_arguments(), "--"]
    _check_sandbox_starts(command, filter_variables(env, patterns))

    policy = _build_policy(program, env, settings, state)
    command = [*_build_launcher_command(program, policy, patterns, settings), *command]
    if program.has_terminal:
        command = [_ENV_PROGRAM, f"--ignore-signal={_IGNORED_SIGNALS}", *command]
        command += [_ENV_PROGRAM, f"--default-signal={_IGNORED_SIGNALS}"]
    return command


def _find_clone(directory: Path) -> SandboxedClone:
    name = escape_control_characters(str(directory))
    if (clone := find_sandboxed_clone(directory)) is None:
        raise PreconditionError(
            f"{name} is not in a sandboxed clone.", hint="Start a new pane.", code="not_sandboxed"
        )
    if not directory.resolve().is_relative_to(clone.root.resolve()):
        raise PreconditionError(
            f"{name} leads out of the clone.", hint="Restore the directory.", code="path_escapes_sandbox"
        )
    return clone


def _list_variable_patterns(
    program: SandboxedProgram, env: Mapping[str, str], settings: SandboxSettings, state: PrivateState
) -> list[str]:
    patterns = [*BASIC_VARIABLES, *settings.env, *select_mirror_variables(env)]
    patterns += PROXY_VARIABLES if settings.network else []
    if program.agent:
        profile = program.agent[0]
        patterns += (*profile.sandbox_env, *profile.env, *profile.trust_env)
        patterns += re.findall(r"\$(\w+)", " ".join(profile.keeps))
        patterns += find_referenced_variables(state.settings_text)
    return patterns


def _build_policy(
    program: SandboxedProgram, env: Mapping[str, str], settings: SandboxSettings, state: PrivateState
) -> GatewayPolicy:
    clone, listed = program.clone, list(map(_parse_rule, settings.allow_hosts))
    if program.agent:
        profile = program.agent[0]
        agent_variables = filter_variables(env, [*profile.sandbox_env, *profile.env])
        assignments = (f"{name}={value}" for name, value in agent_variables.items())
        arguments = re.sub(
            r" (?=https?://)", "=", "\n".join(profile.build_argv(env)).replace("\nhttp", " http")
        )
        listed += map(_parse_rule, profile.sandbox_hosts)
        listed += find_endpoints("\n".join([state.settings_text, *assignments, arguments]))
    if installs_packages := program.purpose != "pane":
        urls = re.findall(r"https?://[^\s,|]+", " ".join(select_mirror_variables(env).values()))
        listed += filter(None, map(parse_url_destination, urls))
    proxies = {name.lower().removesuffix("_proxy"): env[name] for name in PROXY_VARIABLES if env.get(name)}
    return GatewayPolicy(
        clone.id,
        get_session_link(clone),
        paths.get_source_directory(clone.source),
        listed if settings.network is None else [],
        [Destination(name, 0) for name in PACKAGE_REGISTRIES if installs_packages],
        [] if settings.network else list(program.ports),
        proxies,
        state.login_files,
        list(map(_parse_rule, program.agent[0].sandbox_startup_hosts if program.agent else ())),
        time.time() + _STARTUP_SECONDS,
    )


def _parse_rule(entry: str) -> Destination:
    rule = parse_url_destination(entry.strip()) if "://" in entry else parse_destination(entry.strip())
    if not rule or (rule.host.startswith("*") and rule.host[:2] not in ("*", "*.")):
        raise ConfigError(
            f'"{escape_control_characters(entry)}" in config.toml is not the name of a host.',
            hint="Write example.com, *.example.com or localhost:5432.",
            code="invalid_host",
        )
    return rule


def _build_launcher_command(
    program: SandboxedProgram, policy: GatewayPolicy, patterns: list[str], settings: SandboxSettings
) -> list[str]:
    mode = {None: "filtered", True: "shared", False: "closed"}[settings.network]
    directory = policy.session_link.with_name(f"{program.purpose}-{mode}")
    storage.save_json(policy_path := directory / ("agent.json" if program.agent else "other.json"), policy)
    ports = {PROXY_PORT, *(rule.port for rule in policy.forwarded_destinations)} if mode == "filtered" else ()
    arguments = [str(policy_path), " ".join(patterns), mode, " ".join(map(str, ports))]
    return [sys.executable, "-I", "-S", os.fspath(launcher.__file__), *arguments]


def _check_sandbox_starts(command: list[str], env: Mapping[str, str]) -> None:
    result = subprocess.run([*command, "/bin/sh", "-c", ":"], env=env, input=b"", capture_output=True)
    if result.returncode:
        error_line = escape_control_characters(b" ".join(result.stderr.split())[:300])
        reason = error_line.rstrip(".") or f"bwrap exited with {result.returncode}"
        raise ExternalCommandError(
            f"The sandbox can't start, so nothing was run: {reason}.",
            hint="See docs/sandbox.md.",
            code="sandbox_failed",
        )
