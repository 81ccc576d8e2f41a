"""Builds the part of the bubblewrap command that every sandbox has, and the whole command for git."""

import os
import sys
from functools import lru_cache
from pathlib import Path
lazy import shutil
lazy import subprocess
lazy from collections.abc import Iterable, Mapping

from nonet.sandbox.mark import SandboxedClone
from nonet.sandbox.mounts import Mounts
from nonet.util import paths
from nonet.util.errors import NotFoundError, PreconditionError

_BASE_OPTIONS = "--unshare-all --die-with-parent --cap-drop ALL --proc /proc --dev /dev --tmpfs /tmp".split()
# nonet writes to these from outside the sandbox, so none may be replaced with a symlink.
_PINNED_PATHS = (".git", ".git/objects", ".git/objects/pack", ".git/objects/info", ".git/info")
# The same holds for these, and the last two determine which programs git runs.
_READ_ONLY_PATHS = (".git/objects/info/alternates", ".git/info/exclude", ".git/config", ".git/hooks")
_GIT_PATH_KEYS = r"^(include\.path|core\.(excludes|attributes)file)$"


def find_bubblewrap(env: Mapping[str, str]) -> str:
    """Return the path of bwrap, searching only the absolute directories on the PATH of `env`."""
    if sys.platform != "linux":
        raise PreconditionError(
            "--sandbox needs bubblewrap, which runs only on Linux.",
            hint="Set `wrap` in config.toml instead.",
            code="sandbox_unsupported",
        )
    directories = filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep))
    if program := shutil.which("bwrap", path=os.pathsep.join(directories)):
        return program
    raise NotFoundError(
        "A sandbox needs bubblewrap, and bwrap is not on your PATH.",
        hint="Install it, and try again.",
        code="program_not_found",
    )


def build_git_sandbox_command(
    clone: SandboxedClone, env: Mapping[str, str], alternates: Iterable[Path]
) -> list[str]:
    """Return the prefix for git in `clone`: a repository can name programs in too many ways to disable."""
    mounts = create_mounts(clone, env, ["git-lfs"])
    for alternate in alternates:
        if not alternate.is_relative_to(clone.root):
            mounts.bind(alternate, writable=False)
    if index := env.get("GIT_INDEX_FILE"):
        mounts.bind(Path(index).parent, writable=True)
    if object_directory := env.get("GIT_OBJECT_DIRECTORY"):  # pinned like the clone's object directory
        for name, writable in (("", True), ("pack", True), ("info", False)):
            mounts.bind(Path(object_directory, name), writable=writable)
    return [*build_bubblewrap_command(env, mounts, "--new-session", "--chdir", "/"), "--"]


def _get_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def create_mounts(clone: SandboxedClone, env: Mapping[str, str], programs: Iterable[str]) -> Mounts:
    """Return the mounts that every sandbox has: the system, git with its config, `programs` and `clone`."""
    home = _get_home(env)
    nonet_directories = paths.get_data_directory(), paths.get_config_directory()
    mounts = Mounts(home, [*clone.hidden, *nonet_directories, home / ".ssh", home / ".gnupg"])
    mounts.add_programs(env, ["git", *programs])
    config_home = Path(env.get("XDG_CONFIG_HOME") or home / ".config")
    git_files = (config_home / "git" / name for name in ("config", "ignore", "attributes"))
    included_files = _list_git_config_paths(home, env.get("PATH", os.defpath), str(config_home))
    mounts.add_readable_paths(home / ".gitconfig", *git_files, *filter(Path.is_file, included_files))
    mounts.bind(clone.root, writable=True)
    for name in _PINNED_PATHS + _READ_ONLY_PATHS:
        if (path := clone.root / name).resolve() == clone.root.resolve() / name:
            if name in _READ_ONLY_PATHS and not path.exists() and path.parent.is_dir():
                path.touch()  # otherwise the agent could create it
            mounts.bind(path, writable=name in _PINNED_PATHS)
    return mounts


@lru_cache(16)
def _list_git_config_paths(home: Path, search_path: str, config_home: str) -> list[Path]:
    """Return the files that the user's git config refers to. Without them, the ignore rules would differ."""
    command = ["git", "config", "-z", "--global", "--includes", "--type=path", "--get-regexp", _GIT_PATH_KEYS]
    env = {"HOME": str(home), "PATH": search_path, "XDG_CONFIG_HOME": config_home}
    output = subprocess.run(command, cwd="/", env=env, input=b"", capture_output=True).stdout
    return [home / os.fsdecode(entry.partition(b"\n")[2]) for entry in output.split(b"\0")[:-1]]


def build_bubblewrap_command(env: Mapping[str, str], mounts: Mounts, *options: str) -> list[str]:
    mount_options = [*mounts.build_arguments(), "--dir", str(_get_home(env))]
    return [find_bubblewrap(env), *_BASE_OPTIONS, *options, *mount_options]
