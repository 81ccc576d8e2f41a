"""`Forge` for GitHub and GitHub Enterprise."""

import re
import time
from itertools import batched, groupby
from typing import Any
lazy from collections.abc import Collection, Iterator, Mapping

from nonet.forge import github_queries as queries
from nonet.forge.gh import GhClient, Json
from nonet.forge.interface import PullRequestHead, Repository, RepositoryId
from nonet.forge.urls import parse_item_url
from nonet.model.pull_request import (
    ChecksState,
    FailedCheck,
    Feedback,
    ForgeComment,
    Issue,
    PullRequestState,
    PullRequestStatus,
    ReviewDecision,
    ReviewThread,
    StartKind,
    StartPoint,
)
from nonet.util.errors import ExternalCommandError, NotFoundError

MAX_PAGE_COUNT = 20
_MAX_STATUSES_PER_QUERY = 50
_MAX_LOG_BYTES = 1 << 20
_MAX_QUOTED_LINES = 8
_PUSH_PERMISSIONS = ("WRITE", "MAINTAIN", "ADMIN")
_TRUSTED_ASSOCIATIONS = ("OWNER", "MEMBER", "COLLABORATOR")
_FAILED_STATES = ("FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE")
_CHECKS_STATES: dict[str | None, ChecksState] = {
    None: "",
    "SUCCESS": "passed",
    "PENDING": "pending",
    "EXPECTED": "pending",
}
_REVIEW_DECISIONS: dict[str | None, ReviewDecision] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "REVIEW_REQUIRED": "review_required",
}
_PULL_REQUEST_PATH = ("repository", "pullRequest")
_ROLLUP_PATH = ("commits", "nodes", 0, "commit", "statusCheckRollup")
_LOG_TIMESTAMP = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ")


