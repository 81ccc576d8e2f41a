"""Restarts, directory trust and alerts, through the real server."""

from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.failures import ContinuePanes
from nonet.protocol.panes import RestartPanes
from nonet.protocol.session import StopSession
from tests.support.waiting import wait_until


def read_conversation_ids(agents, name):
    return [event["conversation"] for event in agents.read_received_events(name)]


def test_panes_in_one_directory_resume_separate_conversations(nonet, agents):
    for name in ("one", "two"):
        agents.start_agent(name, prompt="work", state="working", here=True)

    nonet.run_command("restart", "one")
    agents.send_message("one", "again", wait=True)
    agents.send_message("two", "queued")
    nonet.send_request(StopSession())
    agents.attach()
    nonet.send_request(ContinuePanes("two", skip=True))
    agents.wait_for_messages("two", ["work", "queued"])
    nonet.run_command("restart", "one", "--fresh")
    agents.send_message("one", "new", wait=True)

    first, resumed, fresh = read_conversation_ids(agents, "one")
    other, other_resumed = read_conversation_ids(agents, "two")
    assert first == resumed and other == other_resumed
    assert len({first, fresh, other}) == 3


def test_lost_conversation_starts_a_new_one_with_a_notice(nonet, agents, home):
    agents.start_agent("tax", prompt="work", state="working")
    (home / f"{read_conversation_ids(agents, 'tax')[0]}.saved").unlink()

    nonet.send_request(RestartPanes("tax", False))

    agents.wait_for_state("tax", "idle")
    assert "none to resume" in nonet.run_command("ls")
    agents.send_message("tax", "hello", wait=True)
    assert len(set(read_conversation_ids(agents, "tax"))) == 2
    assert agents.get_status("tax").detail == ""


def test_one_trust_answer_applies_to_every_clone(nonet, agents):
    agents.configure("--asks-trust")
    agents.start_agent("one", prompt="first", state="blocked")
    assert agents.get_status("one").asks_trust
    assert "nonet agents --trust" in nonet.run_command("explain", "one")
    assert agents.read_received_events("one") == []

    nonet.send_request(SetDirectoryTrust(True))
    agents.start_agent("two", prompt="second")

    trust_answer = {"answered": "trust this folder", "choice": 1}
    agents.wait_for_messages("one", [trust_answer, "first"])
    agents.wait_for_messages("two", [trust_answer, "second"])
    agents.open_dialog("two")
    assert "It reports `blocked`" in nonet.run_command("explain", "two")
    assert agents.read_received_messages("two") == [trust_answer, "second"]


def test_each_event_of_an_unwatched_pane_alerts_once(nonet, agents, home):
    alerts_path = home / "alerts"
    alerts_path.touch()
    agents.configure(
        settings=f"""on_attention = 'echo "$NONET_PANE $NONET_EVENT $NONET_DETAIL" >> {alerts_path}'"""
    )
    agents.start_agent("tax", prompt="work", state="working")
    agents.start_agent("docs", prompt="work", state="working")
    agents.focus_pane("docs")

    agents.finish_turn("docs")
    agents.open_dialog("tax")
    wait_until(alerts_path.read_text)
    agents.finish_turn("tax")
    agents.wait_for_state("tax", "working")
    agents.finish_turn("tax")

    wait_until(lambda: "finished" in alerts_path.read_text())
    assert alerts_path.read_text().splitlines() == [
        "tax blocked needs you: Run it?",
        "tax finished has finished",
    ]
    assert (agents.get_status("tax").unread, agents.get_status("docs").unread) == (True, False)
    agents.focus_pane("tax")
    assert not agents.get_status("tax").unread
