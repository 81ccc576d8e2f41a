"""The environment variables, the sandbox and the `wrap` command with which a pane's programs start."""

import os
import re
from pathlib import Path
lazy from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nonet import __version__
from nonet.agents.supervisor import AGENT_DIRECTORY_NAME
from nonet.config.profiles import Profile, split_words
from nonet.isolation.environment import isolate_clone
from nonet.model.session import PaneRecord
from nonet.server.core.config import ConfigHolder
from nonet.server.core.outer_variables import remove_outer_variables
from nonet.server.core.pane import Pane
from nonet.util import paths
from nonet.util.environment import remove_git_variables
from nonet.util.errors import ConfigError
from nonet.util.listening_ports import PORT_BLOCK_SIZE
from nonet.worker.client import WorkerClient
lazy from nonet.sandbox.program import (
    SandboxedProgram,
    SandboxPurpose,
    build_program_sandbox_command,
    get_session_link,
)

_SSH_AGENT_LINK_NAME = "ssh-agent"
_MAX_SOCKET_PATH_BYTES = 100
_WRAP_PLACEHOLDER = re.compile(r"\{(clone|folder|state|name)\}")
# The lineage is in the environment, not in the session, so that it extends to panes of other sessions.
_LINEAGE_VARIABLE = "NONET_LINEAGE"

_TERMINAL_VARIABLES = {
    "TERM": "xterm-256color",
    "COLORTERM": "truecolor",
    "TERM_PROGRAM": "nonet",
    "TERM_PROGRAM_VERSION": __version__,
}


def build_lineage_variable(record: PaneRecord) -> dict[str, str]:
    return {_LINEAGE_VARIABLE: " ".join([record.id, *record.ancestors])}


def get_lineage(env: Mapping[str, str]) -> list[str]:
    """Return the id of the pane whose program has `env`, then the ids of its ancestors."""
    return env.get(_LINEAGE_VARIABLE, "").split()


class EnvironmentBuilder:
    def __init__(self, session_directory: Path, config: ConfigHolder, worker: WorkerClient) -> None:
        self._session_name, self._config, self._worker = session_directory.name, config, worker
        self._session_directory = session_directory
        link = session_directory / _SSH_AGENT_LINK_NAME
        self._ssh_agent_link = link if len(bytes(link)) <= _MAX_SOCKET_PATH_BYTES else None

    def build_pane_variables(self, pane: Pane) -> dict[str, str]:
        """Return the variables that identify `pane` to its programs and to the nonet commands they run."""
        variables = {
            "NONET_SESSION": self._session_name,
            "NONET_PANE": pane.name,
            "NONET_PANE_ID": pane.id,
            "PWD": str(pane.record.working_directory),
        }
        if os.environ.get("NONET_HOME"):
            variables["NONET_HOME"] = str(paths.get_data_directory())
        if pane.record.port:
            variables |= dict.fromkeys(("NONET_PORT", "PORT"), str(pane.record.port))
        return variables

    def build_environment(self, pane: Pane, client_env: Mapping[str, str]) -> dict[str, str]:
        """Return `client_env` with the variables of `pane` instead of an outer terminal's or agent's."""
        env = remove_outer_variables(remove_git_variables(client_env))
        if "SSH_AUTH_SOCK" in env and self._ssh_agent_link:
            env["SSH_AUTH_SOCK"] = str(self._ssh_agent_link)
        return env | _TERMINAL_VARIABLES | self.build_pane_variables(pane)

    async def prepare_isolation_variables(
        self, pane: Pane, env: Mapping[str, str], *, redirect_files: bool = False
    ) -> dict[str, str]:
        """Return the variables of `env` that must change so that a program uses the clone, not the source.

        The result is empty for a sandboxed pane, because the sandbox command sets them.
        """
        if pane.record.sandbox or pane.clone.here:
            return {}
        isolation = await self._worker.run_job(isolate_clone, pane.clone, env, redirect_files=redirect_files)
        return isolation.variables

    def update_ssh_agent_link(self, client_env: Mapping[str, str]) -> None:
        """Point all panes at the ssh agent of `client_env`: a forwarded agent ends with its connection."""
        link, socket_path = self._ssh_agent_link, client_env.get("SSH_AUTH_SOCK")
        if link and socket_path and socket_path != str(link) and os.path.exists(socket_path):
            link.unlink(missing_ok=True)
            link.symlink_to(socket_path)

    async def build_sandbox_command(
        self,
        pane: Pane,
        env: Mapping[str, str],
        program: str,
        *,
        working_directory: Path | None = None,
        profile: Profile | None = None,
        purpose: SandboxPurpose = "pane",
        writable_paths: Sequence[Path] = (),
        in_pane: bool = True,
    ) -> list[str]:
        """Return the command prefix that confines `program`, or an empty list if `pane` has no sandbox."""
        if not pane.record.sandbox:
            return []
        isolation = await self._worker.run_job(isolate_clone, pane.clone, env, redirect_files=True)
        if (link := get_session_link(pane.clone)).resolve() != self._session_directory.resolve():
            link.unlink(missing_ok=True)
            link.symlink_to(self._session_directory)
        first_port = pane.record.port if purpose == "pane" else None
        sandboxed_program = SandboxedProgram(
            pane.clone,
            working_directory or pane.record.working_directory,
            program,
            purpose,
            has_terminal=in_pane,
            ports=range(first_port, first_port + PORT_BLOCK_SIZE) if first_port else (),
            agent=(profile, pane.state_directory / AGENT_DIRECTORY_NAME) if profile else None,
        )
        extension = replace(
            isolation.sandbox, writable_paths=[*isolation.sandbox.writable_paths, *writable_paths]
        )
        return await self._worker.run_job(
            build_program_sandbox_command, sandboxed_program, env, self._config.settings.sandbox, extension
        )

    async def build_wrapper_command(
        self, pane: Pane, profile: Profile | None, env: Mapping[str, str]
    ) -> list[str]:
        """Return the command prefix for the agent `profile`, or for the pane's command if that is None."""
        record, agent_directory = pane.record, pane.state_directory / AGENT_DIRECTORY_NAME
        setting = profile.wrap if profile and profile.wrap is not None else self._config.settings.wrap
        try:
            words = split_words(setting)
        except ValueError as error:
            raise ConfigError(
                f"`wrap` in config.toml can't be read: {error}.",
                hint="Correct the quotes, or write a list.",
                code="invalid_wrap",
            ) from None
        values = {
            "clone": record.clone.path,
            "folder": record.working_directory,
            "state": agent_directory,
            "name": record.name,
        }
        wrap_command = [_WRAP_PLACEHOLDER.sub(lambda match: str(values[match[1]]), word) for word in words]
        paths.create_private_directory(agent_directory)
        program = (profile.build_argv(env) if profile else record.command)[0]
        env = {**env, **profile.env} if profile else env
        sandbox_command = await self.build_sandbox_command(
            pane, env, program, profile=profile, writable_paths=[agent_directory]
        )
        # The sandbox is the inner command, because the user's `wrap` may need files that the sandbox hides.
        return [*wrap_command, *sandbox_command]
