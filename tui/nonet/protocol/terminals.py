"""The messages between the server and an attached app: screen rows and input."""

from msgspec import Struct

from nonet.model.terminal import Colours, Cursor, Mouse, Size
from nonet.protocol.views import SessionView
from nonet.protocol.wire import Event, Request


class Attach(Request[SessionView]):
    """From now on, send this client a `SessionView` at each change. Starts the agents that were stopped."""

    colours: Colours
    is_reconnect: bool = False
    """The app is already on screen, and lost its connection."""


class SetViewport(Request[None]):
    """Declare the terminals that the app displays, with the size of each by id."""

    sizes: dict[str, Size]
    focus: str
    """The terminal that keys go to, if any."""
    pane: str
    """The focused pane."""
    is_obscured: bool = False
    """Another screen hides them all, so no rows need to be sent."""
    has_terminal_focus: bool = True
    """The user's terminal has the focus."""
    hidden_sizes: dict[str, Size] = {}
    """The sizes of terminals that the app doesn't display now, and wants to display without a resize."""
    cards: list[str] = []
    """The terminals whose latest lines it displays; see `ActivityEvent`."""


class SetTerminalColours(Request[None]):
    colours: Colours


class SendKeys(Request[None], array_like=True, gc=False):
    terminal: str
    frames: list[bytes]


class PasteText(Request[None]):
    terminal: str
    content: bytes


class SendMouseEvent(Request[None]):
    terminal: str
    mouse: Mouse


class OpenHistory(Request[None]):
    terminal: str


class ScreenPatch(Struct, array_like=True, gc=False):
    """The rows of one terminal that differ from those that this client has."""

    terminal: str
    size: Size
    rows: dict[int, str]
    cursor: Cursor | None
    label: str
    """The scroll position, while the history is open."""
    tracks_mouse_motion: bool


class Frame(Event, array_like=True, gc=False):
    patches: list[ScreenPatch]


class ActivityEvent(Event):
    """The latest lines of output of terminals in `SetViewport.cards`, by id, if they have changed."""

    lines: dict[str, list[str]]


class ClipboardEvent(Event):
    """Text for the user's clipboard."""

    content: bytes


class BellEvent(Event):
    """A program in view rang the bell."""


class ProgramAlert(Event):
    """A pane's program sent a notification, or rang the bell while it was not in focus."""

    pane: str
    text: str
    """One printable line. Empty for a bell."""
    is_repeat: bool = False
    """nonet has just alerted the user to this pane itself, so the text needs no bell or notification."""


class Notice(Event):
    """A line for the footer."""

    text: str
    failed: bool = False


class SessionStopped(Event):
    """The session has ended on purpose, so don't reconnect."""
