from pathlib import Path

import pytest

from nonet.model.addressing import ALL_PANES, find_pane, find_panes
from nonet.model.clone import Clone
from nonet.model.names import derive_name, find_unused_name, validate_name
from nonet.model.session import PaneRecord, Session
from tests.support.errors import raises_code


def create_session(*pane_names):
    session = Session()
    for name in pane_names:
        session.add_pane(PaneRecord(id=name, name=name, clone=Clone(name, Path(), Path(), "main", Path())))
    return session


def get_positions(session):
    return {pane.name: f"{pane.lane}:{pane.slot}" for pane in session.panes}


def test_slots_never_shift():
    session = create_session(*"abc")
    session.remove_pane(find_pane(session, "b"))
    assert get_positions(session) == {"a": "main:1", "c": "main:3"}


def test_a_tenth_pane_opens_a_lane():
    assert get_positions(create_session(*"abcdefghij"))["j"] == "lane-2:1"


def test_moving_onto_a_pane_swaps_them():
    session = create_session(*"abc")
    session.move_pane(find_pane(session, "a"), "bugs", None)
    session.move_pane(find_pane(session, "c"), "BUGS", 1)
    assert get_positions(session) == {"b": "main:2", "a": "main:3", "c": "bugs:1"}


def test_empty_lane_is_removed():
    session = create_session(*"ab")
    session.move_pane(find_pane(session, "a"), "bugs", None)
    session.move_pane(find_pane(session, "a"), "main", None)
    assert [lane.name for lane in session.lanes] == ["main"]


def test_addresses_resolve_in_order_without_duplicates():
    session = create_session("tax", "Login", "docs")
    session.move_pane(find_pane(session, "docs"), "bugs", 3)
    assert [pane.name for pane in find_panes(session, "2,bugs:3,TAX,login")] == ["Login", "docs", "tax"]
    assert [pane.name for pane in find_panes(session, ALL_PANES, caller="tax")] == ["Login", "docs"]


@pytest.mark.parametrize(
    ("address", "code", "value"),
    [
        ("txa", "pane_not_found", "tax"),
        ("4", "pane_not_found", "slot 4"),
        ("10", "invalid_slot", "10"),
        ("mian:1", "lane_not_found", "main"),
    ],
)
def test_invalid_address_is_named(address, code, value):
    with raises_code(code, value):
        find_pane(create_session("tax"), address)


@pytest.mark.parametrize(
    "name", ["../x", "a/b", "-rf", "", "7", "a b", "a,b", "a:1", "x.lock", "a\n", "\x1b[2J", "n" * 49]
)
def test_names_that_are_refused(name):
    with raises_code("invalid_name"):
        validate_name(name, "pane")


def test_a_name_from_a_prompt():
    assert derive_name("Please add the sales tax to [b]it[/b]") == "add-sales-tax"
    assert derive_name("Can you default the tax region?") == "default-tax-region"
    assert derive_name("Hey, I’d like you to fix the cart's total") == "fix-cart-total"
    assert derive_name("Help text doesn't wrap") == "help-text-doesnt"
    assert derive_name("First-run wizard") == "first-run-wizard"


def test_unused_name_gets_the_next_number():
    assert find_unused_name("tax", {"tax", "tax-2"}) == "tax-3"
