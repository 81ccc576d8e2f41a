"""Chooses the repository that a request applies to when it names none."""

from pathlib import Path

from nonet.config.session_directory import find_enclosing_repository
from nonet.server.core.caller import Caller
from nonet.server.core.session_store import SessionStore
from nonet.util import paths
from nonet.worker.client import WorkerClient


class RepositoryResolver:
    def __init__(self, store: SessionStore, worker: WorkerClient) -> None:
        self._store, self._worker = store, worker

    async def find_default_repository(self, caller: Caller) -> Path:
        """Return the repository that contains `caller.cwd`. In a clone or in none, return the source."""
        cwd, session_source = caller.cwd, self._store.session.source
        for pane in self._store.panes.values():
            if cwd.is_relative_to(pane.clone.path):
                return pane.clone.source
        if caller.is_attached and session_source:
            return session_source
        is_in_data_directory = cwd.is_relative_to(paths.get_source_directory(cwd).parent)
        enclosing = (
            None if is_in_data_directory else await self._worker.run_job(find_enclosing_repository, cwd)
        )
        return enclosing or session_source or cwd
