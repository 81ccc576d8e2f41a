"""Markup, escape sequences and shell syntax stay text, wherever they come from."""

import base64
import os

from nonet.model.terminal import Clipboard, Title
from tests.support.nonet import NonetDriver
from tests.support.repository import Repository

HOSTILE_TEXT = "[red]x[/b] $(touch ran) \x1b]52;c;aGk=\a\x1b]2;owned\a\x9b2J\u202e%s{0}"


def test_hostile_text_is_inert_in_every_screen_and_command(nonet, tmp_path):
    source = Repository.create(tmp_path / HOSTILE_TEXT.replace("/", ""), {"a": "a\n"})
    source.run_git("checkout", "-qb", "$(touch${IFS}ran)]\u202e")
    driver = NonetDriver(source.path)
    driver.terminals = nonet.terminals
    question = f"\x1b]7501;state=blocked:msg={base64.b64encode(HOSTILE_TEXT.encode()).decode()}\a"
    clone = driver.create_pane(
        "a", "sh", "-c", 'stty -echo; printf %s "$0"; cat >/dev/null', question, options=["-p", HOSTILE_TEXT]
    )
    clone.commit_files(HOSTILE_TEXT, {f"-{HOSTILE_TEXT.replace('/', '')}.py": f"x = '{HOSTILE_TEXT}'\n"})

    app = driver.open_app()
    app.wait_for_text("[red]x[/b] $(touch ran)", "+1 -0")
    for keys, expected_text in [
        ("w", "Type to search"),
        ("q", "Message a"),
        (":pane's log\r", "Log of a"),
        ("Q", "Merge queue"),
        ("c", "checkpoint"),
        ("vp", "prompt"),
        ("vm", "Merge a"),
    ]:
        app.press_after_prefix(keys)
        app.wait_for_text(expected_text)
        app.wait_until(lambda: app.send_keys("\x1b[27u") or "1-9 focus" in app.text)
    commands = (
        "ls",
        "log a",
        "queue a",
        "explain a",
        "diff a --stat",
        "review a",
        "checkpoints a",
        "sessions",
        "doctor",
    )
    printed = "".join(driver.run_command(*command.split()) for command in commands)

    assert not [event for event in app.signals if event in (Clipboard(b"hi"), Title("owned"))]
    assert not {"\x1b", "\x9b", "\u202e"} & set(printed)
    assert "\u202e".encode() not in app.output
    assert not [directory for directory, _, files in os.walk(tmp_path) if "ran" in files]
