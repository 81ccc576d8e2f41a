"""A mock of GitHub's API over local bare repositories, and a stand-in for `gh` that sends requests to it.

`python -m tests.real_forge` runs the same tests with the real `gh`, and checks every request and reply here
against GitHub's published schema.
"""

import json
import os
import re
import ssl
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from tests.support.repository import Repository

HOST = "localhost"
VIEWER = "me"
PAGE_SIZE = 2
REAL_FORGE_DIRECTORY = os.environ.get("REAL_FORGE_DIRECTORY")

needs_real_gh = pytest.mark.real_gh


@dataclass
class Project:
    name: str
    git: Repository
    parent: str = ""
    permission: str = "WRITE"
    is_archived: bool = False
    issues: dict = field(default_factory=dict)


@dataclass
class PullRequest:
    number: int
    project: Project
    head_project: Project
    head: str
    base: str
    title: str
    body: str = ""
    is_draft: bool = False
    author: str = VIEWER
    association: str = "MEMBER"
    allows_edits: bool = True
    state: str = "OPEN"
    mergeable: str = "MERGEABLE"
    review_decision: str | None = None
    merge_commit: str = ""
    head_commit: str = ""
    checks: list = field(default_factory=list)
    threads: list = field(default_factory=list)
    reviews: list = field(default_factory=list)

    @property
    def url(self):
        return f"https://{HOST}/{self.project.name}/pull/{self.number}"

    def read_head_commit(self):
        """Return the branch's tip, or the last one if it has ended."""
        if self.state == "OPEN":
            self.head_commit = self.head_project.git.run_git("rev-parse", f"refs/heads/{self.head}")
        return self.head_commit

    def add_check(self, name, conclusion, log=""):
        """`conclusion` is None while it runs."""
        self.checks.append({"name": name, "conclusion": conclusion, "log": log})

    def add_thread(self, path, line, *texts, quote="", author="ada", association="MEMBER", **fields):
        comments = [
            build_comment(f"C{len(self.threads)}-{index}", text, author, association)
            | {"state": "SUBMITTED", "diffHunk": f"@@ -0,0 +1 @@\n+{quote}"}
            | {"originalCommit": {"oid": self.read_head_commit()}}
            for index, text in enumerate(texts)
        ]
        thread = {"id": f"T{self.number}-{len(self.threads)}", "isResolved": False, "isOutdated": False}
        thread |= {"path": path, "diffSide": "RIGHT", "line": line, "startLine": None, "originalLine": line}
        self.threads.append(thread | {"originalStartLine": None, "comments": comments} | fields)

    def request_changes(self, text):
        self.review_decision = "CHANGES_REQUESTED"
        self.reviews.append(build_comment("R1", text, "ada", "MEMBER") | {"state": "CHANGES_REQUESTED"})


def build_comment(id, text, author, association):
    return {"id": id, "body": text, "authorAssociation": association, "author": {"login": author}}


def build_page(nodes, cursor=None):
    start = int(cursor or 0)
    page_info = {"hasNextPage": start + PAGE_SIZE < len(nodes), "endCursor": str(start + PAGE_SIZE)}
    return {"pageInfo": page_info, "nodes": nodes[start : start + PAGE_SIZE]}


def build_last_commit(rollup):
    return {"commits": {"nodes": [{"commit": {"statusCheckRollup": rollup}}]}}


def build_thread_states(pull_request, cursor=None):
    states = [{"isResolved": thread["isResolved"]} for thread in pull_request.threads]
    return {"reviewThreads": build_page(states, cursor)}


