"""Starting from a forge, and following a pane's pull request. `MergePanes` opens and updates one."""

from nonet.model.clone import Snapshot
from nonet.model.pull_request import FeedbackMessage, PullRequestStatus, PullRequestText, StartPoint
from nonet.protocol.wire import Request


class ListStartPoints(Request[list[StartPoint]]):
    """Return the repository's branches, or with `from_forge`, its open issues and pull requests."""

    from_forge: bool = False


class ProposePullRequest(Request[PullRequestText | None]):
    """Return the text for a new pull request, without the network. Return None if `pane` has an open one."""

    pane: str
    snapshot: Snapshot | None = None
    message: str = ""
    """The commit message, if the user wrote one."""


class RefreshPullRequest(Request[PullRequestStatus]):
    """Ask the forge now. If that fails, the reply is the last known status, with its `problem`."""

    pane: str


class ReadFeedback(Request[FeedbackMessage]):
    """Return the unsent feedback as it was last read, without the network."""

    pane: str


class SendFeedback(Request[None]):
    """Queue `message`, which the user has seen and may have edited, unless a part of it was sent before."""

    pane: str
    message: FeedbackMessage
