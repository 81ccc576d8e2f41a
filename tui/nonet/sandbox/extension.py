"""The mounts and variables that one program needs in its sandbox in addition to the clone."""

from pathlib import Path

from msgspec import Struct


class SandboxExtension(Struct, frozen=True):
    variables: dict[str, str] = {}
    """Set only in the sandbox: they point into the clone, so they must not affect bwrap or its libraries."""
    readable_paths: list[Path] = []
    writable_paths: list[Path] = []
    empty_directories: list[Path] = []
    symlinks: dict[Path, Path] = {}
    """Each link's target, by the link's path."""

    def list_arguments(self) -> list[str]:
        """Return the options for bwrap that follow the mounts."""
        arguments = [word for item in self.variables.items() for word in ("--setenv", *item)]
        for directory in self.empty_directories:
            arguments += ("--dir", str(directory))
        for link, target in self.symlinks.items():
            arguments += ("--symlink", str(target), str(link))
        return arguments
