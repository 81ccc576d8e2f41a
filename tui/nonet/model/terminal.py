"""A terminal's size, cursor and colours, and its input and output events."""

from msgspec import Struct

type Rgb = tuple[int, int, int]


class Size(Struct, frozen=True, array_like=True, gc=False):
    columns: int
    rows: int


class Cursor(Struct, frozen=True, array_like=True, gc=False):
    x: int
    y: int
    shape: int = 0
    """As DECSCUSR numbers it; 0 is the outer terminal's default."""


class Colours(Struct, frozen=True):
    """The colours that the outer terminal reports."""

    foreground: Rgb = (208, 208, 208)
    background: Rgb = (0, 0, 0)
    palette: dict[int, Rgb] = {}

    @property
    def dark(self) -> bool:
        red, green, blue = self.background
        return 0.299 * red + 0.587 * green + 0.114 * blue < 128


class Mouse(Struct, frozen=True, array_like=True):
    """A mouse event. `code` is xterm's: the button, plus 4, 8 and 16 for modifiers and 32 for motion."""

    code: int
    x: int
    y: int
    released: bool = False

    @property
    def moved(self) -> bool:
        return bool(self.code & 32)

    @property
    def button(self) -> int:
        """1 to 3 are left, middle and right; 4 to 7 the wheel, up first; 0 is none."""
        if self.code & 192:
            return (self.code & 3) + (8 if self.code & 128 else 4)
        return ((self.code & 3) + 1) % 4

    @property
    def wheel(self) -> int:
        return {4: -1, 5: 1}.get(self.button, 0)

    @property
    def pressed(self) -> bool:
        return not (self.released or self.moved) and 1 <= self.button <= 3


class Bell(Struct):
    pass


class FullReset(Struct):
    """RIS, which `reset` sends."""


class Title(Struct):
    text: str


class ProgressReport(Struct):
    """OSC 9;4. `state` is 0 to remove it, 1 for a percentage, 2 error, 3 indeterminate, 4 paused."""

    state: int


class Notification(Struct):
    title: str
    body: str


class Clipboard(Struct):
    content: bytes


class Osc(Struct):
    """An operating system command that the emulator doesn't handle, such as `7501;state=idle`."""

    body: bytes
    terminator: bytes


type TerminalEvent = Bell | FullReset | Title | ProgressReport | Notification | Clipboard | Osc
