from nonet.util import paths

PROFILE = """
[agents.printer]
command = ["sh", "-c", 'echo "started with $*"; cat', "sh"]
args = ["--level", "low"]
model_options = ["--model"]
modes = { careful = ["--level", "high"] }
"""


def test_new_pane_and_its_fork_get_the_task_and_every_setting(nonet, source):
    paths.create_private_directory(paths.get_config_directory())
    paths.get_config_path().write_text(PROFILE)
    source.run_git("branch", "release")
    app = nonet.open_app(size=(80, 24))

    app.press_after_prefix("n")
    app.send_keys("Can you default the tax region?\t\t\t", "large\t", " \t", "\t", "release\r")
    app.wait_for_text("started with --model large --level high")
    app.press_after_prefix("f")
    app.send_keys("Please round to cents\r")
    app.wait_for_text("2 round-cents")

    pane, fork = nonet.load_record("default-tax-region"), nonet.load_record("round-cents")
    assert (pane.prompt, pane.clone.target) == ("Can you default the tax region?", "release")
    assert (fork.prompt, fork.model, fork.mode) == ("Please round to cents", "large", "careful")
