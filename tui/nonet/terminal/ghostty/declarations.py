"""Compiles pyghostty's C declarations once, and caches the result beside this module's bytecode.

Importing pyghostty runs a C parser, in Python, which would double the server's start-up time. Its in-line FFI
also runs that parser on the first use of each type name.
"""

import contextlib
import importlib.util
import io
import os
import zlib
from pathlib import Path
from typing import Any

import _cffi_backend
lazy from pyghostty import _ffi as pyghostty_ffi

from nonet.util.storage import write_atomically

# cffi can't pass a union by value, so each is declared again as a struct of the same layout.
_SCROLL_STRUCT_DECLARATION = (
    "typedef struct { GhosttyTerminalScrollViewportTag tag; size_t row; uint64_t pad; } NonetScroll;"
)


def load_declarations() -> tuple[Any, str]:
    """Return an out-of-line cffi FFI for Ghostty's library, and that library's path."""
    cache_path = _get_cache_path()
    try:
        source = cache_path.read_text()
    except OSError:
        source = _generate_source()
        with contextlib.suppress(OSError):  # A read-only installation parses at each start.
            write_atomically(cache_path, source.encode())
    module: dict[str, Any] = {}
    exec(source, module)
    return module["ffi"], module["library_path"]


def _get_cache_path() -> Path:
    """Return a path whose name changes with each input of `_generate_source`."""
    spec = importlib.util.find_spec("pyghostty")
    assert spec and spec.origin
    inputs = (
        spec.origin,
        os.stat(spec.origin).st_mtime_ns,
        _cffi_backend.__version__,
        _SCROLL_STRUCT_DECLARATION,
    )
    checksum = zlib.crc32(repr(inputs).encode())
    return Path(importlib.util.cache_from_source(__file__)).with_name(f"declarations-{checksum:08x}.txt")


def _generate_source() -> str:
    pyghostty_ffi.ffi.cdef(_SCROLL_STRUCT_DECLARATION)
    pyghostty_ffi.ffi.set_source("ghostty", None)
    with contextlib.redirect_stdout(None):
        pyghostty_ffi.ffi.emit_python_code(source := io.StringIO())
    return f"{source.getvalue()}\nlibrary_path = {pyghostty_ffi._libpath()!r}\n"
