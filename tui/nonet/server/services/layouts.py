"""Saves the session as a layout, and adds the panes of a layout to it."""

from pathlib import Path

from msgspec.structs import replace

from nonet.config.layouts import build_layout, find_layout, list_layout_commands, read_layout, save_layout
from nonet.config.project import is_trusted
from nonet.server.core.caller import Caller
from nonet.server.core.config import ConfigHolder
from nonet.server.core.pane import Pane
from nonet.server.core.session_store import SessionStore
from nonet.server.services.creation import CreationService
from nonet.server.services.lifecycle import LifecycleService
from nonet.server.services.pane_specs import expand_layout
from nonet.server.services.repositories import RepositoryResolver
from nonet.util import paths
from nonet.util.errors import NotAllowedError, PreconditionError
from nonet.worker.client import WorkerClient


class LayoutService:
    def __init__(
        self,
        store: SessionStore,
        config: ConfigHolder,
        worker: WorkerClient,
        repositories: RepositoryResolver,
        lifecycle: LifecycleService,
        creation: CreationService,
    ) -> None:
        self._store, self._config, self._worker = store, config, worker
        self._repositories, self._lifecycle, self._creation = repositories, lifecycle, creation

    async def save_layout(self, name: str) -> Path:
        if not self._store.panes:
            raise PreconditionError(
                "There are no panes to save.", hint="Start one first: nonet new", code="no_panes"
            )
        return await self._worker.run_job(save_layout, name, build_layout(self._store.session))

    async def load_layout(self, name: str, caller: Caller, *, send_prompts: bool) -> list[Pane]:
        """Create the panes of layout `name` whose names are unused, and return them."""
        self._config.reload()
        session, repository = self._store.session, await self._repositories.find_default_repository(caller)
        path = await self._worker.run_job(find_layout, name, repository)
        layout = await self._worker.run_job(read_layout, path)
        is_from_project = not path.is_relative_to(paths.get_layouts_directory())
        if is_from_project and not await self._worker.run_job(
            is_trusted, repository, *list_layout_commands(layout)
        ):
            raise NotAllowedError(
                f"{path} came with the project, and isn't approved yet.",
                hint="Read and approve it: nonet trust",
                code="not_trusted",
            )
        taken_names = session.taken_names
        specs = [
            spec for spec in expand_layout(layout, repository) if spec.name.casefold() not in taken_names
        ]
        if not send_prompts:
            specs = [replace(spec, prompt="") for spec in specs]
        panes = await self._creation.create_panes(specs, caller) if specs else []
        for layout_lane in layout.lanes:
            if lane := session.get_lane(layout_lane.name):
                lane.arrangement = layout_lane.arrangement
        self._lifecycle.resume_stopped_panes(caller.env)
        await self._store.save()
        return panes
