"""Tests nonet with the real agent CLIs and a mock model, in an isolated network namespace.

    python -m tests.real_agents [--directory DIRECTORY] [--record] [PYTEST ARGUMENTS]

Needs Linux, npm, Python 3.12 for aider and micromamba for Crush.
`--record` updates the screens in tests/agents/screens.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGES = [
    "@anthropic-ai/claude-code",
    "@openai/codex",
    "@google/gemini-cli",
    "opencode-ai",
    "@github/copilot",
    "@earendil-works/pi-coding-agent",
]
PACKAGES.append("ccusage@20.0.24")  # an independent reader of their usage
PACKAGES_WITH_INSTALL_SCRIPTS = ["@anthropic-ai/claude-code", "opencode-ai"]

# The trials run in a private tmpfs, so that no recorded screen shows a path of the host.
NAMESPACE_SCRIPT = 'ip link set lo up && mount -t tmpfs trials /srv && exec "$@" --basetemp=/srv/trial'


def install_agents(directory):
    """Install the agents in `directory`, unless they are there. Return a directory of links to them."""
    npm, aider, crush, programs = (directory / name for name in ("npm", "aider", "crush", "programs"))
    programs.mkdir(parents=True, exist_ok=True)
    if not (npm / "node_modules").exists():
        npm.mkdir(exist_ok=True)
        (npm / "package.json").write_text(
            json.dumps({"allowScripts": dict.fromkeys(PACKAGES_WITH_INSTALL_SCRIPTS, True)})
        )
        subprocess.run(["npm", "install", "--no-fund", "--no-audit", *PACKAGES], cwd=npm, check=True)
    if not (aider / "bin/aider").exists() and shutil.which("python3.12"):
        subprocess.run(["python3.12", "-m", "venv", aider], check=True)
        subprocess.run([aider / "bin/pip", "install", "--quiet", "aider-chat"], check=True)
    # Crush's npm package downloads its program from GitHub.
    if not (crush / "bin/crush").exists() and shutil.which("micromamba"):
        subprocess.run(["micromamba", "create", "-qy", "-p", crush, "-c", "conda-forge", "crush"], check=True)
    other_programs = [aider / "bin/aider", crush / "bin/crush", Path(shutil.which("node"))]
    for program in [*(npm / "node_modules/.bin").iterdir(), *other_programs]:
        if program.exists() and not (programs / program.name).is_symlink():
            (programs / program.name).symlink_to(program)
    return programs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--directory", type=Path, default=Path(sys.prefix, "real-agents"), help="where to install the agents"
    )
    parser.add_argument("--record", action="store_true")
    options, pytest_arguments = parser.parse_known_args()
    if missing := [name for name in ("unshare", "ip", "npm", "node") if not shutil.which(name)]:
        sys.exit(f"The trials need {', '.join(missing)}, on Linux.")
    env = {
        "PATH": os.environ["PATH"],
        "AGENT_PROGRAMS": str(install_agents(options.directory.resolve())),
        "RECORD_SCREENS": "yes" if options.record else "",
    }
    namespace_options = [
        "--net",
        "--pid",
        "--fork",
        "--mount-proc",
        "--kill-child",
        *["--map-root-user"] * (os.getuid() != 0),
    ]
    pytest_argv = [sys.executable, "-m", "pytest", "-v", "-rP", "--tb=short"]
    pytest_argv += ["-o", "python_files=trials*.py", "-o", "testpaths=tests/real_agents"]
    os.execvpe(
        "unshare",
        ["unshare", *namespace_options, "sh", "-c", NAMESPACE_SCRIPT, "sh", *pytest_argv, *pytest_arguments],
        env,
    )


main()
