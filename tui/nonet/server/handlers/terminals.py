"""Handlers for an attached app's viewport and input."""

from functools import partial

from nonet.model.terminal import Size
from nonet.protocol.terminals import (
    Attach,
    OpenHistory,
    PasteText,
    SendKeys,
    SendMouseEvent,
    SetTerminalColours,
    SetViewport,
)
from nonet.protocol.views import SessionView
from nonet.server.connection import RequestContext, register_handler
from nonet.server.terminals.broadcaster import Viewer
from nonet.server.terminals.display import Display
from nonet.util.errors import PreconditionError

_MAX_SIDE_CELLS = 2000


def _get_viewer(context: RequestContext) -> Viewer:
    if not context.connection.viewer:
        raise PreconditionError("Only an attached app can send that request.", code="not_attached")
    return context.connection.viewer


def _clamp_sizes(sizes: dict[str, Size]) -> dict[str, Size]:
    return {
        id: Size(min(max(size.columns, 2), _MAX_SIDE_CELLS), min(max(size.rows, 1), _MAX_SIDE_CELLS))
        for id, size in sizes.items()
    }


def _record_input(context: RequestContext, terminal_id: str) -> Display | None:
    """Make the client the active app, and return the display of `terminal_id` unless it has closed."""
    context.services.broadcaster.record_input(_get_viewer(context))
    return context.services.broadcaster.displays.get(terminal_id)


@register_handler
def handle_attach(context: RequestContext, request: Attach) -> SessionView:
    services, connection = context.services, context.connection
    services.session.prepare_attach(context.caller, is_reconnect=request.is_reconnect)
    services.broadcaster.attach(connection, request.colours)
    connection.on_drained.connect(partial(services.publisher.resend_stale_view, _get_viewer(context)))
    if request.is_reconnect:  # A reconnecting app doesn't read the reply.
        services.publisher.schedule_view()
    return services.store.build_view()


@register_handler
def handle_set_viewport(context: RequestContext, request: SetViewport) -> None:
    request.sizes, request.hidden_sizes = _clamp_sizes(request.sizes), _clamp_sizes(request.hidden_sizes)
    context.services.store.session.focus = request.pane
    context.services.broadcaster.set_viewport(_get_viewer(context), request)


@register_handler
def handle_set_terminal_colours(context: RequestContext, request: SetTerminalColours) -> None:
    _get_viewer(context).colours = request.colours
    context.services.broadcaster.apply_viewports()


@register_handler
def handle_send_keys(context: RequestContext, request: SendKeys) -> None:
    if display := _record_input(context, request.terminal):
        display.send_keys(request.frames)


@register_handler
def handle_paste_text(context: RequestContext, request: PasteText) -> None:
    if (display := _record_input(context, request.terminal)) and not display.paste(request.content):
        raise PreconditionError(
            "Nothing was pasted: the program has exited, or has stopped reading its input.",
            code="input_not_read",
        )


@register_handler
def handle_send_mouse_event(context: RequestContext, request: SendMouseEvent) -> None:
    if request.mouse.moved and not request.mouse.button:  # Hovering doesn't make this the active app.
        display = context.services.broadcaster.displays.get(request.terminal)
    else:
        display = _record_input(context, request.terminal)
    if display:
        display.send_mouse_event(request.mouse)


@register_handler
def handle_open_history(context: RequestContext, request: OpenHistory) -> None:
    if display := _record_input(context, request.terminal):
        display.open_history()
