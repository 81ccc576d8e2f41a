import pytest

from nonet.app.input.keymap import Keymap
from nonet.app.screen_actions import REVIEW_ACTIONS
from nonet.config.user import Config
from tests.support.errors import raises_code


def test_only_prefix_and_alt_digits_are_intercepted_by_default():
    keymap = Keymap(Config())
    keys = [bytes([code]) for code in range(128)] + [bytes([27, code]) for code in range(128)]
    alt_digits = [b"\x1b%d" % digit for digit in range(1, 10)]
    assert [key for key in keys if keymap.is_intercepted(key)] == [b"\x1c", *alt_digits]


def test_action_can_have_prefixed_and_direct_keys():
    keymap = Keymap(Config(keys={"Zoom": ["prefix ctrl+z", "F5"]}))
    assert (keymap.get_prefixed_keys("zoom"), keymap.get_direct_keys("zoom")) == (["^Z"], ["F5"])


def test_shortcut_starts_with_configured_prefix():
    assert Keymap(Config(prefix="Ctrl+A", keys={"stop": "K"})).format_shortcut("stop") == "^A K"


def test_empty_string_unbinds_action():
    assert Keymap(Config(keys={"focus_1": ""})).format_shortcut("focus-1") == ""


def test_review_names_and_keys_are_normalized():
    keymap = Keymap(Config(keys={"Review.Next_Hunk": ["F3", "Ctrl+Alt+N", ",", "+"]}))
    assert keymap.apply_override(REVIEW_ACTIONS["review.next-hunk"]).keys == "f3 ctrl+alt+n , +"


@pytest.mark.parametrize(
    ("config", "code", "value"),
    [
        (Config(keys={"zoom": "n", "new": "n"}), "key_conflict", "`zoom` and `new`"),
        (Config(keys={"zoom": "ctrl+\\"}), "key_conflict", "prefix"),
        (Config(keys={"zom": "Z"}), "unknown_action", "zoom"),
        (Config(keys={"reveiw.merge": "M"}), "unknown_action", "reveiw.merge"),
        (Config(keys={"zoom": "ctrl+"}), "invalid_key", "zoom"),
        (Config(keys={"review.merge": "ctrl+"}), "invalid_key", "review.merge"),
        (Config(prefix="a"), "invalid_prefix", "a"),
    ],
)
def test_invalid_configuration_is_rejected(config, code, value):
    with raises_code(code, mentioning=value):
        Keymap(config)


@pytest.mark.parametrize(
    ("keys", "code", "value"),
    [
        ({"review.merge": "j", "review.down": "j"}, "key_conflict", "`review.down` and `review.merge`"),
        ({"review.marge": "M"}, "unknown_action", "review.merge"),
    ],
)
def test_invalid_review_keys_fail_only_review_check(keys, code, value):
    keymap = Keymap(Config(keys=keys))
    with raises_code(code, mentioning=value):
        keymap.check_review_keys()


def test_default_key_gives_way_to_users_binding():
    keymap = Keymap(Config(keys={"restart": "L", "review.merge": "j"}))
    keymap.check_review_keys()

    assert keymap.prefixed_actions["L"].name == "restart"
    assert keymap.review_overrides["review.down"] == ["down"]
