"""Allocates a separate block of ports to each pane, so that their dev servers can run at once."""

import errno
import logging
import zlib
from contextlib import AbstractContextManager
from pathlib import Path
lazy import socket

from nonet.util import storage
from nonet.util.errors import CorruptFileError, LimitExceededError
from nonet.util.filesystem import lock_file
from nonet.util.listening_ports import PORT_BLOCK_SIZE
from nonet.util.paths import get_data_directory

_logger = logging.getLogger(__name__)

# Above the default ports of dev servers, and below the system's ephemeral range.
_FIRST_PORT, _BLOCK_COUNT = 20000, 1200


def assign_ports(pane_id: str) -> int:
    """Return the first port of the block for `pane_id`, which is stable and unique across sessions."""
    with _lock_allocations():
        allocations = _load_allocations()
        if pane_id not in allocations:
            allocations[pane_id] = _find_free_block(pane_id, set(allocations.values()))
            storage.save_json(_get_allocations_path(), allocations)
        return allocations[pane_id]


def release_ports(pane_id: str) -> None:
    """Release the block of `pane_id`. A leaked block is harmless, so a failure is only logged."""
    try:
        with _lock_allocations():
            allocations = _load_allocations()
            if allocations.pop(pane_id, None):
                storage.save_json(_get_allocations_path(), allocations)
    except (CorruptFileError, OSError) as error:
        _logger.info("Can't release the ports of pane %s: %s", pane_id, error)


def _find_free_block(pane_id: str, allocated_ports: set[int]) -> int:
    # The search starts at a hash of the id, so that a restored pane nearly always gets its old block.
    start = zlib.crc32(pane_id.encode())
    for offset in range(_BLOCK_COUNT):
        port = _FIRST_PORT + (start + offset) % _BLOCK_COUNT * PORT_BLOCK_SIZE
        if port not in allocated_ports and _is_block_unbound(port):
            return port
    raise LimitExceededError(
        f"All {_BLOCK_COUNT:,} blocks of ports are taken.", hint="Remove some panes.", code="no_free_ports"
    )


def _is_block_unbound(first_port: int) -> bool:
    for port in range(first_port, first_port + PORT_BLOCK_SIZE):
        for family in (socket.AF_INET, socket.AF_INET6):
            try:
                with socket.socket(family) as probe:
                    # A forked git may still hold the IPv4 probe, which a dual-stack socket would clash with.
                    if family == socket.AF_INET6:
                        probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
                    probe.bind(("", port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:  # any other error means that IPv6 is unavailable
                    return False
    return True


def _get_allocations_path() -> Path:
    return get_data_directory() / "ports.json"


def _lock_allocations() -> AbstractContextManager[None]:
    return lock_file(_get_allocations_path().with_suffix(".lock"))


def _load_allocations() -> dict[str, int]:
    return storage.load_json(_get_allocations_path(), dict[str, int]) or {}
