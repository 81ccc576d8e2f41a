"""A message for all panes must not run as a command."""


def test_send_all_leaves_out_shells_and_plain_commands(agents, nonet):
    agents.start_agent("tax")
    agents.start_agent("terminal", agent="shell")
    nonet.create_pane("log")

    process = nonet.run_unchecked("send", "--all", "--wait", "rm a.txt if it is unused")

    assert (process.returncode, agents.read_received_messages("tax")) == (0, ["rm a.txt if it is unused"])
    assert "Left out terminal, log" in process.stderr
    assert agents.read_queue("terminal") == agents.read_queue("log") == []


def test_send_all_from_only_agent_is_refused(agents, nonet):
    agents.start_agent("tax")
    agents.start_agent("terminal", agent="shell")

    error = nonet.run_expecting_error(
        "send", "--all", "rm a.txt", env={"NONET_PANE_ID": nonet.get_pane("tax").id}
    )

    assert error.code == "no_agents"
    assert agents.read_queue("terminal") == []


def test_send_all_reaches_shells_in_session_without_agents(agents, nonet):
    agents.start_agent("terminal", agent="shell")

    nonet.run_command("send", "--all", "echo $((6 * 7))")

    nonet.wait_for_screen_text("terminal", "42")


def test_all_key_of_message_editor_leaves_out_shells(agents, nonet):
    agents.start_agent("tax")
    agents.start_agent("terminal", agent="shell")
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix("M")
    terminal.wait_for_text("[x] 1 tax", "[ ] 2 terminal", "no agent")

    terminal.send_keys("\t", "a")
    terminal.wait_for_text("[ ] 1 tax", "[ ] 2 terminal")
    terminal.send_keys("a")

    terminal.wait_for_text("[x] 1 tax", "[ ] 2 terminal")
