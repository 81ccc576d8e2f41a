"""Programs that suspend themselves, or reset their terminal."""

import sys

import pytest

SUSPENDER = """import os, signal, sys, tty
tty.setraw(0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
print("ready", flush=True)
os.read(0, 1)
os.kill(0, getattr(signal, sys.argv[1]))
signal.sigwait([signal.SIGCONT])
print("resumed", flush=True)
os.read(0, 1)"""


@pytest.mark.parametrize(("key", "signal_name"), [("\x1a", "SIGTSTP"), ("x", "SIGSTOP")])
def test_program_that_suspends_itself_is_resumed(nonet, agents, key, signal_name):
    nonet.create_pane("tax", sys.executable, "-IS", "-c", SUSPENDER, signal_name)
    nonet.wait_for_screen_text("tax", "ready")

    agents.send_keys("tax", key)

    nonet.wait_for_screen_text("tax", "resumed")


def test_reset_drops_earlier_reports_and_keeps_later_ones(nonet):
    output = r"\033]7501;state=blocked:id=old\a\033c\033]7501;state=working:id=new\aready"
    nonet.create_pane("tax", "sh", "-c", f"printf '{output}'; exec cat")
    nonet.wait_for_screen_text("tax", "ready")

    assert nonet.run_json("explain", "tax")["evidence"]["reports"] == [{"state": "working", "id": "new"}]
