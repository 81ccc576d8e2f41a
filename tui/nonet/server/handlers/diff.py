"""Handlers for reading the diff between two trees of a pane."""

from functools import partial
from pathlib import Path
lazy from collections.abc import Callable

from nonet.diff.file_cache import call_in_scratch_repository, read_diffs
from nonet.diff.lines import read_diff_lines
from nonet.diff.search import search_diff
from nonet.git.diff import list_changed_files, write_patch
from nonet.model.changes import FileChange
from nonet.model.diff import DiffLine, FileDiff, SearchMatch
from nonet.protocol.diff import ListChanges, ReadDiffs, ReadLines, SearchDiff, WritePatch
from nonet.server.connection import RequestContext, register_handler


async def run_diff_job[*Args, T](
    context: RequestContext, address: str, function: Callable[[Path, *Args], T], *args: *Args
) -> T:
    """Run `function` in the worker, with the scratch repository of the pane at `address`."""
    clone = context.find_pane(address).clone
    return await context.services.worker.run_job(partial(call_in_scratch_repository, function, clone, *args))


@register_handler
async def handle_list_changes(context: RequestContext, request: ListChanges) -> list[FileChange]:
    old, new = request.comparison.old, request.comparison.new
    return await run_diff_job(context, request.pane, list_changed_files, old, new)


@register_handler
async def handle_read_diffs(context: RequestContext, request: ReadDiffs) -> list[FileDiff]:
    return await run_diff_job(context, request.pane, read_diffs, request.comparison, request.changes)


@register_handler
async def handle_read_lines(context: RequestContext, request: ReadLines) -> list[list[DiffLine]]:
    arguments = request.comparison, request.line_requests, request.highlight_timeout
    return await run_diff_job(context, request.pane, read_diff_lines, *arguments)


@register_handler
async def handle_search_diff(context: RequestContext, request: SearchDiff) -> list[SearchMatch]:
    arguments = request.comparison, request.changes, request.text
    return await run_diff_job(context, request.pane, search_diff, *arguments)


@register_handler
async def handle_write_patch(context: RequestContext, request: WritePatch) -> None:
    old, new = request.comparison.old, request.comparison.new
    await run_diff_job(context, request.pane, write_patch, old, new, request.file)
