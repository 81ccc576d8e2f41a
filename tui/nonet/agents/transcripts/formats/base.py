"""The interface of a transcript format, and the incremental reading of one that is a file of lines."""

import os
import zlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import BinaryIO
lazy from collections.abc import Mapping

from nonet.agents.conversations.store import StoredConversation
from nonet.agents.transcripts.database import ConversationState
from nonet.agents.transcripts.recorder import Recorder
from nonet.model.approval import ToolCall
from nonet.util.untrusted_files import MAX_LINE_BYTES, open_regular_file, read_complete_lines

PARSE_ERRORS = (ValueError, RecursionError, OverflowError)

_CHECKSUM_BYTES = 256


class TranscriptFormat(ABC):
    """Every method may block. `root` is the result of `get_root`."""

    @abstractmethod
    def get_root(self, env: Mapping[str, str], agent_directory: Path) -> Path:
        """Return the directory in which an agent with `env` stores its conversations."""

    @abstractmethod
    def list_conversations(self, root: Path, directory: Path, since: float) -> list[StoredConversation]:
        """Return the conversations that were started in `directory` and modified after `since`."""

    @abstractmethod
    def find_streams(self, conversation: ConversationState, directory: Path) -> dict[str, bool]:
        """Return the streams of `conversation`, and whether each is a subagent's. Known ones are optional."""

    @abstractmethod
    def read_stream(self, recorder: Recorder, tail_bytes: int | None = None) -> None:
        """Record what has been added since the cursor. With `tail_bytes`, skip all but about that much."""

    def count_bytes(self, conversation: ConversationState) -> int:
        """Return the size of the streams of `conversation`, or 0 if `tail_bytes` has no effect."""
        return 0

    def list_pending_calls(self, conversation: ConversationState, directory: Path) -> list[ToolCall]:
        """Return the calls of the last responses that have no result, if they are recorded that early."""
        return []

    def read_metadata(self, conversation: ConversationState, agent_directory: Path) -> None:
        """Update `conversation` from what the agent stores outside its streams."""
        return


class LineFormat(TranscriptFormat):
    """A format whose streams are paths of files that grow by lines."""

    @abstractmethod
    def parse_line(self, line: bytes, key: str, recorder: Recorder) -> None:
        """Record `line`, whose position `key` identifies. Raise `ValueError` if it is malformed."""

    def count_bytes(self, conversation: ConversationState) -> int:
        return sum(os.lstat(path).st_size for path in conversation.cursors)

    def read_stream(self, recorder: Recorder, tail_bytes: int | None = None) -> None:
        cursor, key_prefix = recorder.cursor, f"{zlib.crc32(os.fsencode(recorder.stream)):x}"
        with open_regular_file(Path(recorder.stream)) as file:
            if _compute_checksum(file, cursor.offset) != cursor.checksum:
                recorder.discard_entries()
                cursor.offset, cursor.context = 0, {}
            size = file.seek(0, os.SEEK_END)
            file.seek(cursor.offset)
            if tail_bytes and size > tail_bytes:
                file.seek(size - tail_bytes)
                file.readline(tail_bytes)
            for line, end_offset in read_complete_lines(file):
                key = f"{key_prefix}:{end_offset}"
                try:
                    if line is None:
                        raise ValueError(f"it is longer than {MAX_LINE_BYTES >> 20} MiB")
                    self.parse_line(line, key, recorder)
                except PARSE_ERRORS as error:
                    if line is None or line.strip():
                        recorder.add_problem(
                            key, f"the record at byte {cursor.offset:,} is unknown ({error})"
                        )
                cursor.offset = end_offset
            cursor.checksum = _compute_checksum(file, cursor.offset)


def _compute_checksum(file: BinaryIO, offset: int) -> int:
    """Return a checksum of the start of `file`, and of the bytes just before `offset`."""
    length, descriptor = min(offset, _CHECKSUM_BYTES), file.fileno()
    return zlib.crc32(os.pread(descriptor, length, 0) + os.pread(descriptor, length, offset - length))
