"""`nonet doctor`: reports versions, paths and problems."""

import os
import platform
import re
import shutil
import subprocess
import sys
lazy from collections.abc import Iterator

import click

from nonet import __version__
from nonet.app.input.keymap import Keymap
from nonet.cli.options import json_option, session_command
from nonet.cli.output import print_json
from nonet.cli.requests import get_session_directory, get_working_directory
from nonet.client.connection import connect_if_running
from nonet.client.socket import LOG
from nonet.config.profiles import list_installed_profiles, load_profiles
from nonet.config.project import load_project
from nonet.config.session_directory import SESSION_FILE_NAME, find_enclosing_repository
from nonet.config.themes import load_theme
from nonet.config.user import load_config
from nonet.model.session import Session
from nonet.presentation.json_output import DoctorJson, ProblemJson
from nonet.protocol.session import CheckUserLookup
from nonet.util import paths, storage
from nonet.util.errors import InvalidArgumentError, NonetError, NotFoundError
from nonet.util.processes import can_look_up_user
from nonet.util.text import escape_control_characters

_MIN_GIT_VERSION = (2, 39)
_MIN_FREE_BYTES = 1 << 30


@session_command("doctor")
@json_option
def diagnose_installation(as_json: bool) -> int:
    """Show versions and paths, and name problems with their fixes.

    It starts nothing. The status is 1 if a problem stops nonet from working.
    """
    git_version = _read_command_output("git", "--version").removeprefix("git version ") or None
    report = DoctorJson(
        __version__,
        platform.python_version(),
        git_version,
        paths.get_config_path(),
        paths.get_data_directory(),
    )
    for check in (_check_settings, _check_project, _check_session, _check_orphaned_clones):
        try:
            check(report)
        except NonetError as error:  # Every expected error is a finding of this command.
            report.problems.append(ProblemJson(str(error)))
    report.problems += [*_find_system_problems(report), *_find_terminal_problems()]
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    return int(any(problem.serious for problem in report.problems))


def _print_report(report: DoctorJson) -> None:
    server_status = (
        f"pid {report.server_pid}, keeper {report.keeper_pid}" if report.server_pid else "not running"
    )
    for label, value in (
        ("nonet", f"{report.version}, on Python {report.python} and git {report.git}"),
        ("agents", ", ".join(report.agents)),
        ("config", report.config),
        ("data", report.data),
        ("session", report.session or "none here"),
        ("server", server_status),
        ("log", report.log or "-"),
    ):
        click.echo(f"{label:9}{escape_control_characters(str(value))}")
    click.echo()
    for problem in report.problems:
        icon = click.style("✗", "red") if problem.serious else click.style("!", "yellow")
        click.echo(
            f"{icon} {escape_control_characters(problem.problem)}"
            + (f"\n  {problem.fix}" if problem.fix else "")
        )
    if not report.problems:
        click.echo(f"{click.style('✓', 'green')} No problems found.")


def _check_settings(report: DoctorJson) -> None:
    config = load_config()
    report.agents = [
        profile.name for profile in list_installed_profiles(load_profiles(config.agents), os.environ)
    ]
    Keymap(config).check_review_keys()
    load_theme(config.theme)


def _check_project(report: DoctorJson) -> None:
    if source := find_enclosing_repository(get_working_directory()):
        load_project(source)


def _check_session(report: DoctorJson) -> None:
    try:
        directory = get_session_directory()
    except NotFoundError, InvalidArgumentError:  # outside a repository, or an invalid session name
        return
    report.session, report.log = directory.name, directory / LOG
    storage.load_json(directory / SESSION_FILE_NAME, Session)
    if client := connect_if_running(directory):
        with client:
            report.server_pid, report.keeper_pid = client.welcome.server_pid, client.welcome.keeper_pid
            # On macOS, a process loses the system's services when the login that started it ends.
            if not client.send_request(CheckUserLookup()) and can_look_up_user():
                problem = "The session has outlived its login, so its panes can't look up users or hosts."
                report.problems.append(ProblemJson(problem, "Run `nonet stop`, then `nonet`."))


def _check_orphaned_clones(report: DoctorJson) -> None:
    """Report the clones that remain after a session.json was lost, or a source was moved."""
    if (source := find_enclosing_repository(get_working_directory())) and (
        advice := _read_command_output(sys.executable, "-P", "-m", "nonet.clones.orphans", str(source))
    ):
        report.problems.append(
            ProblemJson("Some clones are in no pane of this repository.", advice, serious=False)
        )


def _find_system_problems(report: DoctorJson) -> Iterator[ProblemJson]:
    if tuple(map(int, re.findall(r"\d+", report.git or "")[:2])) < _MIN_GIT_VERSION:
        yield ProblemJson("git is missing, or older than 2.39.", "Install a newer git.")
    elif not _read_command_output("git", "config", "user.email"):
        yield ProblemJson(
            "git doesn't know who you are.", "git config --global user.email YOU@EXAMPLE.ORG", serious=False
        )
    if report.agents == ["shell"]:
        yield ProblemJson("No agent CLI is on your PATH.", "Install one, or try `nonet demo`.", serious=False)
    if " " in str(report.data):
        fix = "Merge your work, `nonet stop`, and set NONET_HOME to a path with none; config.toml goes there."
        yield ProblemJson(
            "The path of every clone has a space, on which some builds fail.", fix, serious=False
        )
    if report.data.exists() and shutil.disk_usage(report.data).free < _MIN_FREE_BYTES:
        yield ProblemJson(
            "The disk for clones has under 1 GB free.", "Free some space; try `nonet gc`.", serious=False
        )


def _find_terminal_problems() -> Iterator[ProblemJson]:
    if os.environ.get("TMUX"):
        for option, accepted_values, effect in (
            ("extended-keys", ("on", "always"), "Shift+Enter reaches agents as Enter"),
            ("set-clipboard", ("on",), "what you copy doesn't reach the clipboard"),
            ("focus-events", ("on",), "nonet can't tell when you are elsewhere"),
            ("escape-time", tuple(map(str, range(51))), "Esc arrives late"),
        ):
            if _read_command_output("tmux", "show-options", "-gv", option) not in ("", *accepted_values):
                fix = f"In tmux.conf: set -g {option} {'10' if option == 'escape-time' else 'on'}"
                yield ProblemJson(f"With tmux's {option} as it is, {effect}.", fix, serious=False)
    if os.environ.get("TERM_PROGRAM") in ("Apple_Terminal", "iTerm.app"):
        fix = (
            "Set that in the terminal's profile. If Option types # or brackets on your layout, use the "
            "prefix and a digit instead; `prefix` in config.toml changes that key."
        )
        yield ProblemJson("Alt+1 to Alt+9 need Option to act as Meta.", fix, serious=False)
    if os.environ.get("TERM", "dumb") == "dumb":
        yield ProblemJson(
            "TERM names no usable terminal.", "Set TERM, for instance to xterm-256color.", serious=False
        )
    elif os.environ.get("COLORTERM") not in ("truecolor", "24bit"):
        fix = "If your terminal has true colour: export COLORTERM=truecolor"
        yield ProblemJson("Colours are rounded to the nearest of 256.", fix, serious=False)


def _read_command_output(*command: str) -> str:
    if not shutil.which(command[0]):
        return ""
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.strip()
