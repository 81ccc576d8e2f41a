"""The server's current copy of the user's configuration."""

from pathlib import Path
from typing import Any

from nonet.config.profiles import load_profiles, read_session_profile_tables
from nonet.config.user import Config, load_config


class ConfigHolder:
    def __init__(self) -> None:
        self.settings = Config()
        self.profiles = load_profiles({})
        self._session_tables: dict[str, dict[str, Any]] = {}

    def add_session_profiles(self, session_directory: Path) -> None:
        self._session_tables = read_session_profile_tables(session_directory)
        self.profiles = load_profiles(self.settings.agents | self._session_tables)

    def reload(self) -> None:
        """Read `config.toml` again. If it is invalid, raise and leave the previous values in effect."""
        settings = load_config()
        if settings != self.settings:
            self.settings, self.profiles = settings, load_profiles(settings.agents | self._session_tables)
