"""Assertions on error codes, which outlast a rewording of the message."""

import re

import pytest

from nonet.util.errors import NonetError


class ErrorLine(str):
    """A command's error message. `code` is what `NONET_LOG=debug` appends to it in brackets."""

    @classmethod
    def parse(cls, output):
        message, code = re.fullmatch(r"(.*?)(?: \[(\w+)\])?", output).groups()
        line = cls(message)
        line.code = code
        return line


def raises_code(code, mentioning=""):
    """Like `pytest.raises`, for a `NonetError` with `code` whose text contains the value `mentioning`."""
    return pytest.raises(NonetError, check=lambda error: error.code == code and mentioning in str(error))
