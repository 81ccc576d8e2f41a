"""Runs tests/forge with the real `gh`, against the mock API, in a network namespace that has only loopback.

    python -m tests.real_forge [--directory DIRECTORY] [PYTEST ARGUMENTS]

It then checks each request and reply against GitHub's published GraphQL schema.
Needs Linux, openssl, npm and, unless DIRECTORY/gh/bin/gh exists, micromamba.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.forge import HOST


def install_tools(directory):
    if not (directory / "gh/bin/gh").exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", directory / "gh", "-c", "conda-forge", "gh"], check=True
        )
    if not (directory / "node_modules").exists():
        packages = ["@octokit/graphql-schema", "graphql"]
        subprocess.run(
            ["npm", "install", "--no-fund", "--no-audit", "--prefix", directory, *packages], check=True
        )


def create_certificate(path):
    subject = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        *subject,
        "-keyout",
        path,
        "-out",
        path,
    ]
    subprocess.run(command, check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--directory", type=Path, default=Path(sys.prefix, "real-forge"), help="where to install"
    )
    options, pytest_arguments = parser.parse_known_args()
    directory = options.directory.resolve()
    install_tools(directory)
    with tempfile.TemporaryDirectory() as run_directory:
        create_certificate(Path(run_directory, "certificate.pem"))
        Path(run_directory, "gh").symlink_to(directory / "gh/bin/gh")
        namespace = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        namespace += [
            *["--map-root-user"] * (os.getuid() != 0),
            "sh",
            "-c",
            'ip link set lo up && exec "$@"',
            "sh",
        ]
        pytest_argv = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--override-ini=addopts=--import-mode=importlib",
            Path(__file__).parents[1] / "forge",
            *pytest_arguments,
        ]
        env = {"PATH": os.environ["PATH"], "REAL_FORGE_DIRECTORY": run_directory}
        test_status = subprocess.run([*namespace, *pytest_argv], env=env).returncode
        schema_argv = [
            "node",
            Path(__file__).with_name("check_schema.mjs"),
            directory,
            f"{run_directory}/exchanges.jsonl",
        ]
        sys.exit(subprocess.run(schema_argv).returncode or test_status)


main()
