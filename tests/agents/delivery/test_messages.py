"""Messages through the real server, to an agent on a real pty."""

import hashlib

import pytest

from nonet.protocol.messages import WaitForState
from tests.support.waiting import wait_until


def test_queued_messages_arrive_once_in_order_after_the_turn(nonet, agents):
    agents.start_agent("tax", prompt="work on tax", state="working")
    assert "the agent is working" in nonet.run_unchecked("send", "tax", "one").stderr
    for index in range(20):
        agents.send_message("tax", f"then {index}")
    assert agents.read_received_messages("tax") == ["work on tax"]

    agents.finish_turn("tax")

    assert nonet.run_command("wait", "tax") == "tax idle\n"
    assert agents.read_received_messages("tax") == [
        "work on tax",
        "one",
        *(f"then {index}" for index in range(20)),
    ]


def test_text_with_special_characters_arrives_as_one_message(nonet, agents):
    agents.start_agent("tax")
    long_text = "a line of naïve text ✓\n" * 5000 + "end"

    nonet.run_command("send", "--all", "-rf \"a\" 'b' $(c)", "--wait")
    nonet.run_command("send", "tax", "-", stdin="one\r\ntwo\x1b[201~\rthree\x03\n")
    nonet.run_command("send", "tax", "-", "--wait", stdin=long_text)

    assert agents.read_received_messages("tax") == ["-rf \"a\" 'b' $(c)", "one\ntwo␛[201~\nthree␃", long_text]
    assert nonet.run_expecting_error("send", "tax", "-", stdin="é" * (1 << 20)).code == "message_too_large"
    assert nonet.run_expecting_error("send", "tax", " \n").code == "empty_message"


def test_now_steers_a_working_agent_but_answers_no_dialog(nonet, agents):
    agents.start_agent("tax", prompt="work", state="working")
    agents.send_message("tax", "later")
    agents.send_message("tax", "left", now=True, wait=True)
    agents.open_dialog("tax")

    agents.send_message("tax", "right", now=True)

    agents.wait_for_delay_reason("tax", "asking you something")
    assert nonet.run_json("ls")[0]["detail"] == "Run it?"
    agents.finish_turn("tax")
    agents.wait_for_messages("tax", ["work", "left", "right"])


@pytest.mark.parametrize("fault", ["--dialog-after-paste", "--dialog-eats-paste"])
def test_a_dialog_that_opens_after_the_paste_gets_no_enter(agents, fault):
    agents.configure(fault)
    agents.start_agent("tax")

    agents.send_message("tax", "hello")

    agents.wait_for_delay_reason("tax", "asking you something")
    assert agents.read_received_messages("tax") == []
    agents.finish_turn("tax")
    agents.wait_for_messages("tax", ["hello"])


def test_a_lost_enter_is_pressed_again(agents):
    agents.configure("--lose-enter")
    agents.start_agent("tax")
    agents.send_message("tax", "hello", wait=True)
    assert agents.read_received_messages("tax") == ["hello"]


def test_cleared_input_confirms_delivery_even_if_it_moved(agents):
    agents.configure("--starts-centred")
    agents.start_agent("tax")
    agents.send_message("tax", "hello", wait=True)
    assert agents.read_received_messages("tax") == ["hello"]


def test_unsent_user_input_delays_a_message(nonet, agents):
    agents.start_agent("tax")
    agents.send_keys("tax", "my")

    agents.send_message("tax", "hello")

    agents.wait_for_delay_reason("tax", "draft")
    agents.send_keys("tax", " own", "\r")
    agents.wait_for_messages("tax", ["my own", "hello"])


def test_queue_is_editable_after_a_server_crash(nonet, agents):
    agents.start_agent("tax", prompt="work", state="working")
    for text in ("one", "two", "three"):
        agents.send_message("tax", text)

    nonet.kill_server()

    assert agents.get_status("tax").state == "working"
    nonet.run_command("queue", "tax", "3", "--cancel")
    nonet.run_command("queue", "tax", "4", "--edit", "drei")
    assert [(message["text"], message["state"]) for message in nonet.run_json("queue", "tax")] == [
        ("one", "queued"),
        ("drei", "queued"),
    ]
    error = nonet.run_expecting_error("wait", "tax", "--timeout", "0")
    assert error.code == "timeout" and "2 messages" in error
    agents.finish_turn("tax")
    agents.wait_for_messages("tax", ["work", "one", "drei"])


@pytest.mark.parametrize("stage", ["pasted", "entered"])
def test_message_in_flight_during_a_server_crash_is_not_resent(nonet, agents, stage):
    agents.configure("--dialog-after-paste")
    agents.start_agent("tax")
    agents.send_message("tax", "hello")
    agents.wait_for_delay_reason("tax", "asking you something")
    # Simulate the file's content after the dialog has opened, but before nonet has detected it.
    queue_path = nonet.load_record("tax").clone.state_directory / "messages.json"
    wait_until(lambda: "asking you" in queue_path.read_text())
    queue_path.write_text(queue_path.read_text().replace('"pasted"', f'"{stage}"'))

    nonet.kill_server()

    nonet.wait_for_pane("tax", lambda pane: pane.status.failed_count == 1)
    assert "server restarted" in nonet.run_command("queue", "tax")
    assert agents.read_received_messages("tax") == []


def test_plain_program_receives_a_long_line_untruncated(nonet, agents):
    script = "import hashlib; print(hashlib.md5(input('?').encode()).hexdigest()); input()"
    nonet.create_pane("sum", "python", "-c", script)
    text = "word " * 20_000 + "end"

    agents.send_message("sum", text, wait=True)

    assert agents.get_status("sum").state == "working"
    assert nonet.send_request(WaitForState("sum", ["idle"]))[0].state == "idle"
    assert hashlib.md5(text.encode()).hexdigest() in nonet.read_screen("sum")


def test_message_to_an_exited_pane_stays_queued(nonet, agents):
    nonet.create_pane("gone", "true")
    assert nonet.run_command("wait", "gone") == "gone exited\n"
    assert nonet.run_expecting_error("send", "gone", "hello", "--wait").code == "message_not_delivered"
    assert [message.reason for message in agents.read_queue("gone")] == ["the pane has exited"]


def test_message_for_a_foreground_agent_never_reaches_the_shell(nonet, agents):
    agents.start_agent("sh", agent="shell")
    agents.send_message("sh", "scripted -- work")
    nonet.wait_for_pane("sh", lambda pane: pane.program == "scripted" and pane.status.state == "working")
    agents.send_message("sh", "touch never")

    agents.kill_foreground_agent("sh")

    nonet.wait_for_pane("sh", lambda pane: pane.program == "shell" and pane.status.failed_count)
    assert "no longer runs" in agents.read_queue("sh")[-1].reason
    assert not (nonet.get_pane("sh").path / "never").exists()


def test_agent_in_unknown_state_receives_no_message(nonet, agents):
    agents.configure(settings='[agents.mute]\ncommand = "cat"')
    agents.start_agent("mute", agent="mute", state="unknown")

    agents.send_message("mute", "hello", now=True)

    agents.wait_for_delay_reason("mute", "unknown")
    assert "[agents.mute] `rules`, or `plain = true`" in nonet.run_command("explain", "mute")
    assert nonet.read_screen("mute") == ""
