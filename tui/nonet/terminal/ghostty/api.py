"""Loads the C library, and wraps its conventions for handles, sized structs and buffers."""

from typing import Any
lazy from collections.abc import Callable

from nonet.terminal.ghostty.declarations import load_declarations

type Handle = Any

ffi, _library_path = load_declarations()
lib = ffi.dlopen(_library_path)
scroll_viewport = ffi.cast("void(*)(GhosttyTerminal, NonetScroll)", lib.ghostty_terminal_scroll_viewport)
_grid_ref = ffi.cast(
    "GhosttyResult(*)(GhosttyTerminal, GhosttyPointS, GhosttyGridRef*)", lib.ghostty_terminal_grid_ref
)


def check_result(result: int, operation: str) -> None:
    """Raise an error unless `result`, which the library returned for `operation`, means success."""
    if result:
        raise RuntimeError(f"Ghostty's {operation} returned {result}")


def init_sized(type_name: str) -> Handle:
    """Return a pointer to a new `type_name` struct, with `size` set in it and in its nested structs."""

    def set_sizes(struct: Handle) -> None:
        for name, field in ffi.typeof(struct).fields:
            if name == "size":
                struct.size = ffi.sizeof(struct)
            elif field.type.kind == "struct":
                set_sizes(getattr(struct, name))

    pointer = ffi.new(f"{type_name}*")
    set_sizes(pointer[0])
    return pointer


def create_handle(type_name: str, function_prefix: str, *args: object) -> Handle:
    """Return a handle from `ghostty_{function_prefix}_new`, which is freed with the Python object."""
    out = ffi.new(f"{type_name}*")
    check_result(getattr(lib, f"ghostty_{function_prefix}_new")(ffi.NULL, out, *args), function_prefix)
    return ffi.gc(out[0], getattr(lib, f"ghostty_{function_prefix}_free"))


def get_grid_reference(terminal: Handle, tag: int, x: int, y: int) -> Handle:
    """Return a reference to a cell, which is valid until `terminal` next changes."""
    point = ffi.new("GhosttyPointS*", {"tag": tag, "value": {"x": x, "y": y}})
    ref = ffi.new("GhosttyGridRef*", {"size": ffi.sizeof("GhosttyGridRef")})
    check_result(_grid_ref(terminal, point[0], ref), "grid_ref")
    return ref


def to_bytes(pointer: Handle, length: int) -> bytes:
    return bytes(ffi.buffer(pointer, length)) if length else b""


def to_text(string: Handle) -> str:
    return to_bytes(string.ptr, string.len).decode(errors="replace")


def read_allocated_bytes(allocating_function: Callable[[Handle, Handle], int]) -> bytes | None:
    """Call `allocating_function` and return the bytes that it allocated, or None if it fails."""
    pointer, length = ffi.new("uint8_t**"), ffi.new("size_t*")
    if allocating_function(pointer, length):
        return None
    try:
        return to_bytes(pointer[0], length[0])
    finally:
        lib.ghostty_free(ffi.NULL, pointer[0], length[0])
