"""Directory trust: the user answers once per source, and nonet repeats the answer in each of its clones."""

import asyncio
from pathlib import Path

import msgspec

from nonet.agents.detection.monitor import StateMonitor
from nonet.agents.user_input import InputForwarder
from nonet.config.profiles import compile_screen_pattern
from nonet.model.agent import AgentState
from nonet.util import paths, storage

_KEY_DELAY_SECONDS = 0.4
_KEY_TIMEOUT_SECONDS = 5


class DirectoryTrust(msgspec.Struct):
    trusted: bool


def _get_trust_path(source: Path) -> Path:
    return paths.get_source_directory(source) / "folder-trust.json"


def load_directory_trust(source: Path) -> bool | None:
    """Return the user's answer for `source`, or None if there is none."""
    answer = storage.load_json(_get_trust_path(source), DirectoryTrust)
    return answer.trusted if answer else None


def save_directory_trust(source: Path, trusted: bool) -> None:
    storage.save_json(_get_trust_path(source), DirectoryTrust(trusted))


def is_asking_for_trust(monitor: StateMonitor) -> bool:
    """Return whether an agent that nonet started shows its trust dialog, before its first turn."""
    profile, detection = monitor.profile, monitor.detection
    if detection.state is not AgentState.BLOCKED or monitor.turn_count or monitor.foreground_agent:
        return False
    if not (profile and profile.trust_dialog):
        return False
    names = [detection.detail, *(report.id for report in monitor.observation.reports)]
    return any(compile_screen_pattern(profile.trust_dialog).search(name) for name in names)


async def press_trust_keys(monitor: StateMonitor, forwarder: InputForwarder, keys: list[str]) -> None:
    """Press `keys` while the trust dialog is open. Stop if the user types, or if a key has no effect."""
    for key in keys:
        await asyncio.sleep(_KEY_DELAY_SECONDS)
        monitor.update_state()
        if forwarder.last_key_at >= monitor.started_at or not is_asking_for_trust(monitor):
            return
        if not await _press_key(monitor, key):
            return
    # The agent redraws before it withdraws its report, which would look like a question to the user.
    await monitor.wait_until(lambda: not is_asking_for_trust(monitor), _KEY_TIMEOUT_SECONDS)


async def _press_key(monitor: StateMonitor, key: str) -> bool:
    previous_lines = monitor.observation.lines
    monitor.terminal.write(key.encode())
    return await monitor.wait_until(lambda: monitor.observation.lines != previous_lines, _KEY_TIMEOUT_SECONDS)
