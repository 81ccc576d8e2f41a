"""The message editor, alerts and the directory trust dialog, in the real app on a pty."""

from nonet.model.terminal import Bell, Notification, Title

ESCAPE, UP, NEW_LINE = "\x1b[27u", "\x1b[A", "\x1b\r"
CTRL_G, CTRL_P = "\x07", "\x10"


def test_message_is_composed_from_draft_history_preset_and_editor(nonet, agents, home):
    agents.configure(settings='[prompts]\ntests = "Add tests."')
    agents.start_agent("tax")
    (home / "editor").write_text('echo " and from outside" >> "$1"')
    terminal = nonet.open_app(size=(80, 24), env={"EDITOR": f"sh {home / 'editor'}"})

    terminal.press_after_prefix("m")
    terminal.send_keys("[b]one", NEW_LINE, "two", ESCAPE)
    terminal.press_after_prefix("m")
    terminal.wait_for_text("[b]one")
    terminal.send_keys("\r")
    terminal.wait_until(lambda: agents.read_received_messages("tax") == ["[b]one\ntwo"])

    terminal.press_after_prefix("m")
    terminal.send_keys(UP, CTRL_P)
    terminal.wait_for_text("Add tests.")
    terminal.send_keys("\r")
    terminal.wait_for_text_to_disappear("Presets")
    terminal.send_keys(CTRL_G)
    terminal.wait_for_text("from outside")
    terminal.send_keys("\r")
    terminal.wait_until(
        lambda: agents.read_received_messages("tax")[1:] == ["[b]one\ntwo\nAdd tests. and from outside"]
    )


def test_queued_messages_are_delivered_as_edited(nonet, agents):
    agents.start_agent("tax", prompt="work", state="working")
    for text in ("obsolete", "frist"):
        agents.send_message("tax", text)
    terminal = nonet.open_app(size=(80, 24))

    terminal.press_after_prefix("q")
    terminal.wait_for_text("obsolete", "x cancel")
    terminal.send_keys("x")
    terminal.wait_for_text_to_disappear("obsolete")
    terminal.send_keys("\r")
    terminal.wait_for_text("you are editing it")
    agents.finish_turn("tax")
    agents.wait_for_state("tax", "idle")
    terminal.send_keys("\x7f" * 4, "irst\r")

    terminal.wait_until(lambda: agents.read_received_messages("tax") == ["work", "first"])


def test_message_to_several_reaches_only_selected_agents(nonet, agents):
    for name in ("tax", "docs", "login"):
        agents.start_agent(name)
    nonet.create_pane("sh", "sh")
    terminal = nonet.open_app("attach", "sh", size=(80, 24))

    terminal.press_after_prefix("M")
    terminal.send_keys("touch all", "\t", "3", "\r")

    terminal.wait_until(lambda: sum(isinstance(signal, Notification) for signal in terminal.signals) == 2)
    notifications = sorted(signal.body for signal in terminal.signals if isinstance(signal, Notification))
    assert notifications == ["nonet: docs has finished", "nonet: tax has finished"]
    assert terminal.signals.count(Bell()) == 2
    assert Title("(2) shop · nonet") in terminal.signals
    assert [agents.read_received_messages(name) for name in ("tax", "docs", "login")] == [
        ["touch all"],
        ["touch all"],
        [],
    ]
    assert agents.read_queue("sh") == []


def test_typing_ahead_does_not_answer_directory_trust_dialog(nonet, agents):
    agents.configure("--asks-trust")
    agents.start_agent("tax", prompt="hello", state="blocked")
    terminal = nonet.open_app(size=(80, 24))
    terminal.wait_for_text("May agents trust shop?")

    terminal.send_keys("yes do\r")
    terminal.wait_for_text("Press Enter again")
    assert agents.get_status("tax").asks_trust
    terminal.send_keys("\r")

    terminal.wait_until(lambda: agents.read_received_messages("tax")[-1:] == ["hello"])
