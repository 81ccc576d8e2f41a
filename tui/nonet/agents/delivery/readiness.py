"""Decides whether a program can safely receive a message now."""

from typing import NamedTuple

import msgspec

from nonet.agents.detection.screen_patterns import matches_screen, split_cursor_line
from nonet.agents.foreign_text import has_text_after_cursor, has_text_before_cursor
from nonet.agents.user_input import UnsentInput
from nonet.model.agent import AgentState, ScreenObservation, StateDetection

_UNSENT_INPUT_REASON = "you have a draft in it"
_FOREIGN_TEXT_REASON = "its input isn't empty"
_LOADING_TIMEOUT_SECONDS = 10.0  # in a pane with few rows, the conversation may never be visible


class DeliveryDelay(NamedTuple):
    reason: str  # completes the sentence "It waits because …"
    seconds: float | None = None  # the time after which the delay expires, or None if it needs an event


class DeliveryContext(msgspec.Struct, kw_only=True):
    observation: ScreenObservation
    detection: StateDetection
    unsent_input: UnsentInput
    is_plain: bool = False
    is_full_screen: bool = False
    input_pattern: str = ""  # matches an empty input field
    input_seen: bool = False  # `input_pattern` has matched once, so it fits this version of the agent
    placeholder_pattern: str = ""  # matches what the agent shows in an empty input field
    empty_line: str = ""  # the text before the cursor in an empty input, if `input_pattern` doesn't fit
    is_loading: bool = False  # the agent hasn't shown the conversation that it resumes yet
    seconds_since_ready: float = 60.0  # since the first output or, for an agent, its first idle state
    seconds_since_state_change: float = 60.0
    seconds_since_key: float = 60.0


def find_delivery_delay(context: DeliveryContext, *, steer: bool) -> DeliveryDelay | None:
    """Return why a message must wait, or None. With `steer`, it may be sent to a working agent."""
    return _find_state_delay(context, steer) or _find_input_delay(context) or _find_timed_delay(context)


def _find_state_delay(context: DeliveryContext, steer: bool) -> DeliveryDelay | None:
    match context.detection.state:
        case AgentState.STARTING:
            return DeliveryDelay("the program is starting")
        case AgentState.BLOCKED:
            return DeliveryDelay("the agent is asking you something")
        case AgentState.WORKING if not context.is_plain and not (steer and context.detection.is_signalled):
            return DeliveryDelay("the agent is working")
        case AgentState.UNKNOWN:
            return DeliveryDelay("the agent's state is unknown; `nonet explain` says why")
    return None


def _find_input_delay(context: DeliveryContext) -> DeliveryDelay | None:
    before_cursor, after_cursor = split_cursor_line(context.observation)
    line, unsent_input = before_cursor + after_cursor, context.unsent_input
    observation, has_foreign_text = context.observation, False
    if context.is_plain:
        has_unsent_input = not context.is_full_screen and unsent_input.is_visible_after_prompt(line)
    elif not context.input_seen:
        has_unsent_input = unsent_input.is_present_in(line)
        has_foreign_text = has_text_before_cursor(observation, context.input_pattern, context.empty_line)
    elif matches_screen(context.observation, context.input_pattern):
        # Text after the cursor is the agent's placeholder, unless the user typed it and moved the cursor.
        has_unsent_input = (
            bool(after_cursor.strip()) and unsent_input.length > 0 and line != unsent_input.line
        )
        has_foreign_text = has_text_after_cursor(observation, context.placeholder_pattern)
    elif unsent_input.length:
        has_unsent_input = True
    elif context.detection.state is AgentState.WORKING:
        return DeliveryDelay("the agent is working, and accepts no input until it has finished")
    else:
        return DeliveryDelay("its input isn't empty, or a menu is open")
    if has_unsent_input:
        return DeliveryDelay(_UNSENT_INPUT_REASON)
    return DeliveryDelay(_FOREIGN_TEXT_REASON) if has_foreign_text else None


def _find_timed_delay(context: DeliveryContext) -> DeliveryDelay | None:
    # An agent may signal that it is ready just before it opens a dialog, especially at start-up.
    is_input_unconfirmed = bool(context.input_pattern) and not context.input_seen
    startup_seconds = 0.3 if context.is_plain else 2.0 if is_input_unconfirmed else 0.7
    # On a loaded machine, gemini's title says Ready seconds before it has drawn anything or reads its input.
    observation = context.observation
    if is_input_unconfirmed and not context.is_plain and not (observation.reading and any(observation.lines)):
        startup_seconds = _LOADING_TIMEOUT_SECONDS
    loading_seconds = _LOADING_TIMEOUT_SECONDS if context.is_loading else 0
    typing_seconds, debounce_seconds = (0.2, 0) if context.is_plain else (1.0, 0.05)
    delays = [
        DeliveryDelay("it is loading its conversation", loading_seconds - context.seconds_since_ready),
        DeliveryDelay("the program is starting", startup_seconds - context.seconds_since_ready),
        DeliveryDelay("you are typing in it", typing_seconds - context.seconds_since_key),
        DeliveryDelay(
            "the agent is finishing its turn", debounce_seconds - context.seconds_since_state_change
        ),
    ]
    return next((delay for delay in delays if delay.seconds and delay.seconds > 0), None)
