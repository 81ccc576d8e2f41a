"""Requests that list checkpoints, and that rewind, fork or reuse a pane."""

from msgspec import Struct

from nonet.model.clone import Checkpoint
from nonet.model.names import MAX_NAME_LENGTH
from nonet.protocol.wire import Request


class ListCheckpoints(Request[list[Checkpoint]]):
    """Return the checkpoints, oldest first. `pane` may be in the trash."""

    pane: str
    for_diff: bool = False
    """Also make their trees readable to the requests of `protocol.diff`."""


class CheckpointPatch(Struct):
    patch: bytes
    is_truncated: bool
    """`patch` was cut at `max_bytes`."""


class ReadCheckpointPatch(Request[CheckpointPatch]):
    """Return the changes between checkpoint `id` and the previous one."""

    pane: str
    id: str
    max_bytes: int


class RewindPane(Request[Checkpoint]):
    """Return the checkpoint that undoes the rewind."""

    pane: str
    id: str


class ForkPane(Request[str]):
    pane: str
    name: str = ""
    id: str = ""
    agent: str = ""
    prompt: str = ""
    model: str = ""
    conversation: bool = False
    """Continue the pane's conversation. An agent that can't load it receives its recent messages."""
    mode: str = ""


class ListSuccessors(Request[dict[str, str]]):
    """Return the name and the label of each agent that could take over the task of `pane`."""

    pane: str


class ReusePane(Request[Checkpoint]):
    """Return the checkpoint that holds the previous work."""

    pane: str
    name: str = ""
    prompt: str = ""


def get_fork_name(name: str) -> str:
    """Return the default name for a fork of the pane `name`."""
    return f"{name[: MAX_NAME_LENGTH - 8]}-fork"