def build_status(pull_request):
    states = [check["conclusion"] or "IN_PROGRESS" for check in pull_request.checks]
    counts = [{"state": state, "count": states.count(state)} for state in sorted(set(states))]
    rollup_state = "PENDING" if "IN_PROGRESS" in states else "FAILURE" if "FAILURE" in states else "SUCCESS"
    rollup = {"state": rollup_state, "contexts": {"checkRunCountsByState": counts}} if states else None
    comment_count = sum(len(thread["comments"]) for thread in pull_request.threads) + len(
        pull_request.reviews
    )
    return {
        "id": f"PR:{pull_request.number}",
        "number": pull_request.number,
        "url": pull_request.url,
        "title": pull_request.title,
        "state": pull_request.state,
        "isDraft": pull_request.is_draft,
        "mergeable": pull_request.mergeable,
        "reviewDecision": pull_request.review_decision,
        "updatedAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(comment_count)),
        "baseRefName": pull_request.base,
        "headRefName": pull_request.head,
        "headRefOid": pull_request.read_head_commit(),
        "mergeCommit": {"oid": pull_request.merge_commit} if pull_request.merge_commit else None,
        **build_last_commit(rollup),
        **build_thread_states(pull_request),
    }


def build_checks(pull_request, cursor):
    runs = [
        {"__typename": "CheckRun", "id": f"CR{id}", "name": check["name"], "conclusion": check["conclusion"]}
        | {"detailsUrl": f"https://{HOST}/job/{id}", "databaseId": id, "title": None, "summary": None}
        | {"checkSuite": {"workflowRun": {"workflow": {"name": "CI"}}}}
        for id, check in enumerate(pull_request.checks, pull_request.number * 1000)
    ]
    return build_last_commit({"contexts": build_page(runs, cursor)} if runs else None)


def build_head(pull_request):
    head = pull_request.head_project
    return build_status(pull_request) | {
        "author": {"login": pull_request.author},
        "authorAssociation": pull_request.association,
        "viewerDidAuthor": pull_request.author == VIEWER,
        "isCrossRepository": head is not pull_request.project,
        "maintainerCanModify": pull_request.allows_edits and head is not pull_request.project,
        "baseRepository": {"viewerPermission": pull_request.project.permission},
        "headRepository": {"nameWithOwner": head.name, "viewerPermission": head.permission},
    }


def build_threads(pull_request, cursor):
    threads = [thread | {"comments": build_page(thread["comments"])} for thread in pull_request.threads]
    return {"headRefOid": pull_request.read_head_commit(), "reviewThreads": build_page(threads, cursor)}


PULL_REQUEST_QUERIES = {
    "Head": lambda pull_request, cursor: build_head(pull_request),
    "NodeId": lambda pull_request, cursor: {"id": f"PR:{pull_request.number}"},
    "ThreadStates": build_thread_states,
    "Threads": build_threads,
    "Reviews": lambda pull_request, cursor: {
        "latestOpinionatedReviews": build_page(pull_request.reviews, cursor)
    },
    "Checks": build_checks,
}


class ApiError(Exception):
    pass


class ForgeRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_reply(*self.server.answer_graphql(request))

    def do_GET(self):
        """Redirect to the log, as GitHub does."""
        if match := re.fullmatch(r".*/actions/jobs/(\d+)/logs", self.path):
            self.send_reply(302, {"Location": f"/blobs/{match[1]}"}, "")
            return
        number, index = divmod(int(self.path.removeprefix("/blobs/")), 1000)
        if log := self.server.pull_requests[number].checks[index]["log"]:
            lines = (f"2027-01-01T00:00:00.0000000Z {line}\n" for line in log.split("\n"))
            self.send_reply(200, {"Content-Type": "text/plain"}, "".join(lines))
        else:
            self.send_reply(410, {}, {"message": "Gone"})

    def send_reply(self, status, headers, body):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(content)} | headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


