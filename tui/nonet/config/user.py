"""The user's settings, from `config.toml`."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from nonet.util import paths, storage

MAX_HISTORY_ROWS = 200_000


class SandboxSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The resources that a sandbox may access besides its clone."""

    read: list[str] = []
    write: list[str] = []
    env: list[str] = []
    allow_hosts: list[str] = []
    network: bool | None = None
    """True opens all of it, and False none. By default, only the allowed names."""


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """docs/configuration.md describes each setting."""

    theme: str = "auto"
    agent: str = ""
    prefix: str = "ctrl+\\"
    keys: dict[str, str | list[str]] = {}
    history: Annotated[int, Meta(ge=0, le=MAX_HISTORY_ROWS)] = 10_000
    max_panes: Annotated[int, Meta(ge=1, le=200)] = 99
    max_working: Annotated[int, Meta(ge=0)] = 0
    max_depth: Annotated[int, Meta(ge=0, le=10)] = 2
    agents: dict[str, dict[str, Any]] = {}
    prompts: dict[str, str] = {}
    on_attention: str = ""
    bell: bool = True
    notify: bool = True
    allow_push: bool = False
    allow_agent_merge: bool = False
    wrap: str | list[str] = ""
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)


def load_config() -> Config:
    return storage.read_toml(paths.get_config_path(), Config) or Config()
