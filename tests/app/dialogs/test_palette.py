from nonet.app.actions import ACTIONS
from nonet.app.dialogs.palette import SYNONYMS


def test_synonyms_name_existing_actions():
    assert SYNONYMS.keys() <= ACTIONS.keys()


def test_everyday_words_find_actions_and_check_without_command_offers_init(nonet, source):
    nonet.create_pane("tax").write_file("tax.py", "RATE = 0.2\n")
    app = nonet.open_app(size=(80, 24))

    app.press_after_prefix(":checkout\r")
    app.wait_for_text("tax is applied")
    app.press_after_prefix(":test\r")

    app.wait_for_text("There is no check. Write .nonet.toml in shop?")
