"""Opens and closes the terminals of panes."""

from pathlib import Path

from nonet.server.core.config import ConfigHolder
from nonet.server.terminals.broadcaster import FrameBroadcaster
from nonet.server.terminals.display import Display
from nonet.server.terminals.keeper_client import KeeperClient
from nonet.server.terminals.terminal import Terminal


class TerminalFactory:
    def __init__(self, config: ConfigHolder, keeper: KeeperClient, broadcaster: FrameBroadcaster) -> None:
        self._config, self._keeper, self._broadcaster = config, keeper, broadcaster

    def open_terminal(self, terminal_id: str, path_stem: Path) -> Display:
        """Open a terminal with the screen saved at `path_stem` and the keeper's program, if they exist."""
        terminal = Terminal(terminal_id, path_stem, self._keeper, self._config.settings.history)
        return self._broadcaster.add_terminal(terminal)

    def close_terminal(self, terminal: Terminal) -> None:
        self._broadcaster.remove_terminal(terminal.id)
        terminal.close()
