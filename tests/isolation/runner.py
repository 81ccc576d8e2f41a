"""Runs a script in the environment of a check, without the cost of a merge."""

import os
import subprocess

from nonet.isolation.environment import isolate_clone
from tests.support.clone_fixture import CloneFixture


def run_isolated(source, script, files, settings=""):
    """Run `script` in a new clone of `source` with `files`. `settings` is the project file."""
    source.write_file(".nonet.toml", settings)
    return run_in_clone(CloneFixture(source, files=files), script)


def run_in_clone(pane, script):
    """Run `script` in the clone of `pane`, with standard error merged into standard output."""
    isolation = isolate_clone(
        pane.clone, os.environ, redirect_files=True, is_check_clone=True, check_script="true"
    )
    return subprocess.run(
        ["/bin/sh", "-c", script],
        cwd=pane.path,
        env=os.environ | isolation.variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
