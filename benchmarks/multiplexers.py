"""Starts nonet, tmux and zellij with the same nine programs, each with its default settings."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.nonet import COMMAND, NonetDriver
from tests.support.repository import Repository

PEERS = Path(__file__).parents[1] / ".venv/peers"
LOAD = str(Path(__file__).with_name("load.py"))


@dataclass
class MultiplexerSession:
    attach: list[str]
    stop: list[str]
    first_attach: list[str] | None = None


def install_peers() -> None:
    if not (PEERS / "bin/zellij").exists():
        if not shutil.which("micromamba"):
            sys.exit(f"Install micromamba, or put tmux and zellij in {PEERS / 'bin'}.")
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", PEERS, "-c", "conda-forge", "tmux", "zellij"], check=True
        )


def _build_load_command(home: Path, number: int) -> list[str]:
    return [sys.executable, "-IS", LOAD, str(home), str(number)]


def start_nonet(home: Path, panes: int = 9) -> MultiplexerSession:
    command_line = NonetDriver(Repository.create(home / "project", {"README.md": "# project\n"}).path)
    for number in range(1, panes + 1):
        command_line.run_command("new", f"p{number}", "--", *_build_load_command(home, number))
    session = ["--session", command_line.session.name]
    return MultiplexerSession([COMMAND, "attach", "p1", *session], [COMMAND, "stop", *session])


def start_tmux(home: Path) -> MultiplexerSession:
    program = [str(PEERS / "bin/tmux"), "-S", str(home / "tmux"), "-f", "/dev/null"]
    subprocess.run(
        [*program, "new-session", "-d", "-x200", "-y50", *_build_load_command(home, 1)], check=True
    )
    for number in range(2, 10):
        subprocess.run(
            [
                *program,
                "split-window",
                "-d",
                *_build_load_command(home, number),
                ";",
                "select-layout",
                "tiled",
            ],
            check=True,
        )
    return MultiplexerSession([*program, "attach"], [*program, "kill-server"])


def start_zellij(home: Path) -> MultiplexerSession:
    def format_pane(number: int) -> str:
        command, *arguments = map(json.dumps, _build_load_command(home, number))
        return f"pane command={command} focus={json.dumps(number == 1)} {{\nargs {' '.join(arguments)}\n}}\n"

    rows = "".join(
        f'pane split_direction="vertical" {{\n{"".join(map(format_pane, (n, n + 1, n + 2)))}}}\n'
        for n in (1, 4, 7)
    )
    bar = 'pane size=1 borderless=true {{\nplugin location="{}"\n}}\n'.format
    (home / "nine.kdl").write_text(f"layout {{\n{bar('tab-bar')}{rows}{bar('status-bar')}}}\n")
    (home / "zellij.kdl").write_text("show_startup_tips false\nshow_release_notes false\n")
    program = [
        "env",
        f"ZELLIJ_SOCKET_DIR={home}/z",
        f"TMPDIR={home}",
        str(PEERS / "bin/zellij"),
        "--config",
        str(home / "zellij.kdl"),
    ]
    first = [*program, "--session", "bench", "--new-session-with-layout", str(home / "nine.kdl")]
    return MultiplexerSession([*program, "attach", "bench"], [*program, "kill-session", "bench"], first)


MULTIPLEXERS: dict[str, Callable[[Path], MultiplexerSession]] = {
    "nonet": start_nonet,
    "tmux": start_tmux,
    "zellij": start_zellij,
}
