"""The requests in the merge queue, and the pure functions that decide what merges next."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
lazy from collections.abc import Iterable, Sequence

from nonet.model.clone import MergePreview
from nonet.model.merge import MergeMode, MergeOptions
from nonet.protocol.merges import MergeResult
from nonet.server.core.caller import Caller
from nonet.server.core.pane import Pane
from nonet.util.errors import NonetError


@dataclass(eq=False)
class QueueEntry:
    pane: Pane
    options: MergeOptions
    """Once the entry is prepared, these hold its mode and its pinned snapshot."""
    snapshot_id: str = ""
    use_default_mode: bool = False
    reviewed: MergePreview | None = None
    """The preview that the review displayed, if the merge started there."""
    error: NonetError | None = None
    """Why it can't be merged. It is reported when the request reaches this entry."""
    result: MergeResult | None = field(default=None, init=False)
    is_running: bool = field(default=False, init=False)
    wakeup: asyncio.Event = field(default_factory=asyncio.Event, init=False)

    @property
    def branch(self) -> str:
        """The branch that it moves. Empty for the pane's own branch, which no other pane shares."""
        return self.pane.clone.target if self.options.mode is MergeMode.MERGE else self.options.branch


@dataclass(eq=False)
class QueuedRequest:
    entries: list[QueueEntry]
    caller: Caller
    batch: bool = False
    keep_going: bool = False
    is_durable: bool = False
    """It continues if its client disconnects or the server crashes."""
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    start_time: float = field(default_factory=time.time)
    is_prepared: bool = field(default=False, init=False)

    def find_failure(self) -> MergeResult | None:
        """Return the result that stops the remaining entries, if any."""
        results = (entry.result for entry in self.entries if not self.keep_going)
        return next((result for result in results if result and not result.succeeded), None)

    def list_runnable_entries(self) -> list[QueueEntry]:
        """Return the entries that have no result, and that no known failure stops."""
        entries: list[QueueEntry] = []
        for entry in self.entries if self.is_prepared and not self.find_failure() else ():
            if not (entry.result or entry.error):
                entries.append(entry)
            elif not (entry.result or self.keep_going):
                break
        return entries


def select_batch(queue: Sequence[tuple[QueuedRequest, QueueEntry]]) -> list[tuple[QueuedRequest, QueueEntry]]:
    """Return the first item of `queue`, which is of one source, and those that can share its check.

    Requests share a batch only if they are durable: cancelling a command must cancel all of its merges.
    """
    (first_request, first), batch = queue[0], [queue[0]]
    if not (first_request.batch and first.branch) or first.options.mode is MergeMode.PR:
        return batch
    for request, entry in queue[1:]:
        if entry.branch != first.branch and request.is_prepared:
            continue
        is_shared = request.batch and request.is_durable and first_request.is_durable
        runnable, selected = request.list_runnable_entries(), [other for _, other in batch]
        if request.is_prepared and entry not in runnable:
            continue
        if (
            entry not in runnable
            or not (request is first_request or is_shared)
            or (entry.options.mode, entry.options.check) != (first.options.mode, first.options.check)
            or any(other.pane is entry.pane for other in selected)
            or (request is not first_request and not set(runnable[: runnable.index(entry)]) <= set(selected))
        ):
            break  # A branch gets its merges in the order of their requests.
        batch.append((request, entry))
    return batch


def sort_parents_first(panes: Iterable[Pane]) -> list[Pane]:
    """Return `panes` in their order, except that each follows those that it is stacked on."""
    panes_by_id = {pane.id: pane for pane in panes}
    ids = (id for pane in panes_by_id.values() for id in (*pane.clone.open_parent_ids, pane.id))
    return [panes_by_id[id] for id in dict.fromkeys(ids) if id in panes_by_id]
