def test_declined_setup_can_be_approved_from_its_pane(source, nonet):
    source.commit_files("Configure", {".nonet.toml": 'setup = "echo [b]installing"\n'})
    nonet.create_pane("tax")
    terminal = nonet.open_app(size=(120, 36))
    terminal.press_after_prefix("T")
    terminal.wait_for_text("Run the commands of shop?")
    terminal.send_keys("n")
    terminal.wait_for_text_to_disappear("Run the commands of shop?")
    terminal.wait_for_text("wants to run")

    terminal.send_keys("\r")
    terminal.wait_for_text("Run the commands of shop?", "echo [b]installing")
    terminal.send_keys("y")

    nonet.run_command("wait", "tax", "--for", "idle")
