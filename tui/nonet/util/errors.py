"""Exception classes for the failures that users see, and their one-line form."""

import errno
import re
from typing import ClassVar
lazy from collections.abc import Iterable
lazy from difflib import get_close_matches

from nonet.util.text import escape_control_characters


class NonetError(Exception):
    """An expected failure. `message` names the cause and its values, and `hint` the next step.

    The class is the category that callers catch. `code` identifies the cause, and outlasts a rewording.
    """

    default_code: ClassVar[str] = "failed"

    def __init__(self, message: str, *, hint: str = "", code: str = "") -> None:
        super().__init__(message)
        self.message, self.hint, self.code = message, hint.strip(), code or self.default_code

    def __str__(self) -> str:
        return f"{self.message} {self.hint}" if self.hint else self.message

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without calling `__init__`, whose parameters differ between subclasses."""
        return Exception.__new__, (type(self), self.message), self.__dict__


class InvalidArgumentError(NonetError):
    """An argument or a request is malformed or contradictory."""

    default_code = "invalid_argument"


class NotFoundError(NonetError):
    """A pane, branch, file or program that was named doesn't exist."""

    default_code = "not_found"


class PreconditionError(NonetError):
    """The request is valid, but the current state doesn't allow it."""

    default_code = "precondition_failed"


class NotAllowedError(NonetError):
    """The caller lacks the user's permission or approval."""

    default_code = "not_allowed"


class LimitExceededError(NonetError):
    """A documented limit of size or number is exceeded."""

    default_code = "limit_exceeded"


class ConfigError(NonetError):
    """A file that the user writes, such as `config.toml`, is invalid."""

    default_code = "invalid_config"


class CorruptFileError(NonetError):
    """A file that nonet saved can't be decoded."""

    default_code = "corrupt_file"


class FileSystemError(NonetError):
    """A system call failed, for example on a full disk."""

    default_code = "file_system"


class ExternalCommandError(NonetError):
    """Another program, such as git, gh or a check, failed."""

    default_code = "command_failed"


class OperationTimeoutError(NonetError):
    default_code = "timeout"


class OperationCancelledError(NonetError):
    default_code = "cancelled"


class ServerUnavailableError(NonetError):
    """The server or its worker can't be reached, or has another version."""

    default_code = "server_unavailable"


class InternalError(Exception):
    """A programming error in another process. It is no `NonetError`, so that no fallback catches it."""

    code = "internal"


def convert_error(error: BaseException) -> NonetError | InternalError:
    """Return `error` as an exception that can be shown to the user and sent to another process."""
    if isinstance(error, NonetError | InternalError):
        return error
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return FileSystemError(message, hint="Free some space, and try again.", code="disk_full")
        return FileSystemError(message)
    if isinstance(error, UnicodeEncodeError):
        return InvalidArgumentError(
            "A name or a path is not UTF-8.", hint="Rename it, and try again.", code="not_utf8"
        )
    return InternalError(
        f"Internal error in nonet: {error!r:.300}. `nonet doctor` names the log that has the traceback."
    )


def format_error(error: BaseException) -> str:
    """Return the one line that the user reads for `error`."""
    # Many messages quote user input, which can be of any length.
    line = re.sub(r"(?<!\S)(\S{300})\S{100,}(\S{40})", r"\1…\2", str(convert_error(error)))
    return escape_control_characters(line)


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a hint that offers the one of `choices` closest to a misspelt `word`, or an empty string."""
    matches = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""
