"""Runs git with a controlled environment, and logs each command."""

import logging
import os
import re
import sys
import time
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple
lazy import shutil
lazy import subprocess
lazy import tempfile
lazy from collections.abc import Container, Mapping, Sequence

lazy import git as gitpython

from nonet.util.environment import remove_git_variables
from nonet.util.errors import ExternalCommandError
from nonet.util.paths import get_data_directory
from nonet.util.text import escape_control_characters
lazy from nonet.sandbox.bubblewrap import build_git_sandbox_command
lazy from nonet.sandbox.mark import find_sandboxed_clone
lazy from nonet.sandbox.variables import BASIC_VARIABLES, filter_variables

_logger = logging.getLogger(__name__)

# The events that git raises in the repository in which it runs. `core.hooksPath` disables only hook files.
_HOOK_EVENTS = """post-index-change reference-transaction post-checkout pre-auto-gc pre-commit
pre-merge-commit prepare-commit-msg commit-msg post-commit post-merge pre-rebase post-rewrite pre-push
applypatch-msg pre-applypatch post-applypatch""".split()
_NO_SIDE_EFFECT_OPTIONS = (
    *(word for event in _HOOK_EVENTS for word in ("-c", f"hook.{event}.enabled=false")),
    *("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0"),
    *("-c", "safe.bareRepository=all"),  # nonet's scratch repositories and checkpoint stores are bare
)
_MACOS_GIT_STUB = "/usr/bin/git"
# Option names, object ids and refs. Any other argument could be a message, a setting or a URL with a token.
_LOGGABLE_ARGUMENT = re.compile(r"-\w|--[a-z-]*|(\^?[0-9a-f]{40,64}|HEAD|refs/\S+?)(\^\{\w+\})?")
TRUSTING_UPLOAD_PACK = "git -c 'safe.directory=*' upload-pack"
"""For a source that git has opened. `safe.directory` names its root, but a fetch checks its git directory."""
_DISK_FULL_ERRORS = ("No space left on device", "Out of diskspace", "quota exceeded")
ANY_STATUS = range(-64, 256)
QUIET_FETCH = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")


class GitResult(NamedTuple):
    directory: Path
    argv: tuple[str, ...]
    """The arguments that the caller of `run_git` passed."""
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return os.fsdecode(self.stdout).removesuffix("\n")

    @property
    def fields(self) -> list[bytes]:
        """The output of a command run with `-z`."""
        return self.stdout.split(b"\0")[:-1]

    @property
    def error_line(self) -> str:
        """`stderr` as one printable line."""
        return escape_control_characters(" ".join(self.stderr.split()))

    @property
    def is_disk_full(self) -> bool:
        return any(text in self.stderr for text in _DISK_FULL_ERRORS)


class GitCommandError(ExternalCommandError):
    """git failed. `code` is `disk_full` if that was the cause."""

    default_code = "git_failed"

    def __init__(self, result: GitResult) -> None:
        self.argv, self.status, self.stderr = result.argv, result.status, result.stderr
        command = f"git {_get_subcommand(result.argv)}"
        if result.directory.is_relative_to(get_data_directory()):
            command += f" in {result.directory}"
        if result.is_disk_full:
            hint = "Free some space, and try again."
            super().__init__(f"{command} failed: the disk is full.", hint=hint, code="disk_full")
        else:
            reason = result.error_line[:400] or f"exit status {result.status}."
            super().__init__(f"{command} failed: {reason}")


