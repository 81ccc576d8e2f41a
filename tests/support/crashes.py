"""Kills a forked copy of the test process in the middle of an operation."""

import os
import signal

import git as gitpython

from nonet.util import storage


def run_in_child(function):
    """Fork, exit the child with the result of `function`, and return its exit status."""
    if not (pid := os.fork()):
        try:
            os._exit(function())
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def kill_after_writes(write_count, commands=None):
    """Raise SIGKILL after `write_count` saves or runs of git `commands`, by default of any that writes."""
    read_only_commands = set("rev-parse for-each-ref config merge-base diff-tree ls-files status".split())
    read_only_commands |= {"rev-list", "var", "commit-tree", "cat-file", "log"}

    def is_write_command(_, argv):
        return not set(commands).isdisjoint(argv) if commands else read_only_commands.isdisjoint(argv)

    def count_writes(function, is_write):
        def call_and_count(*args, **options):
            nonlocal write_count
            result = function(*args, **options)
            write_count -= is_write(*args)
            if write_count <= 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call_and_count

    gitpython.Git.execute = count_writes(gitpython.Git.execute, is_write_command)
    storage.write_atomically = count_writes(storage.write_atomically, lambda *_: True)