class GitHub:
    def __init__(self, user_environment: Mapping[str, str]) -> None:
        self._client = GhClient(user_environment)

    def is_known_host(self, host: str) -> bool:
        return self._client.is_known_host(host)

    def _query_repository(self, repository: RepositoryId, document: str, **variables: object) -> Json:
        """Return the `repository` field of the result."""
        variables |= {"owner": repository.owner, "name": repository.name}
        if data := self._client.send_query(repository.host, document, variables)["repository"]:
            return dict(data)
        raise NotFoundError(
            f"{repository.host} has no repository {repository} that your login can read.",
            hint="Check `git remote -v` and `gh auth status`.",
            code="repository_not_found",
        )

    def _query_item(self, repository: RepositoryId, number: int, document: str, field: str) -> Json:
        if item := self._query_repository(repository, document, number=number)[field]:
            return dict(item)
        noun, option = ("issue", "--pr") if field == "issue" else ("pull request", "--issue")
        raise NotFoundError(
            f"{repository} has no {noun} #{number}.",
            hint=f"Check the number, or try {option}.",
            code="issue_not_found" if field == "issue" else "pull_request_not_found",
        )

    def _list_pages(
        self, host: str, document: str, variables: Json, *path: str | int, first_page: Json | None = None
    ) -> Iterator[tuple[Json, Json]]:
        """Yield each node of the connection at `path`, with the data of its page."""
        connection: Any = first_page
        cursor = None
        for _ in range(MAX_PAGE_COUNT):
            data: Json = {}
            if connection is None:
                data = self._client.send_query(host, document, variables | {"cursor": cursor})
                if (connection := _get_field(data, *path)) is None:
                    return
            yield from ((node, data) for node in connection["nodes"] if node)
            if not connection["pageInfo"]["hasNextPage"]:
                return
            connection, cursor = None, connection["pageInfo"]["endCursor"]

    def _list_pull_request_pages(
        self, url: str, document: str, *path: str | int, first_page: Json | None = None
    ) -> Iterator[tuple[Json, Json]]:
        repository, number = parse_item_url(url)
        variables = {"owner": repository.owner, "name": repository.name, "number": number}
        return self._list_pages(
            repository.host, document, variables, *_PULL_REQUEST_PATH, *path, first_page=first_page
        )

    def get_repository(self, repository: RepositoryId) -> Repository:
        data = self._query_repository(repository, queries.REPOSITORY)
        return Repository(
            _parse_repository_id(repository.host, data),
            data["id"],
            _parse_repository_id(repository.host, data["parent"]) if data["parent"] else None,
            _get_field(data, "defaultBranchRef", "name") or "",
            # An app's token has no role, and may be able to push.
            can_push=data["viewerPermission"] in (*_PUSH_PERMISSIONS, None),
            is_archived=data["isArchived"],
        )

    def list_start_points(self, repository: RepositoryId) -> list[StartPoint]:
        data = self._query_repository(repository, queries.START_POINTS)
        kinds: dict[str, StartKind] = {"issues": "issue", "pullRequests": "pull_request"}
        return [
            StartPoint(kind, node["url"], node["title"])
            for field, kind in kinds.items()
            for node in data[field]["nodes"]
            if node
        ]

    def get_issue(self, repository: RepositoryId, number: int) -> Issue:
        return Issue(**self._query_item(repository, number, queries.ISSUE, "issue"))

    def get_pull_request_head(self, repository: RepositoryId, number: int) -> PullRequestHead:
        data = self._query_item(repository, number, queries.HEAD, "pullRequest")
        can_push_to_head, can_push_to_base = (
            _get_field(data, field, "viewerPermission") in _PUSH_PERMISSIONS
            for field in ("headRepository", "baseRepository")
        )
        return PullRequestHead(
            self._parse_status(data),
            _parse_repository_id(repository.host, data["headRepository"]) if data["headRepository"] else None,
            _get_author(data),
            is_trusted=not data["isCrossRepository"]
            or data["viewerDidAuthor"]
            or data["authorAssociation"] in _TRUSTED_ASSOCIATIONS,
            can_push=can_push_to_head or (data["maintainerCanModify"] and can_push_to_base),
        )

    def get_head_ref(self, number: int) -> str:
        return f"refs/pull/{number}/head"

    def find_pull_request(
        self, repository: RepositoryId, head: RepositoryId, branch: str
    ) -> PullRequestStatus | None:
        variables = {"owner": repository.owner, "name": repository.name, "branch": branch}
        for node, _ in self._list_pages(
            repository.host, queries.FIND, variables, "repository", "pullRequests"
        ):
            if (
                node["headRepository"]
                and _parse_repository_id(head.host, node["headRepository"]).key == head.key
            ):
                return self.read_statuses([node["url"]]).get(node["url"])
        return None

    def create_pull_request(
        self,
        repository: Repository,
        base: str,
        head: Repository,
        branch: str,
        title: str,
        body: str,
        is_draft: bool,
    ) -> PullRequestStatus:
        fields = {"repositoryId": repository.node_id, "baseRefName": base, "headRefName": branch}
        if head.node_id != repository.node_id:
            fields |= {"headRefName": f"{head.id.owner}:{branch}", "headRepositoryId": head.node_id}
        variables = {"input": fields | {"title": title, "body": body, "draft": is_draft}}
        data = self._client.send_query(repository.id.host, queries.CREATE, variables)
        if not (created := _get_field(data, "createPullRequest", "pullRequest")):
            raise ExternalCommandError(f"{repository.id.host} didn't find {head.id}.", code="gh_failed")
        return self._parse_status(created)

    def change_base(self, url: str, base: str) -> None:
        repository, number = parse_item_url(url)
        node_id = self._query_item(repository, number, queries.NODE_ID, "pullRequest")["id"]
        variables = {"input": {"pullRequestId": node_id, "baseRefName": base}}
        self._client.send_query(repository.host, queries.CHANGE_BASE, variables)

    def read_statuses(self, urls: Collection[str]) -> dict[str, PullRequestStatus]:
        items = sorted((*parse_item_url(url), url) for url in set(urls))
        statuses = {}
        for host, host_items in groupby(items, lambda item: item[0].host):
            for batch in batched(host_items, _MAX_STATUSES_PER_QUERY, strict=False):
                variables = {
                    f"{key}{index}": value
                    for index, (repository, number, _) in enumerate(batch)
                    for key, value in (
                        ("owner", repository.owner),
                        ("name", repository.name),
                        ("number", number),
                    )
                }
                data = self._client.send_query(host, queries.build_statuses_query(len(batch)), variables)
                for index, (*_, url) in enumerate(batch):
                    if node := _get_field(data, f"repository{index}", "pullRequest"):
                        statuses[url] = self._parse_status(node)
        return statuses

    def _parse_status(self, node: Json) -> PullRequestStatus:
        threads = self._list_pull_request_pages(
            node["url"], queries.THREAD_STATES, "reviewThreads", first_page=node["reviewThreads"]
        )
        unresolved_count = sum(not thread["isResolved"] for thread, _ in threads)
        rollup = _get_field(node, *_ROLLUP_PATH)
        run_counts = _get_field(rollup, "contexts", "checkRunCountsByState") or ()
        failure_count = sum(entry["count"] for entry in run_counts if entry["state"] in _FAILED_STATES)
        checks = "failed" if failure_count else _CHECKS_STATES.get(_get_field(rollup, "state"), "failed")
        return PullRequestStatus(
            node["number"],
            node["url"],
            PullRequestState(node["state"].lower()),
            node["title"],
            is_draft=node["isDraft"],
            checks=checks,
            review=_REVIEW_DECISIONS.get(node["reviewDecision"], ""),
            has_conflicts={"MERGEABLE": False, "CONFLICTING": True}.get(node["mergeable"]),
            unresolved_count=unresolved_count,
            base=node["baseRefName"],
            head=node["headRefName"],
            head_commit=node["headRefOid"],
            merge_commit=_get_field(node, "mergeCommit", "oid") or "",
            revision=f"{node['updatedAt']} {node['headRefOid']} {unresolved_count} {checks} {failure_count}",
            read_at=time.time(),
        )

    def read_feedback(self, url: str) -> Feedback:
        reviews = [
            ReviewThread((_parse_comment(review),))
            for review, _ in self._list_pull_request_pages(url, queries.REVIEWS, "latestOpinionatedReviews")
            if review["state"] == "CHANGES_REQUESTED" and review["body"].strip()
        ]
        threads = [
            self._parse_thread(url, node, _get_field(data, *_PULL_REQUEST_PATH, "headRefOid"))
            for node, data in self._list_pull_request_pages(url, queries.THREADS, "reviewThreads")
            if not node["isResolved"]
        ]
        contexts = self._list_pull_request_pages(url, queries.CHECKS, *_ROLLUP_PATH, "contexts")
        return Feedback(
            (*reviews, *filter(None, threads)), _select_failed_checks([node for node, _ in contexts])
        )

    def _parse_thread(self, url: str, node: Json, head_commit: str) -> ReviewThread | None:
        pages = self._list_pages(
            parse_item_url(url)[0].host,
            queries.THREAD_COMMENTS,
            {"id": node["id"]},
            *("node", "comments"),
            first_page=node["comments"],
        )
        # A pending comment is the user's own draft.
        if not (comments := [comment for comment, _ in pages if comment["state"] != "PENDING"]):
            return None
        if node["line"]:
            commit, start, end = head_commit, node["startLine"], node["line"]
        else:
            commit = _get_field(comments[0], "originalCommit", "oid") or ""
            start, end = node["originalStartLine"], node["originalLine"] or 0
        start, is_old_side = min(start or end, end), node["diffSide"] == "LEFT"
        # The hunk ends at the last line of the comment.
        prefixes = (" ", "-" if is_old_side else "+")
        lines = [line[1:] for line in comments[0]["diffHunk"].split("\n") if line.startswith(prefixes)]
        quote = tuple(lines[-min(end - start + 1, _MAX_QUOTED_LINES) :]) if end else ()
        return ReviewThread(
            tuple(map(_parse_comment, comments)),
            node["path"],
            commit,
            start,
            end,
            is_old_side,
            node["isOutdated"],
            quote,
        )

    def read_log(self, url: str, check: FailedCheck) -> str:
        repository, _ = parse_item_url(url)
        path = f"repos/{repository}/actions/jobs/{check.job_id}/logs"
        log = self._client.download_tail(repository.host, path, _MAX_LOG_BYTES).decode(errors="replace")
        # The lines after the last error are those of the job's clean-up steps.
        before, marker, after = _LOG_TIMESTAMP.sub("", log).rpartition("##[error]")
        return before + marker + after.partition("\n")[0] if marker else after


