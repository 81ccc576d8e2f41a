"""Creates the demo's repository in nonet's data directory, with its layout and its agent."""

import shlex
import shutil
import sys
from pathlib import Path

import tomli_w

from nonet.config.layouts import (
    PROJECT_LAYOUTS,
    Layout,
    LayoutLane,
    LayoutPane,
    format_layout,
    list_layout_commands,
)
from nonet.config.profiles import SESSION_PROFILES_FILE_NAME
from nonet.config.project import AUTO_CHECK_APPROVAL, PROJECT_FILE_NAME, trust_commands
from nonet.demo.script import load_demo_tasks, load_sample_files
from nonet.git.command import run_git
from nonet.util import paths

DEMO_LAYOUT_NAME = "nonet-demo"
_AGENT_NAME = "scripted"
_PYTHON = shlex.quote(sys.executable)


def get_demo_source() -> Path:
    return paths.get_data_directory().resolve() / "demo" / "demo-shop"


def create_demo(session: Path) -> None:
    """Create the project, after deleting `session` and all other files of the previous demo."""
    source = get_demo_source()
    for directory in (source.parent, paths.get_source_directory(source), session):
        shutil.rmtree(directory, ignore_errors=True)
    check_command = "sh test.sh"
    agent_path = source.with_name(_AGENT_NAME)
    lanes: dict[str, LayoutLane] = {}
    for task in load_demo_tasks():
        pane = LayoutPane(task.name, agent=_AGENT_NAME, prompt=task.prompt, angle=task.angle)
        pane.base, pane.after = task.base, task.after
        if task.angle:
            pane.group, pane.race = task.name.partition("-")[0], True
        lane_name = "race" if task.angle else task.lane
        lanes.setdefault(lane_name, LayoutLane(lane_name)).panes.append(pane)
    layout = Layout(lanes=list(lanes.values()))
    generated_files = {
        "test.sh": f"exec {_PYTHON} -m unittest\n",
        PROJECT_FILE_NAME: tomli_w.dumps({"check": check_command, "auto_check": True}),
        f"{PROJECT_LAYOUTS}/{DEMO_LAYOUT_NAME}.toml": format_layout(layout),
    }
    for name, content in (load_sample_files() | generated_files).items():
        paths.create_private_directory((source / name).parent)
        (source / name).write_text(content)
    run_git(source, "init", "--quiet", "--initial-branch=main", "--template=")
    settings = {"user.name": "nonet demo", "user.email": "demo@example.invalid", "commit.gpgSign": "false"}
    for name, value in (settings | {"core.hooksPath": "/dev/null"}).items():
        run_git(source, "config", name, value)
    run_git(source, "add", "--all", "--force")
    run_git(source, "commit", "--quiet", "--message=Open the shop")
    trust_commands(source, check_command, AUTO_CHECK_APPROVAL, *list_layout_commands(layout))
    agent_path.write_text(f'#!/bin/sh\nexec {_PYTHON} -P -m nonet.demo.agent "$@"\n')
    agent_path.chmod(0o700)
    profile = {
        "command": [str(agent_path)],
        "env": {"CLAUDE_CONFIG_DIR": str(source.with_name("transcripts"))},
        "fork_format": "claude",
        "new": ["{id}"],
        "resume": ["{id}"],
        "requests": "claude",
        "interrupt": ["\x03"],
        "enter_delay": 0.03,
        "wrap": [],
    }
    paths.create_private_directory(session)
    (session / SESSION_PROFILES_FILE_NAME).write_text(tomli_w.dumps({_AGENT_NAME: profile}))
