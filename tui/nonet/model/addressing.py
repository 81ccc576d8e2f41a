"""Resolves a command's PANE and PANES arguments."""

import unicodedata

from nonet.model.session import SLOTS, Lane, PaneRecord, Session
from nonet.util.errors import InvalidArgumentError, NotFoundError, format_suggestion
from nonet.util.text import escape_control_characters, format_list

ALL_PANES = "--all"


def find_pane(session: Session, address: str) -> PaneRecord:
    """Return the pane with this name, slot (`3`), lane and slot (`bugs:3`) or id (`@…`, used by the app)."""
    lane_name, colon, key = address.strip().rpartition(":")
    if colon or key.isdigit():
        lane_name = find_lane(session, lane_name).name if colon else session.current_lane
        for pane in session.get_lane_panes(lane_name):
            if pane.slot == parse_slot(key):
                return pane
        raise NotFoundError(
            f"No pane is in slot {escape_control_characters(address)}.",
            hint="`nonet ls` lists the panes.",
            code="pane_not_found",
        )
    name = unicodedata.normalize("NFC", key).casefold()
    for pane in session.panes:
        if name in (pane.name.casefold(), f"@{pane.id}"):
            return pane
    if members := [pane.name for pane in session.get_group_members(name)]:
        raise InvalidArgumentError(
            f"{escape_control_characters(key)} is a group, and this takes one pane.",
            hint=f"Choose from {format_list(members, 9)}.",
            code="group_not_allowed",
        )
    pane_names = [pane.name for pane in session.panes]
    if any(removed.record.name.casefold() == name for removed in session.trash):
        hint = f"It is in the trash: nonet restore {key}"
    elif pane_names:
        hint = format_suggestion(name, pane_names) or f"Choose from {format_list(pane_names, 9)}."
    else:
        hint = "Start one: nonet new"
    raise NotFoundError(
        f"No pane is called {escape_control_characters(address[:80])}.", hint=hint, code="pane_not_found"
    )


def find_panes(session: Session, addresses: str, caller: str = "") -> list[PaneRecord]:
    """Return the panes of comma-separated `addresses`, each once and in that order. A group is its members.

    `ALL_PANES` stands for every pane but the one whose id is `caller`.
    """
    if addresses == ALL_PANES:
        return [pane for pane in session.panes if pane.id != caller]
    panes = [
        pane
        for address in addresses.strip(", ").split(",")
        for pane in session.get_group_members(unicodedata.normalize("NFC", address.strip()))
        or [find_pane(session, address)]
    ]
    return list({pane.id: pane for pane in panes}.values())


def find_lane(session: Session, name: str) -> Lane:
    if lane := session.get_lane(name):
        return lane
    hint = format_suggestion(name, [lane.name for lane in session.lanes]) or "`nonet ls` lists the lanes."
    raise NotFoundError(
        f"No lane is called {escape_control_characters(name[:80])}.", hint=hint, code="lane_not_found"
    )


def parse_slot(slot: str) -> int:
    if slot not in map(str, SLOTS):
        raise InvalidArgumentError(
            f'"{escape_control_characters(slot[:20])}" is not a slot.',
            hint="Slots go from 1 to 9.",
            code="invalid_slot",
        )
    return int(slot)
