"""The grid with real agents on a laptop's screen."""

import json

import pytest

from nonet.config.profiles import load_profiles
from nonet.protocol.agents import SetDirectoryTrust
from nonet.protocol.panes import CreatePanes, RemovePanes
from tests.real_agents.mock_model import Reply

COMMAND = (
    "python -m pytest tests/checkout/test_discount_codes.py tests/checkout/test_tax_rounding.py "
    "--maxfail=1 --junitxml=reports/checkout.xml && rm -rf build/old_reports"
)
NEW_FILE = "".join(f"RATE_{number} = {number}\n" for number in range(15))


def open_full_grid(nonet, real_agents, agent):
    """Start `agent` in the first of nine panes, and return the app, with another pane focused."""
    nonet.send_request(SetDirectoryTrust(True))
    real_agents.start_agent("tax", agent=agent)
    for number in range(8):
        nonet.send_request(CreatePanes(f"other{number}", command=["cat"], here=True))
    return nonet.open_app("attach", "other0", size=(150, 40))


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_focusing_blocked_pane_shows_whole_command_until_answered(nonet, real_agents, agent):
    app = open_full_grid(nonet, real_agents, agent)
    real_agents.model.script.append(Reply([], command=COMMAND))
    real_agents.send_message("tax", "run the tests")
    app.wait_for_text("1 needs you")

    app.send_keys("\x1b1")
    app.wait_for_text("enlarged until answered", *COMMAND.split())
    app.send_keys("\x1b[27u")

    app.wait_for_text("─ 9 other7 ")


def test_focusing_blocked_pane_shows_whole_edit(nonet, real_agents):
    app = open_full_grid(nonet, real_agents, "claude")
    arguments = {"file_path": str(nonet.get_pane("tax").path / "billing/rates.py"), "content": NEW_FILE}
    real_agents.model.script.append(Reply([], command="-", tool_call=("Write", json.dumps(arguments))))
    real_agents.send_message("tax", "add the rates")
    app.wait_for_text("1 needs you", "billing/rates.py")

    app.send_keys("\x1b1")

    app.wait_for_text(*NEW_FILE.splitlines())


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "aider"])
def test_agent_runs_turn_in_each_mode(nonet, real_agents, agent):
    nonet.send_request(SetDirectoryTrust(True))
    for mode in load_profiles({})[agent].modes:
        nonet.send_request(CreatePanes(mode, agent, f"hello in {mode}", mode=mode))
        real_agents.wait_until(mode, lambda: f"hello in {mode}" in str(real_agents.model.turns))  # noqa: B023
        real_agents.wait_for_state(mode, "idle")
        print(nonet.read_screen(mode).strip()[-400:])
        nonet.send_request(RemovePanes(mode))
