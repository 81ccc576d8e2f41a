"""Errors keep their class, code and hint on the way from the worker to a client."""

import errno
import pickle

import pytest

from nonet.protocol.wire import Refused
from nonet.util.errors import (
    FileSystemError,
    InternalError,
    NonetError,
    NotFoundError,
    OperationCancelledError,
    convert_error,
    format_error,
)
from nonet.util.job_context import JobCancelledError


@pytest.mark.parametrize(
    "error", [NotFoundError("No pane.", hint="Start one.", code="pane_not_found"), JobCancelledError()]
)
def test_pickle_preserves_an_error(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_reply_preserves_the_code_and_the_hint():
    error = NotFoundError("No pane.", hint="Start one.", code="pane_not_found")
    copy = Refused.from_error(error).to_error()
    assert (type(copy), vars(copy)) == (NotFoundError, vars(error))


def test_reply_reduces_a_subclass_to_its_category():
    assert type(Refused.from_error(JobCancelledError()).to_error()) is OperationCancelledError


def test_programming_error_is_no_user_error():
    error = Refused.from_error(KeyError("pane")).to_error()
    assert isinstance(error, InternalError) and not isinstance(error, NonetError)


def test_full_disk_has_its_own_code():
    error = convert_error(OSError(errno.ENOSPC, "No space left on device", "session.json"))
    assert (type(error), error.code) == (FileSystemError, "disk_full")


def test_very_long_word_is_shortened():
    line = format_error(NotFoundError(f"No branch is called {'x' * 100_000}.", hint="Create it."))
    assert len(line) < 400
    assert line.endswith("x. Create it.")
