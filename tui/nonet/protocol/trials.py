"""Trying a pane's work: in the source's working tree, or under the project's `dev` command."""

from nonet.model.applied_work import ApplyResult, UnapplyResult
from nonet.model.clone import Snapshot
from nonet.protocol.wire import Request


class ApplyWork(Request[ApplyResult]):
    """Put a snapshot of `pane`, by default a new one, into its source's working tree."""

    pane: str
    snapshot: Snapshot | None = None
    snapshot_id: str = ""
    """Replaces `snapshot`."""


class UnapplyWork(Request[UnapplyResult]):
    """Remove the applied work from the source of `pane`, or else from the client's repository."""

    pane: str = ""
    keep_edited: bool = False


class StartDevServer(Request[None]):
    """Run the project's `dev` command in the clone of `pane`, unless it is running."""

    pane: str


class WaitForDevServer(Request[str]):
    """Return the URL once the `dev` command listens, or "" after `timeout` seconds. Fail if it exits."""

    pane: str
    timeout: float


class StopDevServer(Request[bool]):
    """Return whether it was running."""

    pane: str
