"""Formats the inbox's items as text, for the command and for the screen."""

import time
lazy from collections.abc import Callable

from nonet.model.approval import Question
from nonet.presentation.pull_requests import get_status_colour_name, list_status_parts
from nonet.presentation.usage import format_cost
from nonet.protocol.inbox import InboxDetail, InboxItem
from nonet.protocol.views import PaneView
from nonet.util.text import format_duration

type RowDetail = tuple[str, str]
"""A short text, and the name of its colour in a theme."""

_CHECK_DETAILS = {"running": ("check …", "working"), "passed": ("✔", "idle"), "failed": ("✘", "failed")}


def _list_size_details(pane: PaneView) -> list[RowDetail]:
    changes = pane.changes
    return [(f"+{changes.added:,}", "added"), (f"-{changes.removed:,}", "removed")] if changes.files else []


def _list_check_details(pane: PaneView) -> list[RowDetail]:
    details = [("⚠", "failed")] if pane.changes.conflicts else []
    return [*details, _CHECK_DETAILS[pane.changes.check]] if pane.changes.check else details


def _list_cost_details(pane: PaneView) -> list[RowDetail]:
    return [(cost, "muted")] if pane.usage and (cost := format_cost(pane.usage)) else []


def _list_pull_request_details(pane: PaneView) -> list[RowDetail]:
    status = pane.pull_request
    return (
        [(f"#{status.number} {list_status_parts(status)[0]}", get_status_colour_name(status))]
        if status
        else []
    )


_ROW_DETAIL_SOURCES: tuple[Callable[[PaneView], list[RowDetail]], ...] = (
    _list_pull_request_details,
    _list_size_details,
    _list_check_details,
    _list_cost_details,
)


def list_row_details(pane: PaneView) -> list[RowDetail]:
    """Return what a row shows after its task. Whatever is unknown or unused is omitted."""
    return [detail for list_details in _ROW_DETAIL_SOURCES for detail in list_details(pane)]


def format_item_age(item: InboxItem) -> str:
    """Return whole minutes at the finest, so that an open inbox is redrawn at most once a minute."""
    seconds = time.time() - item.since
    return format_duration(seconds) if seconds >= 60 else "now"


def format_detail_text(detail: InboxDetail) -> str:
    """Return the whole of `detail` as plain text, which may contain control characters."""
    parts = [
        "\n".join(filter(None, [block.title and f"{block.title}:", block.text])) for block in detail.blocks
    ]
    return "\n".join([*map(_format_question, detail.questions), *parts])


def _format_question(question: Question) -> str:
    options = (
        "\n".join(
            filter(None, [f"- {option.label}: {option.description}".removesuffix(": "), option.preview])
        )
        for option in question.options
    )
    return "\n".join([question.text, *options])


def build_inbox_json(detail: InboxDetail) -> dict[str, object]:
    item = detail.item
    return {
        "pane": item.pane.name,
        "kind": item.kind.value,
        "request_id": item.request_id or None,
        "text": format_detail_text(detail),
    }
