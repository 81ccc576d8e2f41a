"""Handlers for watching the user's themes."""

from nonet.clones.file_events import watch_themes
from nonet.protocol.themes import ThemesEdited, WatchThemes
from nonet.server.connection import RequestContext, register_handler


@register_handler
async def handle_watch_themes(context: RequestContext, request: WatchThemes) -> None:
    await context.services.worker.run_job_with_progress(
        lambda _: context.report_event(ThemesEdited()), watch_themes
    )
