"""Encodes keys and mouse events in the protocol that an emulator's program has requested."""

import re
lazy from collections.abc import Callable

from nonet.model.terminal import Mouse
from nonet.terminal.ghostty.api import Handle, create_handle, ffi, init_sized, lib, to_bytes
from nonet.terminal.ghostty.emulator import CELL_PIXELS, Emulator
from nonet.terminal.keys import ALT, CTRL, SHIFT, SUPER, Key, is_text, parse_key

_KITTY_REPORT_ALL_KEYS = 8
_GHOSTTY_MODIFIERS = {SHIFT: 1, CTRL: 2, ALT: 4, SUPER: 8}
_GHOSTTY_KEY_NAMES = {
    **{name: f"ARROW_{name}" for name in ("up", "down", "left", "right")},
    **{digit: f"DIGIT_{digit}" for digit in "0123456789"},
    "pageup": "PAGE_UP",
    "pagedown": "PAGE_DOWN",
    "begin": "NUMPAD_BEGIN",
    " ": "SPACE",
}
_GHOSTTY_BUTTONS = [0, 1, 3, 2, *range(4, 12)]
_EXTENDED_KEY_PATTERN = re.compile(rb"\x1b\[(27;\d+;\d+~|[\d:;]+u)")
_CONTROL_BYTES = {"enter": b"\r", "tab": b"\t", "escape": b"\x1b", "backspace": b"\x7f"}

# The server has one thread, so all panes can share these.
_key_encoder, _key_event = (
    create_handle("GhosttyKeyEncoder", "key_encoder"),
    create_handle("GhosttyKeyEvent", "key_event"),
)
_mouse_encoder, _mouse_event = (
    create_handle("GhosttyMouseEncoder", "mouse_encoder"),
    create_handle("GhosttyMouseEvent", "mouse_event"),
)
_output_buffer, _output_length = ffi.new("char[]", 256), ffi.new("size_t*")


def translate_input(emulator: Emulator, data: bytes) -> bytes:
    """Re-encode the input frame `data` for the program in `emulator`."""
    flags = emulator.kitty_flags
    if is_text(data):
        if not flags & _KITTY_REPORT_ALL_KEYS:
            return data
        keys = [parse_key(char.encode()) for char in data.decode(errors="replace")]
        return b"".join(encode_key(emulator, key) for key in keys if key)
    key = parse_key(data)
    if key is None:
        return data if flags or not _EXTENDED_KEY_PATTERN.fullmatch(data) else b""
    if (
        key.text
        and not key.modifiers & ~SHIFT
        and not flags & _KITTY_REPORT_ALL_KEYS
        and key.name != "shift+space"
    ):
        return key.text.encode()
    if len(data) <= 2 and _is_legacy(emulator):
        return data
    return encode_key(emulator, key)


def encode_key(emulator: Emulator, key: Key) -> bytes:
    """Encode `key`. The result is empty for a chord that the program's protocol can't express."""
    if not _is_legacy(emulator):
        return _encode_with_ghostty(emulator, key)
    if key.modifiers & SUPER:
        return b""
    if not (key.modifiers & CTRL and key.text):
        return _encode_as_legacy(emulator, key)
    for candidate in (key, key.to_us_layout()):
        encoded = _encode_as_legacy(emulator, candidate)
        if encoded and not is_text(encoded[-1:]):  # Text would be the key without its Ctrl.
            return encoded
    return b""


def _encode_as_legacy(emulator: Emulator, key: Key) -> bytes:
    encoded = _encode_with_ghostty(emulator, key)
    # Ghostty encodes Shift+Enter and Ctrl+[ as extended sequences even in legacy mode; a shell prints them.
    return _encode_as_xterm(key) if _EXTENDED_KEY_PATTERN.fullmatch(encoded) else encoded


def _encode_as_xterm(key: Key) -> bytes:
    data = _CONTROL_BYTES.get(key.code) or key.text.encode()
    if key.code == "tab" and key.modifiers & SHIFT:
        data = b"\x1b[Z"
    elif key.modifiers & CTRL and len(data) == 1 and 0x40 <= data[0] < 0x7F:
        data = bytes([data[0] & 0x1F])
    elif key.modifiers & CTRL and key.text in ("-", " "):
        data = b"\x1f" if key.text == "-" else b"\0"
    return b"\x1b" + data if key.modifiers & ALT else data


