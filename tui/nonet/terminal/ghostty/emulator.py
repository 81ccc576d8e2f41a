"""A terminal emulator, which consumes a program's output and answers its queries."""

import re
from functools import cache
from typing import NamedTuple
lazy from collections.abc import Callable

from nonet import __version__
from nonet.model.terminal import (
    Bell,
    Clipboard,
    Colours,
    FullReset,
    Notification,
    Osc,
    ProgressReport,
    Size,
    TerminalEvent,
    Title,
)
from nonet.terminal.ghostty.api import (
    Handle,
    check_result,
    create_handle,
    ffi,
    get_grid_reference,
    init_sized,
    lib,
    read_allocated_bytes,
    to_bytes,
    to_text,
)
from nonet.terminal.kitty_notifications import KittyNotificationScanner

CELL_PIXELS = (8, 16)
BRACKETED_PASTE, FOCUS_EVENTS, ALTERNATE_SCROLL, SYNCHRONIZED, SCHEME_REPORTS = 2004, 1004, 1007, 2026, 2031
_GRAPHEME_CLUSTERS = 2027
_FULL_RESET = re.compile(rb"\x1bc")
_MAX_SEQUENCE_BYTES = 1 << 20
_MAX_OSC_BYTES = 8192
_MAX_CLIPBOARD_BYTES = 8 << 20
# The library drops old lines a page at a time, so this margin guarantees the requested history length.
_PAGE_LINE_COUNT = 1500
_BYTES_PER_LINE = 5000  # enough for 500 columns, so that the line limit is reached before the byte limit
_VERSION = ffi.new("uint8_t[]", f"nonet {__version__}".encode())
_get_output_buffer = cache(ffi.new)


class Point(NamedTuple):
    """A cell's position. Row 0 is the oldest line of the history."""

    y: int
    x: int


