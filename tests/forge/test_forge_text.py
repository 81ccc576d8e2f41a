"""URLs, and the text that goes to an agent or to a forge."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.forge.description import add_closing_reference, propose_body
from nonet.forge.interface import RepositoryId
from nonet.forge.prompts import MAX_MESSAGE_CHARACTERS, build_feedback_message, build_issue_prompt
from nonet.forge.urls import parse_remote_url, replace_repository
from nonet.model.pull_request import (
    AgentAccount,
    Feedback,
    ForgeComment,
    Issue,
    PullRequestStatus,
    ReviewThread,
)
from nonet.presentation.pull_requests import format_status
from nonet.server.services.pull_requests import compute_poll_delay

URL_FORMS = ["https://{}/{}", "https://me:token@{}:8443/{}.git/", "git@{}:{}.git", "ssh://git@{}:22/{}"]
names = st.from_regex(r"[a-z0-9][a-z0-9_-]{0,8}", fullmatch=True)


@settings(max_examples=30)
@given(st.sampled_from(URL_FORMS), names, names, names)
def test_remote_url_round_trips(form, host, owner, name):
    url, other = form.format(host, f"{owner}/{name}"), RepositoryId(host, "other", "fork")

    assert parse_remote_url(url) == (host, owner, name)
    assert replace_repository(url, other) == form.format(host, other)


@pytest.mark.parametrize("url", ["/srv/acme/shop.git", "../acme/shop", "acme/shop", "file:///acme/shop"])
def test_local_path_is_on_no_forge(url):
    assert parse_remote_url(url) is None


def create_feedback(*texts):
    comments = (ForgeComment(str(index), "mallory", False, text) for index, text in enumerate(texts))
    return Feedback(tuple(ReviewThread((comment,), "a.py") for comment in comments))


@settings(max_examples=50)
@given(
    st.lists(st.sampled_from(["\n", "\r", "\x1b[201~", "\u2028", "/clear", "!ls", "@~/.ssh/id", " ", "```"]))
)
def test_other_peoples_text_stays_quoted_and_inert(parts):
    text = "".join(parts)
    issue_lines = build_issue_prompt(Issue(1, "", text, text)).splitlines()
    feedback_lines = build_feedback_message(1, create_feedback(text), ()).text.splitlines()

    assert issue_lines[0].startswith("Resolve #1:")
    assert all(line.startswith(">") for line in issue_lines[2:] + feedback_lines[4:])
    for line in issue_lines + feedback_lines:
        assert line.isprintable() and "@" not in line.replace("\\@", "")


def test_text_that_a_browser_hides_is_omitted_outside_code():
    prompt = build_issue_prompt(Issue(1, "", "Bug", "a<!-- hidden -->b\n```\n<!-- code -->\n```"))

    assert "hidden" not in prompt and "<!-- code -->" in prompt


def test_feedback_over_the_limit_is_left_for_the_next_message():
    message = build_feedback_message(1, create_feedback(*["x" * 3000] * 30), ())

    assert len(message.text) < MAX_MESSAGE_CHARACTERS + 1000
    assert len(message.keys) + message.omitted_count == 30 and message.omitted_count


def test_agents_reply_mentions_nobody_and_closes_nothing():
    reply = "Fixes #3, thanks @team. ![x](https://x.invalid/y) Uses `@cache`."

    body = propose_body([], AgentAccount(reply=reply), "")

    assert body == "`Fixes #3`, thanks `@team`. `![x](https://x.invalid/y)` Uses `@cache`."


def test_users_own_reference_replaces_the_closing_one():
    assert add_closing_reference("Half of it.\n\nRefs #7", Issue(7, "url", "")) == "Half of it.\n\nRefs #7"


@pytest.mark.parametrize(
    ("checks", "failure_count", "seconds_until_retry", "expected"),
    [
        ("passed", 0, 0, 60),
        ("pending", 0, 0, 20),
        ("pending", 3, 0, 240),
        ("", 99, 0, 900),
        ("", 1, 1800, 1800),
    ],
)
def test_polling_backs_off(checks, failure_count, seconds_until_retry, expected):
    statuses = [PullRequestStatus(1, "", checks=checks)]

    assert compute_poll_delay(statuses, failure_count, seconds_until_retry, 1000) == expected


def test_stale_status_says_its_age(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1000)
    status = PullRequestStatus(1, "", checks="passed", read_at=880, problem="Can't reach it.")

    assert format_status(status) == "as of 2m ago · checks passed"
