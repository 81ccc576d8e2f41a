def test_files_marked_in_race_are_combined_and_merged(attempts, nonet, source):
    attempts.configure(settings='[prompts]\nbug = "work on {{what}}\\n## Angle: [b]small\\n## Angle: bold"')
    terminal = nonet.open_app(size=(80, 24))
    terminal.press_after_prefix("n")
    terminal.send_keys("\tfix\x10")
    terminal.wait_for_text("Presets")
    terminal.send_keys("\r")
    terminal.wait_for_text("bug: what")
    terminal.send_keys("tax\r")
    terminal.wait_for_text("work on tax")
    terminal.send_keys("\t\t3\t\t\t \r")
    terminal.wait_for_text("fix-3")
    for name, files in {
        "fix-3": {},
        "fix-2": {"cart.py": "bad\n", "new": "x\n"},
        "fix-1": {"cart.py": "good\n"},
    }.items():
        attempts.wait_for_state(name, "working")
        attempts.end_turn(name, files)
    terminal.wait_for_text("fix-1 passed first")

    terminal.press_after_prefix("g")
    terminal.wait_for_text(
        "3 attempts", "work on tax", "✔ passed", "✘ failed", "no change", "[b]small", "main → fix-1"
    )
    terminal.send_keys("d")
    terminal.wait_for_text("fix-1 → fix-2", "- good", "+ bad")
    terminal.send_keys("\tj hk ")
    terminal.wait_for_text("2 files marked")
    terminal.send_keys("c")
    terminal.wait_for_text("2 files from fix-1, fix-2")
    terminal.send_keys("\r")
    attempts.wait_for_results("passed", "failed", "no change", "passed")
    terminal.wait_for_text_to_disappear("marked")

    terminal.press_after_prefix("g")
    terminal.send_keys("3\r")
    terminal.wait_for_text("nothing to pick")
    terminal.send_keys("4\r")
    terminal.wait_for_text("Picked fix-combined")
    terminal.send_keys("m")
    terminal.wait_for_text("Merge fix-combined")
    terminal.send_keys("\r")
    terminal.wait_for_text("Moved")
    assert (source.read_committed_file("cart.py"), source.read_committed_file("new")) == ("good\n", "x\n")
    assert list(nonet.list_panes()) == ["fix-combined"]
    assert source.run_git("log", "-1", "--format=%s") == "work on tax"