def run_git(
    directory: Path,
    *args: str | bytes | Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    user_environment: Mapping[str, str] | None = None,
    allowed_statuses: Container[int] = (0,),
    stdout_file: BinaryIO | None = None,
) -> GitResult:
    """Run git in `directory` with `env` added. Raise `GitCommandError` unless `allowed_statuses` match.

    Hooks are disabled unless `user_environment` is given: then git runs in that environment, with the user's
    hooks and signing. In a sandboxed clone, git runs in a sandbox. Large output can go to `stdout_file`.
    """
    argv = tuple(map(os.fsdecode, args))
    inherited = remove_git_variables(os.environ if user_environment is None else user_environment)
    overrides = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    options = []
    if user_environment is None:
        options = list(_NO_SIDE_EFFECT_OPTIONS)
        if argv[0] not in ("config", "rev-parse") and _needs_hook_names():
            options += _list_hook_disabling_options(directory)
            overrides["NONET_FALSE"] = "false"
        overrides |= {"GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C", "LANGUAGE": "C"}
        # From a damaged checkpoint store, git would search upwards and find the user's dotfiles repository.
        if directory.is_relative_to(data_directory := get_data_directory()):
            overrides["GIT_CEILING_DIRECTORIES"] = str(data_directory)
    # GitPython adds the given variables to those of this process, and `None` removes one.
    # It also sets the C locale, which suits output that nonet parses but not the user's hooks.
    unset = dict.fromkeys([*os.environ, "LC_ALL", "LANGUAGE"])
    variables: dict[str, str | None] = {**unset, **inherited, **overrides, **(env or {})}
    command = [_find_git(), "-C", str(directory), *options, *argv]
    if (sandboxed_clone := find_sandboxed_clone(directory)) and not sandboxed_clone.is_being_created:
        environment = {**inherited, **(env or {})}
        alternates = _parse_quoted_paths(environment.get("GIT_ALTERNATE_OBJECT_DIRECTORIES", ""))
        allowed = filter_variables(inherited, BASIC_VARIABLES)
        variables = {**unset, **allowed, **overrides, **(env or {})}
        command = [*build_git_sandbox_command(sandboxed_clone, environment, alternates), *command]
    start_time = time.monotonic()
    with tempfile.TemporaryFile() as stdin_file:
        stdin_file.write(stdin)
        stdin_file.seek(0)
        status, stdout, stderr = gitpython.Git("/").execute(
            command,
            istream=stdin_file,
            output_stream=stdout_file,
            allow_unsafe_options=True,  # nonet writes every option; external text is never passed as one
            env=variables,
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
            # A signal that terminates nonet must not interrupt a change to the user's repository.
            start_new_session=user_environment is not None,
        )
    if _logger.isEnabledFor(logging.DEBUG):
        milliseconds = (time.monotonic() - start_time) * 1000
        _logger.debug(
            "git %s in %s: status %d, %.1f ms", _format_for_log(argv), directory, status, milliseconds
        )
    result = GitResult(directory, argv, status, stdout, stderr)
    if status not in allowed_statuses:
        raise GitCommandError(result)
    return result


def quote_for_git(text: str) -> str:
    """Quote `text` for a config file or a list of alternate object directories."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def get_alternates_environment(*object_directories: Path) -> dict[str, str]:
    """Return the variables with which git also reads those of `object_directories` that exist."""
    paths = (quote_for_git(str(directory)) for directory in object_directories if directory.is_dir())
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(paths)}


def get_config_environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that override git's config with `settings`."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


def disable_hooks(user_environment: Mapping[str, str]) -> dict[str, str]:
    """Return `user_environment` with settings that make git run no hook."""
    settings = [*(f"'hook.{event}.enabled=false'" for event in _HOOK_EVENTS), "'core.hooksPath=/dev/null'"]
    parameters = " ".join([user_environment.get("GIT_CONFIG_PARAMETERS", ""), *settings]).lstrip()
    return {**user_environment, "GIT_CONFIG_PARAMETERS": parameters}


def _parse_quoted_paths(text: str) -> list[Path]:
    """Return the paths in `text`, each of which `quote_for_git` has quoted."""
    paths = re.findall(r'"((?:[^"\\]|\\.)*)"', text)
    return [Path(re.sub(r"\\(.)", lambda escape: escape[1].replace("n", "\n"), path)) for path in paths]


def _get_subcommand(argv: Sequence[str]) -> str:
    return next((word for word in argv if not word.startswith("-") and "=" not in word), "")


def _format_for_log(argv: Sequence[str]) -> str:
    """Format `argv` for the log, with `…` for each run of arguments that could be private."""
    subcommand = _get_subcommand(argv)
    words = (word.partition("=")[0] if word.startswith("--") else word for word in argv)
    line = " ".join(w if w == subcommand or _LOGGABLE_ARGUMENT.fullmatch(w) else "…" for w in words)
    return re.sub(r"…( …)+", "…", line)


@cache
def _find_git() -> str:
    """Bypass macOS's /usr/bin/git, a stub that searches for the real program at every start."""
    if sys.platform != "darwin" or shutil.which("git") != _MACOS_GIT_STUB:
        return "git"
    result = subprocess.run(["xcrun", "--find", "git"], capture_output=True)
    return "git" if result.returncode else os.fsdecode(result.stdout.strip())


@cache
def _needs_hook_names() -> bool:
    """Return whether git is 2.54, which has hooks in config but can disable them only by name."""
    return gitpython.Git("/").version_info[:2] == (2, 54)


def _list_hook_disabling_options(directory: Path) -> list[str]:
    command = ("config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$")
    keys = run_git(directory, *command, allowed_statuses=(0, 1, 128)).fields
    names = (os.fsdecode(key).removesuffix(".event") for key in keys)
    return [f"--config-env={name}.enabled=NONET_FALSE" for name in names]
