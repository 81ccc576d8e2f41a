import time
from pathlib import Path

import pytest

from nonet.app.screens.inbox.state import MIN_DISPLAY_SECONDS, InboxList, KeyGuard
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.approval import RequestSummary
from nonet.model.failure import Failure, FailureKind
from nonet.protocol.panes import CreatePanes
from nonet.protocol.views import ChangeSummary, PaneView, SessionView
from tests.support.agents import ScriptedAgents
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository
from tests.support.requests import AskingAgents, create_command_calls


def create_view(name, *, since=0, request_id="", kind="permission", to_review=False, **status):
    paths = dict.fromkeys(("path", "working_directory", "source"), Path("/"))
    return PaneView(
        **dict.fromkeys(("id", "name", "lane", "program", "target"), name) | paths,
        slot=1,
        status=AgentStatus(AgentState.IDLE, since=since, **status),
        changes=ChangeSummary(to_review=to_review),
        request=RequestSummary(request_id, kind, "", since) if request_id else None,
    )


def set_panes(items, *panes):
    items.set_views([SessionView("shop", panes=list(panes))])
    return items.selected_entry.item.pane.name


def press_after_reading(app, key, *texts):
    app.wait_for_text(*texts)
    deadline = time.monotonic() + MIN_DISPLAY_SECONDS + 0.2
    app.wait_until(lambda: time.monotonic() > deadline)
    app.send_keys(key)


@pytest.fixture
def asking(nonet, home):
    return AskingAgents(nonet, home)


def test_items_are_ordered_by_kind_then_by_age():
    set_panes(
        items := InboxList(),
        create_view("review", to_review=True),
        create_view("idle"),
        create_view("finished", unread=True),
        create_view("failed", failure=Failure(FailureKind.AUTH, "")),
        create_view("question", request_id="a", kind="question"),
        create_view("late", request_id="b", since=9),
        create_view("early", request_id="c", since=8),
    )
    names = [entry.item.pane.name for entry in items.entries]
    assert names == ["early", "late", "question", "failed", "finished", "review"]


def test_selection_stays_on_its_item_when_a_more_urgent_one_arrives():
    set_panes(items := InboxList(), finished := create_view("finished", unread=True))
    assert set_panes(items, finished, create_view("new", request_id="a")) == "finished"


def test_next_request_is_selected_when_it_arrives_after_an_answer():
    finished = create_view("finished", unread=True)
    set_panes(items := InboxList(), finished, create_view("tax", request_id="a"))
    items.is_following = True

    assert set_panes(items, finished) == "finished"
    assert set_panes(items, finished, create_view("tax", request_id="b")) == "tax"


@pytest.mark.parametrize(
    ("key_times", "expected"),
    [([11], True), ([10.1], False), ([9], False), ([10.9, 11], False), ([10.1, 11], True)],
    ids=["read", "just appeared", "typed ahead", "held or in a word", "pressed again"],
)
def test_key_is_deliberate_only_after_a_pause(key_times, expected):
    guard = KeyGuard()
    guard.record_display(10)
    for key_time in key_times:
        guard.record_key(key_time)
    assert guard.is_key_deliberate == expected


def test_keys_that_are_typed_ahead_answer_nothing(nonet, asking):
    asking.start_asking("tax", *(create_command_calls(command) for command in ("one", "two", "three")))
    app = nonet.open_app(size=(150, 40))

    app.press_after_prefix("innn")
    press_after_reading(app, "ynn", "Ignored", "│ one")
    press_after_reading(app, "r", "│ two")
    app.wait_for_text("tell tax why")
    app.send_keys("not yet\r")

    app.wait_for_text("│ three")
    assert asking.wait_for_decisions(2) == [("one", "allow", "hook"), ("two", "deny", "hook")]
    assert asking.read_decisions()[1]["message"].endswith("not yet")


def test_long_request_is_allowed_only_once_its_end_was_on_a_narrow_screen(nonet, asking):
    asking.start_asking("tax", create_command_calls("ls" + "\n" * 20 + "rm -r build"))
    app = nonet.open_app(size=(80, 20))
    app.resize(40, 20)
    app.press_after_prefix("i")

    press_after_reading(app, "y", "y read on", "↓ 7 lines")
    app.wait_for_text("│ rm -r build", "y allow")
    assert not asking.read_decisions()
    press_after_reading(app, "y")

    assert asking.wait_for_decisions(1)[0][1] == "allow"


def test_questions_of_another_session_are_answered(nonet, asking, home, tmp_path):
    options = [{"label": "Red"}, {"label": "Blue"}]
    questions = [
        {"question": "Which one?", "options": options},
        {"question": "Which others?", "options": options, "multiSelect": True},
    ]
    other = AskingAgents(NonetDriver(Repository.create(tmp_path / "blog", {"a": ""}).path), home)
    other.start_asking("theme", [["AskUserQuestion", {"questions": questions}]])
    app = nonet.open_app(size=(150, 40))
    app.press_after_prefix("i")
    app.wait_for_text("Nothing needs you here")

    app.send_keys("s")
    press_after_reading(app, "2", "blog/theme", "(1 of 2) Which one?")
    press_after_reading(app, "12", "(2 of 2) Which others?")
    press_after_reading(app, "y", "[x] Red", "[x] Blue")

    other.wait_for_decisions(1)
    answers = other.read_decisions()[0]["updatedInput"]["answers"]
    assert answers == {"Which one?": "Blue", "Which others?": "Red, Blue"}


def test_enter_goes_to_the_pane_in_its_own_session(nonet, agents, home, tmp_path):
    other = ScriptedAgents(NonetDriver(Repository.create(tmp_path / "blog", {"a": ""}).path), home)
    other.nonet.create_pane("first", options=["--here"])
    other.start_agent("theme", here=True)
    other.open_dialog("theme")
    app = nonet.open_app(size=(80, 24))
    app.press_after_prefix("is")
    app.wait_for_text("blog/theme", "Run it? 0", "Enter answer in the pane")

    app.send_keys("\r")
    app.wait_for_text("2 theme")
    app.send_keys("\r")

    other.wait_for_messages("theme", [{"answered": "Run it?", "choice": 0}])


def test_failure_is_continued_and_a_finished_turn_gets_a_reply(nonet, agents, home):
    agents.start_agent("done", here=True)
    agents.send_message("done", "hello", wait=True)
    (home / "outage").touch()
    agents.start_agent("broken", prompt="build", state="failed", here=True)
    (home / "outage").unlink()
    nonet.create_pane("focused")
    app = nonet.open_app("attach", "focused", size=(150, 40))
    app.press_after_prefix("i")

    press_after_reading(app, "c", "Failed:", "c continue")
    press_after_reading(app, "r", "d mark read")
    app.wait_for_text("Reply to done")
    app.send_keys("thanks\r")

    agents.wait_for_messages("done", ["hello", "thanks"])
    agents.wait_for_state("broken", "idle")


def test_merge_from_the_inbox_is_followed_by_the_next_review(nonet):
    for name in ("one", "two"):
        nonet.send_request(CreatePanes(name, command=["sh", "-c", f"echo work of {name} > {name}.txt"]))
        nonet.wait_for_pane(name, lambda pane: pane.changes.to_review)
    app = nonet.open_app(size=(150, 40))
    app.press_after_prefix("i")
    app.wait_for_text("2 review", "A one.txt")

    app.send_keys("v")
    app.wait_for_text("work of one", "m merge")
    app.send_keys("m")
    app.wait_for_text("Merge one")
    app.send_keys("\r")

    app.wait_for_text("+ work of two", "one: Landed")
