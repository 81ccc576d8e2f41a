"""An agent that is a shell, with which a test acts from inside a sandbox."""

from nonet.protocol.messages import SendMessage
from nonet.util import paths
from tests.support.waiting import wait_until

# Logs its arguments, prints whether the source is visible, and then runs each line of its input.
AGENT = """#!/bin/sh
echo "$*" >> ~/.probe/starts
test -e {source} && echo "$NONET_PANE is unconfined" || echo "$NONET_PANE is confined"
exec sh
"""
PROFILE = """[agents.probe]
plain = true
keeps = ["~/.probe/"]
sandbox_settings = ["settings.json", "skills"]
sandbox_startup_hosts = ["updates.test"]
sandbox_login = ["login.json"]
sandbox_env = ["PROBE_*", "OPENAI_BASE_URL"]
new = ["--new", "{id}"]
resume = ["--resume", "{id}"]
id_in_file = '(.+)'
"""


def write_config(text):
    (paths.create_private_directory(paths.get_config_directory()) / "config.toml").write_text(text)


def run_in_agent_shell(nonet, clone, script, name="box"):
    """Run `script` in the agent's shell, and return its output."""
    clone.write_file(".git/script", script)
    nonet.send_request(SendMessage(name, "sh .git/script > .git/part 2>/dev/null; mv .git/part .git/out"))
    wait_until((clone.path / ".git/out").exists, lambda: nonet.read_screen(name))
    output = clone.read_file(".git/out")
    (clone.path / ".git/out").unlink()
    return output
