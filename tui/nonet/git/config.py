"""Copies the settings, hooks and remotes of a source to a clone."""

import os
import re
import shutil
from pathlib import Path
lazy from collections.abc import Collection

from nonet.git.command import TRUSTING_UPLOAD_PACK, quote_for_git, run_git
from nonet.git.repository import get_git_directories

type Setting = tuple[bytes, bytes]

# git reports this as "'...' does not appear to be a git repository", which is what the agent reads.
_DISABLED_PUSH_URL = b"/pushing is off in this clone: the user merges your work with nonet/"

# These describe the source's directory, format or branches, or were expanded when they were read.
_UNINHERITED_KEY = re.compile(
    rb"""core\.(repositoryformatversion|bare|worktree|filemode|ignorecase|precomposeunicode|symlinks)
    |(extensions|branch|include|includeif|maintenance)\..*|remote\..*\.(mirror|push)|remote\.nonet\..*
    |lfs\.storage""",
    re.VERBOSE,
)
SOURCE_REMOTE = "nonet"
"""The name of the remote that is a clone's source."""


def _read_settings(repository: Path) -> list[tuple[bytes, Setting]]:
    """Return each setting of `repository` with its scope."""
    fields = run_git(repository, "config", "-z", "--list", "--show-scope").fields
    entries = (entry.partition(b"\n") for entry in fields[1::2])
    settings = ((key, value if newline else b"true") for key, newline, value in entries)
    return list(zip(fields[::2], settings, strict=True))


def _list_missing_settings(expected: list[Setting], present: list[Setting]) -> list[Setting]:
    """Return each key's values in `expected`, from the first one that differs from those in `present`.

    A key may have many values, whose order matters: the last wins, and an empty one resets a list.
    """
    unmatched: dict[bytes, list[bytes]] = {}
    for key, value in reversed(present):
        unmatched.setdefault(key, []).append(value)
    missing = []
    for key, value in expected:
        if not (values := unmatched.get(key)) or values.pop() != value:
            unmatched.pop(key, None)
            missing.append((key, value))
    return missing


def _list_inherited_settings(source: Path, directory: Path) -> list[Setting]:
    """Return the settings that apply in `source` and would not apply in `directory`."""
    entries = _read_settings(source)
    settings = [setting for scope, setting in entries if scope in (b"local", b"worktree")]
    if any(key.startswith(b"includeif.") for _, (key, _) in entries):
        # A work identity is often selected by the repository's directory, and the clone is elsewhere.
        global_settings = [setting for scope, setting in entries if scope in (b"system", b"global")]
        settings = (
            _list_missing_settings(global_settings, [setting for _, setting in _read_settings(directory)])
            + settings
        )
    return [(key, value) for key, value in settings if not _UNINHERITED_KEY.fullmatch(key)]


def _make_url_absolute(setting: Setting, source: Path) -> Setting:
    key, value = setting
    if re.fullmatch(rb"remote\..*\.(push)?url", key) and value.startswith((b"./", b"../")):
        return key, os.path.normpath(os.path.join(bytes(source), value))
    return setting


def _build_push_settings(settings: list[Setting], source: Path, allow_push: bool) -> list[Setting]:
    remotes = [key.removesuffix(b".url") for key, _ in settings if re.fullmatch(rb"remote\..*\.url", key)]
    blocked = [f"remote.{SOURCE_REMOTE}".encode(), *([] if allow_push else dict.fromkeys(remotes))]
    push_urls = [(remote + b".pushurl", _DISABLED_PUSH_URL) for remote in blocked]
    # For a push to a URL rather than to a remote. The empty prefix matches all of them.
    prefixes = [bytes(source / ".git"), b"file://" + bytes(source)] if allow_push else [b""]
    if allow_push and not any(value.startswith(bytes(source)) for _, value in settings):
        prefixes.append(bytes(source))
    return push_urls + [(b"url." + _DISABLED_PUSH_URL + b".pushinsteadof", prefix) for prefix in prefixes]


def _quote_bytes(text: bytes) -> bytes:
    return os.fsencode(quote_for_git(os.fsdecode(text)))


def _format_setting(setting: Setting) -> bytes:
    key, value = setting
    group, _, name = key.rpartition(b".")
    section, dot, subsection = group.partition(b".")
    heading = section + b" " + _quote_bytes(subsection) if dot else section
    return b"[%b]\n\t%b = %b\n" % (heading, name, _quote_bytes(value))


def copy_git_config(source: Path, directory: Path, *, allow_push: bool) -> None:
    """Copy the identity, settings and remotes of `source`. Block pushes unless `allow_push` is set."""
    settings = [
        _make_url_absolute(setting, source) for setting in _list_inherited_settings(source, directory)
    ]
    if not allow_push:
        settings = [(key, value) for key, value in settings if not key.endswith(b".pushurl")]
    settings.append((f"remote.{SOURCE_REMOTE}.uploadpack".encode(), TRUSTING_UPLOAD_PACK.encode()))
    # One write, where `git config` would take a process for each setting.
    with (directory / ".git" / "config").open("ab") as config:
        config.writelines(map(_format_setting, settings + _build_push_settings(settings, source, allow_push)))


def copy_git_files(source: Path, directory: Path) -> None:
    """Copy the hooks, exclude rules, attributes and git-crypt keys of `source` to `directory`."""
    git_directory, common_directory = get_git_directories(source)
    destination = directory / ".git"
    shutil.rmtree(destination / "hooks", ignore_errors=True)  # those of git's template
    (destination / "hooks").mkdir()
    (destination / "info").mkdir(exist_ok=True)
    for hook in (common_directory / "hooks").glob("*"):
        if hook.is_symlink():  # often to a script in the project, which locates other files by its path
            script = hook.resolve()
            is_in_worktree = script.is_relative_to(source) and not script.is_relative_to(common_directory)
            (destination / "hooks" / hook.name).symlink_to(
                "../.." / script.relative_to(source) if is_in_worktree else script
            )
        elif hook.suffix != ".sample":
            hook.copy_into(destination / "hooks", preserve_metadata=True)
    for path in (
        common_directory / "info/exclude",
        common_directory / "info/attributes",
        git_directory / "info/sparse-checkout",
    ):
        if path.is_file():
            path.copy_into(destination / "info")
    if (keys := common_directory / "git-crypt").is_dir():
        keys.copy_into(destination, preserve_metadata=True)


def add_exclude_patterns(directory: Path, paths: Collection[bytes]) -> None:
    """Make the repository in `directory` ignore `paths`, regardless of `.gitignore`."""
    lines = (b"/" + re.sub(rb"([][*?\\ ])", rb"\\\1", path).replace(b"\n", b"?") for path in paths)
    (directory / ".git" / "info").mkdir(exist_ok=True)
    with (directory / ".git" / "info" / "exclude").open("a+b") as file:
        file.seek(0)
        existing = set(file.read().splitlines())
        if missing := [line for line in lines if line not in existing]:
            file.write(b"\n".join([b"", *missing, b""]))
