"""`nonet demo`."""

import contextlib
import os

import click

from nonet.cli.commands.attach import check_terminal, exec_command
from nonet.client.connection import connect_if_running, connect_or_start, stop_session
from nonet.config.user import load_config
from nonet.util import paths
lazy from nonet.app.main import open_app
lazy from nonet.demo.project import DEMO_LAYOUT_NAME, create_demo, get_demo_source


@click.command("demo")
@click.option("--back-to", "previous_session", hidden=True)
def run_demo(previous_session: str | None) -> None:
    """Take a tour that needs no agent and no account.

    Scripted agents work on a small sample project; everything else is real. It has a separate
    session, which stops when you leave. Each demo starts from the beginning.
    """
    check_terminal()
    config, source = load_config(), get_demo_source()
    session = paths.get_sessions_directory() / paths.get_source_label(source)
    if not (client := connect_if_running(session)):
        create_demo(session)
    os.chdir(source)
    try:
        result = open_app(
            session, (client or connect_or_start(session)).stream, config, layout=DEMO_LAYOUT_NAME
        )
    finally:
        stop_session(session)
    if command := result.next_command or (("--session", previous_session) if previous_session else ()):
        exec_command(*command)
    with contextlib.suppress(OSError):
        click.echo("That was the demo. To work with real agents, run `nonet` in one of your repositories.")
