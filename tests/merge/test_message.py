import pytest

from nonet.merge.message import propose_message


@pytest.mark.parametrize(
    ("title", "task", "expected"),
    [
        ("Add sales tax", "Can you please add tax?", "Add sales tax"),
        ("", "Can you please add tax for me? Thanks!", "Add tax"),
        ("Can you please add…", "Can you please add tax?\n\nUse 20%.", "Add tax\n\nUse 20%."),
        ("", "Hey, I'd like you to fix the login", "Fix the login"),
        ("", "fix the login", "fix the login"),
        ("", "Sort by price", "Sort by price"),
        ("One\ntwo\x1b", "", "One two␛"),
        ("", "", ""),
    ],
)
def test_message_is_title_or_task_as_instruction(title, task, expected):
    assert propose_message(title, task) == expected
