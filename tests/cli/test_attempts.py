from nonet.protocol.panes import CreatePanes


def test_pick_names_the_rivals_and_can_be_cancelled(nonet):
    nonet.send_request(CreatePanes(name="fix", agents="shell:2", prompt="true"))

    assert "fix-2 goes to the trash" in nonet.run_command("pick", "fix-1")
    assert nonet.get_pane("fix-1").attempt.picked

    nonet.run_command("pick", "fix-1", "--cancel")
    assert not nonet.get_pane("fix-1").attempt.picked


def test_critique_starts_a_reviewer_on_a_fork(nonet, agents):
    nonet.create_pane("tax").write_file("tax.py", "RATE = 0.2\n")

    name = nonet.run_command("critique", "tax", "-a", "scripted", "-p", "Check the rounding").strip()

    assert (nonet.get_pane(name).path / "tax.py").read_text() == "RATE = 0.2\n"
    assert "Check the rounding" in nonet.load_record(name).prompt