class Emulator:
    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self._mode = ffi.new("GhosttyTerminalModeConfig*")
        self._callbacks: list[object] = []
        self._is_dark = True
        self._notification_scanner: KittyNotificationScanner | None = None
        self._on_event: Callable[[TerminalEvent], None] = lambda event: None
        self._ends_in_escape = False

    @classmethod
    def create(cls, size: Size, history_lines: int) -> Emulator:
        emulator = cls(create_handle("GhosttyTerminal", "terminal", size.columns, size.rows))
        emulator._set_option(
            "MODE_DEFAULT", "GhosttyTerminalModeConfig", {"mode": _GRAPHEME_CLUSTERS, "value": True}
        )
        emulator._set_option("SCROLLBACK_MAX_LINES", "size_t", history_lines + _PAGE_LINE_COUNT)
        emulator._set_option(
            "SCROLLBACK_MAX_BYTES", "size_t", (history_lines + _PAGE_LINE_COUNT) * _BYTES_PER_LINE
        )
        emulator._set_common_options()
        emulator.resize(size)
        return emulator

    @classmethod
    def load(cls, data: bytes) -> Emulator | None:
        """Return the emulator that `save` serialized as `data`, or None if `data` is corrupt."""
        decoder, out = ffi.new("GhosttySnapshotDecoder*"), ffi.new("GhosttyTerminal*")
        if lib.ghostty_snapshot_decoder_new_buf(ffi.NULL, decoder, data, len(data)):
            return None
        retain = lib.GHOSTTY_SNAPSHOT_DECODER_OPT_RETAIN_CONTINUATION
        lib.ghostty_snapshot_decoder_set(decoder[0], retain, ffi.new("bool*", True))
        failed = lib.ghostty_snapshot_decoder_decode(decoder[0], out)
        lib.ghostty_snapshot_decoder_free(decoder[0])
        if failed:
            return None
        emulator = cls(ffi.gc(out[0], lib.ghostty_terminal_free))
        emulator._set_common_options()
        return emulator

    def save(self) -> bytes | None:
        """Serialize the screen, history and modes. Return None inside an escape sequence of over 1 MiB."""
        return read_allocated_bytes(
            lambda *out: lib.ghostty_snapshot_encode_alloc(self.handle, ffi.NULL, *out)
        )

    def _set_common_options(self) -> None:
        self._set_option("CONTINUATION_MAX_BYTES", "size_t", _MAX_SEQUENCE_BYTES)
        self._set_option("UNKNOWN_MAX_BYTES", "size_t", _MAX_OSC_BYTES)
        self._set_option("CLIPBOARD_WRITE_MAX_BYTES", "size_t", _MAX_CLIPBOARD_BYTES)
        # Rows carry no images, so the emulator must not report support for them.
        self._set_option("KITTY_IMAGE_STORAGE_LIMIT", "uint64_t", 0)
        self._set_option("GLYPH_PROTOCOL", "bool", False)
        # No program can request this shape, so it represents the outer terminal's default.
        self._set_option("DEFAULT_CURSOR_STYLE", "int", lib.GHOSTTY_TERMINAL_CURSOR_STYLE_BLOCK_HOLLOW)

    def connect(self, on_reply: Callable[[bytes], None], on_event: Callable[[TerminalEvent], None]) -> None:
        """Pass replies for the program to `on_reply`, and output that draws nothing to `on_event`."""

        def report_size(out: Handle) -> bool:
            out.columns, out.rows = self.size.columns, self.size.rows
            out.cell_width, out.cell_height = CELL_PIXELS
            return True

        def report_scheme(out: Handle) -> bool:
            out[0] = lib.GHOSTTY_COLOR_SCHEME_DARK if self._is_dark else lib.GHOSTTY_COLOR_SCHEME_LIGHT
            return True

        def write_clipboard(write: Handle) -> None:
            for content in write.contents[0 : write.contents_len] if write.contents_len else ():
                if to_text(content.mime).startswith("text/plain"):
                    on_event(Clipboard(to_bytes(content.data.ptr, content.data.len)))
            write.reply(write, init_sized("GhosttyClipboardWriteReply"))

        def handle_unknown_sequence(sequence: Handle) -> None:
            osc = sequence.value.osc
            if sequence.tag == lib.GHOSTTY_TERMINAL_UNKNOWN_SEQUENCE_OSC and not osc.truncated:
                terminator = b"\a" if osc.terminator == lib.GHOSTTY_OSC_TERMINATOR_BEL else b"\x1b\\"
                on_event(Osc(to_bytes(osc.content.ptr, osc.content.len), terminator))

        self._on_event, self._notification_scanner = on_event, KittyNotificationScanner(on_event)
        self._set_callback("WritePty", "WRITE_PTY", lambda data, length: on_reply(to_bytes(data, length)))
        self._set_callback("Xtversion", "XTVERSION", lambda: {"ptr": _VERSION, "len": len(_VERSION) - 1})
        self._set_callback("Size", "SIZE", report_size)
        self._set_callback("ColorScheme", "COLOR_SCHEME", report_scheme)
        self._set_callback("ClipboardWrite", "CLIPBOARD_WRITE", write_clipboard)
        self._set_callback("UnknownSequence", "UNKNOWN_SEQUENCE", handle_unknown_sequence)
        self._set_callback("Bell", "BELL", lambda: on_event(Bell()))
        self._set_callback("TitleChanged", "TITLE_CHANGED", lambda: on_event(Title(self.title)))
        self._set_callback(
            "ProgressReport", "PROGRESS_REPORT", lambda report: on_event(ProgressReport(report.state))
        )
        self._set_callback(
            "DesktopNotification",
            "DESKTOP_NOTIFICATION",
            lambda notification: on_event(
                Notification(to_text(notification.title), to_text(notification.body))
            ),
        )

    def _set_callback(self, type_name: str, option: str, function: Callable[..., object]) -> None:
        callback = ffi.callback(
            f"GhosttyTerminal{type_name}Fn", lambda terminal, data, *args: function(*args)
        )
        self._callbacks.append(callback)
        check_result(
            lib.ghostty_terminal_set(self.handle, getattr(lib, f"GHOSTTY_TERMINAL_OPT_{option}"), callback),
            type_name,
        )

    def close(self) -> None:
        """Free the history now, without waiting for the garbage collector."""
        ffi.release(self.handle)
        self.handle = None

    def _set_option(self, option: str, type_name: str, value: object) -> None:
        pointer = ffi.new(f"{type_name}*", value)
        check_result(
            lib.ghostty_terminal_set(self.handle, getattr(lib, f"GHOSTTY_TERMINAL_OPT_{option}"), pointer),
            option,
        )

    def _get_value(self, data_id: int, type_name: str) -> Handle:
        out = _get_output_buffer(type_name)
        lib.ghostty_terminal_get(self.handle, data_id, out)
        return out[0]

    def feed(self, data: bytes) -> None:
        # The library has no callback for a reset. The event must precede those of the output that follows.
        if self._ends_in_escape and data.startswith(b"c"):
            self._on_event(FullReset())
        self._ends_in_escape = data.endswith(b"\x1b")
        for index, part in enumerate(_FULL_RESET.split(data)):
            if index:
                lib.ghostty_terminal_vt_write(self.handle, b"\x1bc", 2)
                self._on_event(FullReset())
            lib.ghostty_terminal_vt_write(self.handle, part, len(part))
        if self._notification_scanner:
            self._notification_scanner.feed(data)

    def resize(self, size: Size) -> None:
        check_result(
            lib.ghostty_terminal_resize(self.handle, size.columns, size.rows, *CELL_PIXELS), "resize"
        )

    def set_colours(self, colours: Colours) -> None:
        self._is_dark = colours.dark
        self._set_option("COLOR_FOREGROUND", "GhosttyColorRgb", colours.foreground)
        self._set_option("COLOR_BACKGROUND", "GhosttyColorRgb", colours.background)
        palette = ffi.new("GhosttyColorRgb[256]")
        lib.ghostty_color_palette_default(palette)
        for index, colour in colours.palette.items():
            palette[index] = colour
        lib.ghostty_terminal_set(self.handle, lib.GHOSTTY_TERMINAL_OPT_COLOR_PALETTE, palette)

    def compress_history(self) -> bool:
        """Compress one more part of the history in memory, and return whether any remains."""
        result = ffi.new("GhosttyTerminalCompressionResult*")
        lib.ghostty_terminal_compress(self.handle, lib.GHOSTTY_TERMINAL_COMPRESSION_MODE_INCREMENTAL, result)
        return bool(result[0] == lib.GHOSTTY_TERMINAL_COMPRESSION_RESULT_PENDING)

    def is_mode_set(self, number: int) -> bool:
        """Return whether the DEC private mode `number` is set."""
        self._mode.mode = number
        lib.ghostty_terminal_get(self.handle, lib.GHOSTTY_TERMINAL_DATA_MODE, self._mode)
        return bool(self._mode.value)

    @property
    def size(self) -> Size:
        columns = self._get_value(lib.GHOSTTY_TERMINAL_DATA_COLS, "uint16_t*")
        return Size(columns, self._get_value(lib.GHOSTTY_TERMINAL_DATA_ROWS, "uint16_t*"))

    @property
    def cursor(self) -> tuple[int, int]:
        """Return the cursor's column and row on the screen, even if it is hidden."""
        x = self._get_value(lib.GHOSTTY_TERMINAL_DATA_CURSOR_X, "uint16_t*")
        return x, self._get_value(lib.GHOSTTY_TERMINAL_DATA_CURSOR_Y, "uint16_t*")

    @property
    def title(self) -> str:
        out = ffi.new("GhosttyString*")
        lib.ghostty_terminal_get(self.handle, lib.GHOSTTY_TERMINAL_DATA_TITLE, out)
        return to_text(out)

    @property
    def history_rows(self) -> int:
        return int(self._get_value(lib.GHOSTTY_TERMINAL_DATA_SCROLLBACK_ROWS, "size_t*"))

    @property
    def on_alternate_screen(self) -> bool:
        return bool(self._get_value(lib.GHOSTTY_TERMINAL_DATA_ACTIVE_SCREEN, "int*"))

    @property
    def tracks_mouse(self) -> bool:
        return bool(self._get_value(lib.GHOSTTY_TERMINAL_DATA_MOUSE_TRACKING, "bool*"))

    @property
    def kitty_flags(self) -> int:
        return int(self._get_value(lib.GHOSTTY_TERMINAL_DATA_KITTY_KEYBOARD_FLAGS, "uint8_t*"))

    def is_faint(self, x: int, y: int) -> bool:
        """Return whether the cell in column `x` and row `y` of the screen exists and is drawn faint."""
        if x >= self.size.columns:
            return False
        style = init_sized("GhosttyStyle")
        lib.ghostty_grid_ref_style(get_grid_reference(self.handle, lib.GHOSTTY_POINT_TAG_ACTIVE, x, y), style)
        return bool(style.faint)

    def get_lines(self) -> list[str]:
        """Return the screen's text: one string for each row, without trailing spaces."""
        size, top_row = self.size, self.history_rows
        text = self.get_text(
            Point(top_row, 0), Point(top_row + size.rows - 1, size.columns - 1), unwrap=False
        )
        return (text.split("\n") + [""] * size.rows)[: size.rows]

    def get_text_with_history(self) -> str:
        """Return the text of the history and the screen, with wrapped lines joined."""
        size = self.size
        return self.get_text(Point(0, 0), Point(self.history_rows + size.rows - 1, size.columns - 1))

    def get_text(self, start: Point, end: Point, *, unwrap: bool = True) -> str:
        refs = [
            get_grid_reference(self.handle, lib.GHOSTTY_POINT_TAG_SCREEN, point.x, point.y)
            for point in (start, end)
        ]
        selection = ffi.new("GhosttySelection*", [ffi.sizeof("GhosttySelection"), refs[0][0], refs[1][0]])
        options = ffi.new("GhosttyTerminalSelectionFormatOptions*", {"unwrap": unwrap, "trim": True})
        options.size, options.selection = ffi.sizeof(options[0]), selection
        format_text = lib.ghostty_terminal_selection_format_alloc
        text = read_allocated_bytes(lambda *out: format_text(self.handle, ffi.NULL, options[0], *out))
        return (text or b"").decode(errors="replace")
