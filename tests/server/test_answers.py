"""An answer reaches only the request that it names."""

import pytest

from nonet.util import paths
from tests.support.errors import raises_code
from tests.support.requests import AskingAgents, create_command_calls


@pytest.fixture
def asking(nonet, home):
    return AskingAgents(nonet, home)


def test_listed_request_is_denied_with_a_reason(nonet, asking):
    asking.start_asking("tax", create_command_calls("make test\nrm -r build"))
    (item,) = nonet.run_json("inbox")

    nonet.run_command("answer", "tax", "deny", "--request", item.pop("request_id"), "--reason", "Keep it")

    assert item == {"pane": "tax", "kind": "permission", "text": "Run:\nmake test\nrm -r build"}
    assert asking.wait_for_decisions(1) == [("make test\nrm -r build", "deny", "hook")]
    assert asking.read_decisions()[0]["message"].endswith("Keep it")


@pytest.mark.parametrize("agent", ["hooked", "keyed"])
def test_answer_after_one_in_the_pane_reaches_no_later_request(asking, agent):
    first = asking.start_asking("tax", create_command_calls("one"), create_command_calls("two"), agent=agent)

    asking.send_keys("tax", "y")
    with raises_code("request_closed"):
        asking.answer_request("tax", first)

    assert asking.wait_for_request("tax", first).text == "Run: two"
    assert asking.wait_for_decisions(1) == [("one", "allow", "key")]


@pytest.mark.parametrize(("agent", "route"), [("hooked", "hook"), ("keyed", "key")])
def test_parallel_requests_each_get_their_own_answer(asking, agent, route):
    request, expected = asking.start_asking("tax", create_command_calls("a", "b", "c"), agent=agent), []

    for index, behavior in enumerate(["allow", "deny", "allow"]):
        request = asking.wait_for_request("tax", request if index else None)
        asking.answer_request("tax", request, behavior == "allow")
        expected.append((request.text.removeprefix("Run: "), behavior, route))

    assert asking.wait_for_decisions(3) == expected


@pytest.mark.parametrize("agent", ["hooked", "keyed"])
def test_request_survives_a_crash_of_the_server(nonet, asking, agent):
    request = asking.start_asking("tax", create_command_calls("one"), agent=agent)

    nonet.kill_server()
    asking.answer_request("tax", asking.wait_for_request("tax", request))

    assert asking.wait_for_decisions(1)[0][:2] == ("one", "allow")


def test_pane_cannot_answer_even_if_agents_may_merge(nonet, asking):
    request = asking.start_asking("tax", create_command_calls("one"))
    config_path = paths.get_config_path()
    config_path.write_text(f"allow_agent_merge = true\n{config_path.read_text()}")

    nonet.create_pane("other", "nonet", "answer", "tax", "allow", "--request", request.id, options=["--here"])

    nonet.wait_for_screen_text("other", "Only the user may answer")
    assert nonet.get_pane("tax").request == request


def test_dialog_that_cannot_be_read_is_listed_without_an_id(nonet, agents):
    agents.start_agent("tax", here=True)
    agents.open_dialog("tax")

    (item,) = nonet.run_json("inbox")
    error = nonet.run_expecting_error("answer", "tax", "allow", "--request", nonet.get_pane("tax").request.id)

    assert (item["request_id"], error.code) == (None, "request_needs_pane")
    assert "Run it?" in item["text"]
