import pytest

from nonet.agents.delivery.readiness import DeliveryContext, find_delivery_delay
from nonet.agents.detection.rules import detect_state
from nonet.agents.user_input import UnsentInput
from nonet.model.agent import ScreenObservation, StatusReport


@pytest.mark.parametrize(("seconds", "is_delayed"), [(3, True), (11, False)])
def test_loading_conversation_delays_a_message_until_the_timeout(seconds, is_delayed):
    observation = ScreenObservation(reports=[StatusReport("idle")])
    detection = detect_state(observation, None)
    context = DeliveryContext(
        observation=observation,
        detection=detection,
        unsent_input=UnsentInput(),
        is_loading=True,
        seconds_since_ready=seconds,
    )
    assert bool(find_delivery_delay(context, steer=False)) == is_delayed


@pytest.mark.parametrize(
    ("keys", "line", "is_present"),
    [
        (b"fix", "> fix", True),
        (b"fix\r", "> ", False),
        (b"fix\x1b\rthis", "  this", True),
        (b"fix\x1b[13;2u", "  ", True),
        (b"fix\x7f\x7f\x7f", "> ", False),
        (b"fix\x17", "> ", False),
        (b"fix it\x17", "> fix", True),
        (b"fix\x1b[99;5u", "> ", False),
        (b"\x1b[200~a\r\x1b[201~", "  ", True),
        pytest.param(b"\x1b[200~" + b"a\r" * 9999 + b"\x1b[201~", "  ", True, id="long paste"),
        pytest.param(b"a\t" * 9999 + b"\r", "> ", False, id="long bare paste, sent"),
        pytest.param(b"a" * 9999 + b"\x7f" * 5000, "> a", True, id="long bare paste, partly erased"),
        (b"\x1b[A", "> earlier", True),
        (b"\x1b", "interrupted", False),
    ],
)
def test_unsent_input_is_inferred_from_keys(keys, line, is_present):
    unsent_input = UnsentInput(line="> ")
    unsent_input.track_input(keys)
    assert unsent_input.is_present_in(line) == is_present


@pytest.mark.parametrize(
    ("line", "is_full_screen", "is_delayed"),
    [("$ rm ", False, True), ("$ ", False, False), ("$ j", True, False)],
)
def test_only_a_partial_command_delays_a_message_to_a_plain_program(line, is_full_screen, is_delayed):
    observation = ScreenObservation(lines=[line], cursor=(len(line), 0), quiet=0)
    context = DeliveryContext(
        observation=observation,
        detection=detect_state(observation, None),
        unsent_input=UnsentInput(1, "$ "),
        is_plain=True,
        is_full_screen=is_full_screen,
    )
    assert bool(find_delivery_delay(context, steer=False)) == is_delayed


@pytest.mark.parametrize(("lines", "is_delayed"), [([""], True), (["a new kind of input: "], False)])
def test_message_waits_until_an_agent_has_drawn_its_screen(lines, is_delayed):
    observation = ScreenObservation(reports=[StatusReport("idle")], lines=lines, reading=True)
    context = DeliveryContext(
        observation=observation,
        detection=detect_state(observation, None),
        unsent_input=UnsentInput(),
        input_pattern="^> {cursor}",
        seconds_since_ready=5,
    )
    assert bool(find_delivery_delay(context, steer=False)) == is_delayed
