"""The GraphQL documents that nonet sends to GitHub."""

_PAGE = "pageInfo { hasNextPage endCursor }"
_REPOSITORY = "repository(owner: $owner, name: $name)"
_PULL_REQUEST_VARIABLES = "$owner: String!, $name: String!, $number: Int!"
_AUTHOR = "id body authorAssociation author { login }"

_STATUS = f"""fragment Status on PullRequest {{
  id number url title state isDraft mergeable reviewDecision updatedAt
  baseRefName headRefName headRefOid mergeCommit {{ oid }}
  commits(last: 1) {{ nodes {{ commit {{ statusCheckRollup {{
    state contexts(first: 1) {{ checkRunCountsByState {{ state count }} }}
  }} }} }} }}
  reviewThreads(first: 100) {{ {_PAGE} nodes {{ isResolved }} }}
}}"""
_COMMENTS = f"""fragment Comments on PullRequestReviewCommentConnection {{
  {_PAGE} nodes {{ {_AUTHOR} state diffHunk originalCommit {{ oid }} }}
}}"""


def _build_pull_request_query(name: str, selection: str, fragment: str = "", *, is_paged: bool = True) -> str:
    variables = _PULL_REQUEST_VARIABLES + ", $cursor: String" * is_paged
    field = f"{_REPOSITORY} {{ pullRequest(number: $number) {{ {selection} }} }}"
    return f"query {name}({variables}) {{ {field} }} {fragment}"


def build_statuses_query(count: int) -> str:
    """Return a query for `count` pull requests. Each variable and result has its index as a suffix."""
    variables = ", ".join(
        f"$owner{index}: String!, $name{index}: String!, $number{index}: Int!" for index in range(count)
    )
    fields = " ".join(
        f"repository{index}: repository(owner: $owner{index}, name: $name{index}) "
        f"{{ pullRequest(number: $number{index}) {{ ...Status }} }}"
        for index in range(count)
    )
    return f"query Statuses({variables}) {{ {fields} }} {_STATUS}"


REPOSITORY = f"""query Repository($owner: String!, $name: String!) {{ {_REPOSITORY} {{
  id nameWithOwner isArchived viewerPermission defaultBranchRef {{ name }} parent {{ nameWithOwner }}
}} }}"""

_RECENT = "states: OPEN, first: 100, orderBy: {field: UPDATED_AT, direction: DESC}"
START_POINTS = f"""query StartPoints($owner: String!, $name: String!) {{ {_REPOSITORY} {{
  issues({_RECENT}) {{ nodes {{ url title }} }}
  pullRequests({_RECENT}) {{ nodes {{ url title }} }}
}} }}"""

ISSUE = f"""query Issue({_PULL_REQUEST_VARIABLES}) {{ {_REPOSITORY} {{
  issue(number: $number) {{ number url title body }}
}} }}"""

HEAD = _build_pull_request_query(
    "Head",
    """...Status author { login } authorAssociation viewerDidAuthor isCrossRepository maintainerCanModify
    baseRepository { viewerPermission } headRepository { nameWithOwner viewerPermission }""",
    _STATUS,
    is_paged=False,
)

FIND = f"""query Find($owner: String!, $name: String!, $branch: String!, $cursor: String) {{ {_REPOSITORY} {{
  pullRequests(headRefName: $branch, states: OPEN, first: 30, after: $cursor) {{
    {_PAGE} nodes {{ url headRepository {{ nameWithOwner }} }}
  }}
}} }}"""

CREATE = f"""mutation Create($input: CreatePullRequestInput!) {{
  createPullRequest(input: $input) {{ pullRequest {{ ...Status }} }}
}} {_STATUS}"""

NODE_ID = _build_pull_request_query("NodeId", "id", is_paged=False)

CHANGE_BASE = """mutation ChangeBase($input: UpdatePullRequestInput!) {
  updatePullRequest(input: $input) { pullRequest { id } }
}"""

THREAD_STATES = _build_pull_request_query(
    "ThreadStates", f"reviewThreads(first: 100, after: $cursor) {{ {_PAGE} nodes {{ isResolved }} }}"
)

THREADS = _build_pull_request_query(
    "Threads",
    f"""headRefOid reviewThreads(first: 50, after: $cursor) {{ {_PAGE} nodes {{
      id isResolved isOutdated path diffSide line startLine originalLine originalStartLine
      comments(first: 20) {{ ...Comments }}
    }} }}""",
    _COMMENTS,
)

THREAD_COMMENTS = f"""query ThreadComments($id: ID!, $cursor: String) {{ node(id: $id) {{
  __typename ... on PullRequestReviewThread {{ comments(first: 100, after: $cursor) {{ ...Comments }} }}
}} }} {_COMMENTS}"""

REVIEWS = _build_pull_request_query(
    "Reviews",
    f"latestOpinionatedReviews(first: 100, after: $cursor) {{ {_PAGE} nodes {{ {_AUTHOR} state }} }}",
)

CHECKS = _build_pull_request_query(
    "Checks",
    f"""commits(last: 1) {{ nodes {{ commit {{ statusCheckRollup {{ contexts(first: 100, after: $cursor) {{
      {_PAGE} nodes {{
        __typename
        ... on CheckRun {{
          id name conclusion detailsUrl databaseId title summary
          checkSuite {{ workflowRun {{ workflow {{ name }} }} }}
        }}
        ... on StatusContext {{ id context state targetUrl description }}
      }}
    }} }} }} }} }}""",
)