def _get_field(data: Any, *path: str | int) -> Any:
    """Return the value at `path`, or None if any object or list on the way is null or empty."""
    for key in path:
        data = data[key] if data else None
    return data


def _parse_repository_id(host: str, node: Json) -> RepositoryId:
    owner, _, name = node["nameWithOwner"].partition("/")
    return RepositoryId(host, owner, name)


def _get_author(node: Json) -> str:
    return _get_field(node, "author", "login") or "ghost"


def _parse_comment(node: Json) -> ForgeComment:
    is_trusted = node["authorAssociation"] in _TRUSTED_ASSOCIATIONS
    return ForgeComment(node["id"], _get_author(node), is_trusted, node["body"])


def _select_failed_checks(nodes: list[Json]) -> tuple[FailedCheck, ...]:
    """Return the failures among `nodes`. Of several runs of one job, only the last counts."""
    latest: dict[str, FailedCheck | None] = {}
    for node in sorted(nodes, key=lambda node: node.get("databaseId") or 0):
        if node["__typename"] == "CheckRun":
            workflow = _get_field(node, "checkSuite", "workflowRun", "workflow", "name")
            summary = "\n".join(filter(None, [node["title"], node["summary"]]))
            name, state = " / ".join(filter(None, [workflow, node["name"]])), node["conclusion"]
            job_id = (node["databaseId"] or 0) if workflow else 0
            check = FailedCheck(node["id"], name, node["detailsUrl"] or "", job_id, summary)
        else:
            name, state = node["context"], node["state"]
            check = FailedCheck(node["id"], name, node["targetUrl"] or "", 0, node["description"] or "")
        latest[name] = check if state in _FAILED_STATES else None
    return tuple(filter(None, latest.values()))
