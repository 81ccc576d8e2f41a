"""A source's `.nonet.toml`, and which of its commands the user has approved."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from nonet.util import storage
from nonet.util.errors import NotAllowedError
from nonet.util.filesystem import lock_file
from nonet.util.paths import get_source_directory

PROJECT_FILE_NAME = ".nonet.toml"
AUTO_CHECK_APPROVAL = "run the check on each pane's work when its turn ends, before you have reviewed it"
"""What the user approves for `auto_check`, in place of a command."""


class Project(Struct, frozen=True, forbid_unknown_fields=True):
    setup: str | list[str] = ""
    check: str | list[str] = ""
    check_timeout: Annotated[float, Meta(gt=0)] = 1800
    """In seconds."""
    auto_check: bool = False
    dev: str | list[str] = ""
    teardown: str | list[str] = ""
    copy: str | list[str] = []
    land: Literal["merge", "branch", "pr"] = "merge"
    prompts: dict[str, str] = {}

    @property
    def setup_script(self) -> str:
        """The script for `sh -c`. It is empty if there is nothing to run."""
        return _build_script(self.setup)

    @property
    def check_script(self) -> str:
        return _build_script(self.check)

    @property
    def dev_script(self) -> str:
        return _build_script(self.dev)

    @property
    def teardown_script(self) -> str:
        return _build_script(self.teardown)

    @property
    def copy_patterns(self) -> list[str]:
        return [self.copy] if isinstance(self.copy, str) else self.copy

    @property
    def commands(self) -> dict[str, str]:
        """The non-empty scripts that a check runs, by setting name. A result is valid only for these."""
        scripts = {"setup": self.setup_script, "check": self.check_script}
        return {name: script for name, script in scripts.items() if script}

    @property
    def approvable_commands(self) -> dict[str, str]:
        """Everything that `nonet trust` approves, by setting name."""
        scripts = self.commands | {
            "auto_check": AUTO_CHECK_APPROVAL if self.auto_check else "",
            "dev": self.dev_script,
            "teardown": self.teardown_script,
        }
        return {name: script for name, script in scripts.items() if script}


def _build_script(commands: str | list[str]) -> str:
    """Join `commands`, a list or lines, into a script that stops at the first failure."""
    if isinstance(commands, list):
        # `set -e` ignores a failure on the left of `&&`, so the status of such an entry is checked.
        entries = [entry.strip() for entry in commands if entry.strip()]
        commands = "\n".join(f"{{ {entry}\n}} || exit" if "&&" in entry else entry for entry in entries)
    commands = commands.strip()
    return f"set -e\n{commands}" if "\n" in commands else commands


def load_project(source: Path) -> Project:
    """Load the settings of `source`. Never pass a clone: its agent can edit the file."""
    return storage.read_toml(source / PROJECT_FILE_NAME, Project) or Project()


def _load_trusted_commands(source: Path) -> list[str]:
    return storage.load_json(get_source_directory(source) / "trusted.json", list[str]) or []


def is_trusted(source: Path, *commands: str) -> bool:
    """Return whether the user has approved the exact text of all `commands` for `source`."""
    return set(filter(None, commands)) <= set(_load_trusted_commands(source))


def trust_commands(source: Path, *commands: str) -> None:
    with lock_file(get_source_directory(source) / "trusted.lock"):
        storage.save_json(
            get_source_directory(source) / "trusted.json",
            sorted({*_load_trusted_commands(source), *commands}),
        )


def check_trusted(source: Path, *commands: str) -> None:
    if not is_trusted(source, *commands):
        raise NotAllowedError(
            f"The commands in {PROJECT_FILE_NAME} are not approved yet.",
            hint="Run `nonet trust` to read and approve them.",
            code="not_trusted",
        )
