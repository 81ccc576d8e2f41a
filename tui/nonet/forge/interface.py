"""The operations that nonet needs from a service that hosts pull requests."""

from typing import NamedTuple, Protocol
lazy from collections.abc import Collection

from nonet.model.pull_request import FailedCheck, Feedback, Issue, PullRequestStatus, StartPoint
from nonet.util.errors import ExternalCommandError


class RepositoryId(NamedTuple):
    host: str
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    def key(self) -> str:
        """Equal for two spellings of one repository."""
        return f"{self.host}/{self}".casefold()


class Repository(NamedTuple):
    id: RepositoryId
    """Its current name, which differs from the requested one after a rename."""
    node_id: str
    parent: RepositoryId | None
    """The repository that it is a fork of."""
    default_branch: str
    can_push: bool
    is_archived: bool


class PullRequestHead(NamedTuple):
    """Where the commits of a pull request come from."""

    status: PullRequestStatus
    repository: RepositoryId | None
    """None if the fork has been deleted."""
    author: str
    is_trusted: bool
    """Only the user, or people with a role in the base repository, can have pushed them."""
    can_push: bool


class RateLimitError(ExternalCommandError):
    default_code = "rate_limited"
    retry_at = 0.0
    """In seconds since the epoch."""


class Forge(Protocol):
    """A forge, on any of its hosts. Its methods block, and raise a `NonetError`."""

    def is_known_host(self, host: str) -> bool:
        """Return whether the user has set up a login for `host`. Nothing may be sent to another."""

    def get_repository(self, repository: RepositoryId) -> Repository: ...

    def list_start_points(self, repository: RepositoryId) -> list[StartPoint]:
        """Return the open issues and pull requests that were updated last."""

    def get_issue(self, repository: RepositoryId, number: int) -> Issue: ...

    def get_pull_request_head(self, repository: RepositoryId, number: int) -> PullRequestHead: ...

    def get_head_ref(self, number: int) -> str:
        """Return the ref of the base repository that has the commits of pull request `number`."""

    def find_pull_request(
        self, repository: RepositoryId, head: RepositoryId, branch: str
    ) -> PullRequestStatus | None:
        """Return the open pull request that proposes `branch` of `head` to `repository`."""

    def create_pull_request(
        self,
        repository: Repository,
        base: str,
        head: Repository,
        branch: str,
        title: str,
        body: str,
        is_draft: bool,
    ) -> PullRequestStatus: ...

    def change_base(self, url: str, base: str) -> None: ...

    def read_statuses(self, urls: Collection[str]) -> dict[str, PullRequestStatus]:
        """Return the status of each of `urls` that exists, with as few requests as possible."""

    def read_feedback(self, url: str) -> Feedback:
        """Return the unresolved comments and the failed checks, without logs."""

    def read_log(self, url: str, check: FailedCheck) -> str:
        """Return the part of the log of `check` that leads up to its failure."""