class MockForge(ThreadingHTTPServer):
    """`operations` has the name of each request, and `exchanges` each request with its reply's data."""

    def __init__(self, source, home, port=0):
        super().__init__(("127.0.0.1", port), ForgeRequestHandler)
        self.source, self.home = source, home
        self.projects, self.pull_requests, self.operations, self.exchanges = {}, {}, [], []
        self.failure, self.failing_operation = "", ""
        """`failure` is `login`, `rate_limit` or `server`, for `failing_operation` or else for all."""
        self.is_responsive = threading.Event()
        self.is_responsive.set()
        self.project = self.add_project("acme/shop", remote="origin")

    def start(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.is_responsive.set()
        self.shutdown()
        self.server_close()

    def install_gh(self):
        script = Path(__file__).with_name("fake_gh.py").read_text()
        (self.home / "bin/gh").write_text(f"#!{sys.executable} -IS\nPORT = {self.server_port}\n{script}")
        (self.home / "bin/gh").chmod(0o755)

    def install_real_gh(self):
        """Serve HTTPS, as GitHub Enterprise does, with a certificate and a dummy token for this mock."""
        assert [name for name, interface in psutil.net_if_stats().items() if interface.isup] == ["lo"]
        certificate = f"{REAL_FORGE_DIRECTORY}/certificate.pem"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        (self.home / "bin/gh").symlink_to(f"{REAL_FORGE_DIRECTORY}/gh")
        os.environ.update(SSL_CERT_FILE=certificate, GH_ENTERPRISE_TOKEN="dummy-token", GH_TELEMETRY="false")

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # A cancelled gh closes its connection.
            super().handle_error(request, client_address)

    def add_project(self, name, *, remote="", **options):
        """Create a repository with the source's commits. git reaches it at its URL on the forge."""
        directory = self.home / "forge"
        path = directory / f"{name}.git"
        self.source.run_git("clone", "--quiet", "--bare", ".", str(path))
        self.source.run_git("config", "--global", f"url.{directory}/.insteadOf", f"https://{HOST}/")
        if remote:
            self.source.run_git("remote", "add", "--fetch", remote, f"https://{HOST}/{name}.git")
        self.projects[name] = Project(name, Repository(path), **options)
        return self.projects[name]

    def create_checkout(self, project=None):
        """Return another person's clone of `project`."""
        project = project or self.project
        path = self.home / "checkouts" / project.name
        self.source.run_git("clone", "--quiet", str(project.git.path), str(path))
        return Repository(path)

    def add_pull_request(self, head, title, *, head_project=None, project=None, base="main", **options):
        project, number = project or self.project, len(self.pull_requests) + 1
        pull_request = PullRequest(number, project, head_project or project, head, base, title, **options)
        self.pull_requests[number] = pull_request
        self.update_head_ref(pull_request)
        return pull_request

    def update_head_ref(self, pull_request):
        refspec = f"+refs/heads/{pull_request.head}:refs/pull/{pull_request.number}/head"
        pull_request.project.git.run_git("fetch", "--quiet", str(pull_request.head_project.git.path), refspec)

    def squash_merge(self, pull_request):
        """Merge `pull_request` as one commit, and delete its branch."""
        git, head = pull_request.project.git, pull_request.read_head_commit()
        self.update_head_ref(pull_request)
        tree = git.run_git("merge-tree", "--write-tree", pull_request.base, head)
        commit = git.run_git("commit-tree", "-p", pull_request.base, "-m", pull_request.title, tree)
        git.run_git("update-ref", f"refs/heads/{pull_request.base}", commit)
        pull_request.state, pull_request.merge_commit = "MERGED", commit
        pull_request.head_project.git.run_git("branch", "-D", pull_request.head)

    def answer_graphql(self, request):
        operation = re.match(r"\w+ (\w+)", request["query"])[1]
        self.operations.append(operation)
        self.is_responsive.wait()
        failure = self.failure if self.failing_operation in ("", operation) else ""
        if failure == "login":
            return 401, {}, {"message": "Bad credentials"}
        if failure == "rate_limit":
            headers = {"X-Ratelimit-Remaining": 0, "X-Ratelimit-Reset": int(time.time()) + 1800}
            return 200, headers, {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}
        if failure:
            return 502, {"Content-Type": "text/html"}, "<html>Bad gateway</html>"
        try:
            data = self.resolve_operation(operation, request["variables"])
        except ApiError as error:
            return 200, {}, {"data": None, "errors": [{"type": "UNPROCESSABLE", "message": str(error)}]}
        self.exchanges.append(request | {"data": data})
        is_missing = re.search(r'"(repository\d*|pullRequest|issue)": null', json.dumps(data))
        errors = {"errors": [{"type": "NOT_FOUND", "message": "Could not resolve"}]} if is_missing else {}
        return 200, {}, {"data": data} | errors

    def resolve_operation(self, operation, variables):
        match operation:
            case "Statuses":
                numbers = (variables[f"number{index}"] for index in range(len(variables) // 3))
                found = map(self.pull_requests.get, numbers)
                return {
                    f"repository{index}": {"pullRequest": pull_request and build_status(pull_request)}
                    for index, pull_request in enumerate(found)
                }
            case "Create":
                return {
                    "createPullRequest": {
                        "pullRequest": build_status(self.create_pull_request(variables["input"]))
                    }
                }
            case "ChangeBase":
                id = variables["input"]["pullRequestId"]
                self.pull_requests[int(id.removeprefix("PR:"))].base = variables["input"]["baseRefName"]
                return {"updatePullRequest": {"pullRequest": {"id": id}}}
            case "ThreadComments":
                threads = (thread for each in self.pull_requests.values() for thread in each.threads)
                comments = next(thread["comments"] for thread in threads if thread["id"] == variables["id"])
                page = build_page(comments, variables["cursor"])
                return {"node": {"__typename": "PullRequestReviewThread", "comments": page}}
        project = self.projects.get(f"{variables['owner']}/{variables['name']}")
        return {"repository": project and self.resolve_repository(operation, project, variables)}

    def resolve_repository(self, operation, project, variables):
        open_ones = [
            each for each in self.pull_requests.values() if each.project is project and each.state == "OPEN"
        ]
        issues = {
            number: {"number": number, "url": f"https://{HOST}/{project.name}/issues/{number}"}
            | {"title": title, "body": body}
            for number, (title, body) in project.issues.items()
        }
        match operation:
            case "Repository":
                parent = {"nameWithOwner": project.parent} if project.parent else None
                return {
                    "id": project.name,
                    "nameWithOwner": project.name,
                    "isArchived": project.is_archived,
                } | {
                    "viewerPermission": project.permission,
                    "defaultBranchRef": {"name": "main"},
                    "parent": parent,
                }
            case "StartPoints":
                return {
                    "issues": {
                        "nodes": [{"url": each["url"], "title": each["title"]} for each in issues.values()]
                    },
                    "pullRequests": {"nodes": [{"url": each.url, "title": each.title} for each in open_ones]},
                }
            case "Issue":
                return {"issue": issues.get(variables["number"])}
            case "Find":
                nodes = [
                    {"url": each.url, "headRepository": {"nameWithOwner": each.head_project.name}}
                    for each in open_ones
                    if each.head == variables["branch"]
                ]
                return {"pullRequests": build_page(nodes, variables["cursor"])}
        pull_request = self.pull_requests.get(variables["number"])
        return {
            "pullRequest": pull_request
            and PULL_REQUEST_QUERIES[operation](pull_request, variables.get("cursor"))
        }

    def create_pull_request(self, fields):
        project = self.projects[fields["repositoryId"]]
        owner, _, head = fields["headRefName"].rpartition(":")
        head_project = self.projects[f"{owner}/shop"] if owner else project
        for repository, branch in ((head_project, head), (project, fields["baseRefName"])):
            if not repository.git.run_git("branch", "--list", branch):
                raise ApiError(f"{repository.name} has no branch {branch}")
        options = {"base": fields["baseRefName"], "body": fields["body"], "is_draft": fields["draft"]}
        return self.add_pull_request(
            head, fields["title"], project=project, head_project=head_project, **options
        )


@contextmanager
def open_forge(source, home):
    """Yield a running forge that hosts the remote `origin` of `source`."""
    forge = MockForge(source, home, 443 if REAL_FORGE_DIRECTORY else 0)
    forge.install_real_gh() if REAL_FORGE_DIRECTORY else forge.install_gh()
    os.environ["GH_HOST"] = HOST
    forge.start()
    try:
        yield forge
    finally:
        forge.stop()
        if REAL_FORGE_DIRECTORY:
            with open(f"{REAL_FORGE_DIRECTORY}/exchanges.jsonl", "a") as file:
                file.writelines(f"{json.dumps(exchange)}\n" for exchange in forge.exchanges)
