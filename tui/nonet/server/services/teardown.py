"""Ends what a pane has left outside its terminal: orphaned processes, and whatever `teardown` undoes."""

import os
lazy from collections.abc import Mapping

from nonet.clones.setup import clear_setup_markers, get_teardown_script
from nonet.config.project import check_trusted
from nonet.merge.command_runner import read_log_tail, run_logged
from nonet.server.core.environment import EnvironmentBuilder, get_lineage
from nonet.server.core.events import SessionEvents
from nonet.server.core.pane import Pane
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.util.errors import ExternalCommandError, NonetError, OperationTimeoutError, format_error
from nonet.util.orphans import terminate_pane_orphans
from nonet.worker.client import WorkerClient

TEARDOWN_TIMEOUT_SECONDS = 120
_LOG_FILE_NAME = "teardown.log"


class TeardownService:
    def __init__(
        self,
        events: SessionEvents,
        worker: WorkerClient,
        keeper: KeeperClient,
        environment: EnvironmentBuilder,
    ) -> None:
        self._events, self._worker, self._keeper, self._environment = events, worker, keeper, environment

    async def terminate_orphans(self, pane: Pane, *, only_of_program: bool = False) -> None:
        """Terminate the orphans of `pane`. With `only_of_program`, spare those of its shell and `setup`."""

        def is_owned(env: Mapping[str, str]) -> bool:
            is_of_program = get_lineage(env)[:1] == [pane.id]
            return env.get("NONET_PANE_ID") == pane.id and (is_of_program or not only_of_program)

        await terminate_pane_orphans(is_owned, pane.clone.path, self._keeper.pid)

    async def run_teardown(self, pane: Pane) -> str:
        """Run the project's `teardown` for `pane`. Return a warning if it fails, else an empty string."""
        try:
            if script := await self._worker.run_job(get_teardown_script, pane.clone):
                await self._run_script(pane, script)
                pane.write_log("teardown")
        except NonetError as error:
            warning = f"The teardown of {pane.name} didn't succeed. {format_error(error)}"
            pane.write_log("teardown", warning)
            self._events.notify_failure(warning)
            return warning
        return ""

    async def _run_script(self, pane: Pane, script: str) -> None:
        clone, log_path = pane.clone, pane.state_directory / _LOG_FILE_NAME
        await self._worker.run_job(check_trusted, clone.source, script)
        client_env = self._keeper.environments.get(pane.id) or os.environ
        env = self._environment.build_environment(pane, client_env) | {"NONET_SOURCE": str(clone.source)}
        env |= await self._environment.prepare_isolation_variables(pane, env, redirect_files=True)
        sandbox_command = await self._environment.build_sandbox_command(
            pane, env, "/bin/sh", working_directory=clone.path, in_pane=False
        )
        await self._worker.run_job(clear_setup_markers, clone)  # A restored pane needs its `setup` again.
        argv = [*sandbox_command, "/bin/sh", "-c", script]
        status = await self._worker.run_job(
            run_logged, argv, clone.path, env, log_path, TEARDOWN_TIMEOUT_SECONDS, live=False
        )
        hint = f"Its output is in {log_path}."
        if status is None:
            raise OperationTimeoutError(f"It ran for over {TEARDOWN_TIMEOUT_SECONDS} s.", hint=hint)
        if status:
            last_line = await self._worker.run_job(read_log_tail, log_path, 1)
            raise ExternalCommandError(
                f"It exited with {status}: {last_line}", hint=hint, code="teardown_failed"
            )