def _is_legacy(emulator: Emulator) -> bool:
    # The library has no getter for modifyOtherKeys, but the encoding of Alt+A reveals it.
    return not emulator.kitty_flags and not _EXTENDED_KEY_PATTERN.fullmatch(
        _encode_with_ghostty(emulator, Key("a", ALT, "a"))
    )


def _encode_with_ghostty(emulator: Emulator, key: Key) -> bytes:
    lib.ghostty_key_encoder_setopt_from_terminal(_key_encoder, emulator.handle)
    as_alt = ffi.new("GhosttyOptionAsAlt*", lib.GHOSTTY_OPTION_AS_ALT_TRUE)
    lib.ghostty_key_encoder_setopt(_key_encoder, lib.GHOSTTY_KEY_ENCODER_OPT_MACOS_OPTION_AS_ALT, as_alt)
    name = _GHOSTTY_KEY_NAMES.get(key.latin or key.code, key.latin or key.code).upper()
    text = key.text.encode()
    lib.ghostty_key_event_set_action(_key_event, lib.GHOSTTY_KEY_ACTION_PRESS)
    lib.ghostty_key_event_set_key(
        _key_event, getattr(lib, f"GHOSTTY_KEY_{name}", 0) if name.isalnum() or "_" in name else 0
    )
    lib.ghostty_key_event_set_mods(
        _key_event, sum(bit for modifier, bit in _GHOSTTY_MODIFIERS.items() if key.modifiers & modifier)
    )
    lib.ghostty_key_event_set_consumed_mods(
        _key_event, key.modifiers & SHIFT if key.text not in ("", key.code) else 0
    )
    lib.ghostty_key_event_set_unshifted_codepoint(_key_event, ord(key.code) if text else 0)
    lib.ghostty_key_event_set_utf8(_key_event, text, len(text))
    return _run_encoder(lib.ghostty_key_encoder_encode, _key_encoder, _key_event)


def encode_mouse(emulator: Emulator, mouse: Mouse) -> bytes:
    """Encode `mouse` for the program in `emulator`. The result is empty if it doesn't track such events."""
    width, height = CELL_PIXELS
    size, encoder_size = emulator.size, init_sized("GhosttyMouseEncoderSize")
    encoder_size.cell_width, encoder_size.cell_height = CELL_PIXELS
    encoder_size.screen_width, encoder_size.screen_height = size.columns * width, size.rows * height
    lib.ghostty_mouse_encoder_setopt_from_terminal(_mouse_encoder, emulator.handle)
    lib.ghostty_mouse_encoder_setopt(_mouse_encoder, lib.GHOSTTY_MOUSE_ENCODER_OPT_SIZE, encoder_size)
    action = "MOTION" if mouse.moved else "RELEASE" if mouse.released else "PRESS"
    lib.ghostty_mouse_event_set_action(_mouse_event, getattr(lib, f"GHOSTTY_MOUSE_ACTION_{action}"))
    if mouse.button:
        lib.ghostty_mouse_event_set_button(_mouse_event, _GHOSTTY_BUTTONS[mouse.button])
    else:
        lib.ghostty_mouse_event_clear_button(_mouse_event)
    modifiers = mouse.code >> 2  # Shift, Alt and Ctrl, in the bit order of `Key.modifiers`
    lib.ghostty_mouse_event_set_mods(
        _mouse_event, sum(_GHOSTTY_MODIFIERS[bit] for bit in (SHIFT, ALT, CTRL) if modifiers & bit)
    )
    x, y = min(max(mouse.x, 0), size.columns - 1), min(max(mouse.y, 0), size.rows - 1)
    lib.ghostty_mouse_event_set_position(_mouse_event, {"x": (x + 0.5) * width, "y": (y + 0.5) * height})
    return _run_encoder(lib.ghostty_mouse_encoder_encode, _mouse_encoder, _mouse_event)


def _run_encoder(encode: Callable[..., int], encoder: Handle, event: Handle) -> bytes:
    return (
        b""
        if encode(encoder, event, _output_buffer, len(_output_buffer), _output_length)
        else to_bytes(_output_buffer, _output_length[0])
    )
