import pytest

from nonet.agents.detection.foreground import identify_foreground_agent
from nonet.config.profiles import load_profiles

PROFILES = load_profiles({})


@pytest.mark.parametrize(
    ("command", "agent"),
    [
        ("claude --resume", "claude"),
        ("node --no-warnings /usr/lib/node_modules/gemini.js", "gemini"),
        ("/opt/bin/python3.12 /opt/bin/aider", "aider"),
        ("vim claude", None),
        ("bash -c claude", None),
        ("bash", None),
    ],
)
def test_agent_is_identified_by_its_command_line(command, agent):
    assert identify_foreground_agent([command.split()], PROFILES) == PROFILES.get(agent)
