"""The message queue and its text, and how panes ask for the user's attention."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from nonet.agents.delivery.queue import MAX_QUEUED_MESSAGES, MessageQueue
from nonet.app.notifications import format_notification
from nonet.model.agent import AgentState, AgentStatus
from nonet.model.attention import find_next_needing_user
from nonet.model.message import sanitize_message_text
from nonet.util.async_storage import AsyncJsonFile
from tests.support.errors import raises_code


@given(st.text(st.sampled_from("\x1b[201~\r\n\t\x03\x9b\x7f a") | st.characters()))
def test_sanitizing_removes_control_keys_idempotently(text):
    sanitized = sanitize_message_text(text + ".")
    assert not set(sanitized) & set("\x1b\r\x03\x04\x9b\x7f\0")
    assert sanitize_message_text(sanitized) == sanitized


def test_steering_message_is_delivered_first():
    queue = MessageQueue()
    normal, urgent = queue.add("normal"), queue.add("urgent", now=True)
    assert queue.pending == [urgent, normal]


def test_failed_message_is_requeued_at_its_original_position():
    queue = MessageQueue()
    first, second = queue.add("first"), queue.add("second")
    queue.complete_message(first, "It was lost.")
    assert queue.pending == [second]

    queue.edit(first.id, None)

    assert queue.pending == [first, second]


def test_delivered_message_cannot_be_cancelled():
    queue = MessageQueue()
    queue.complete_message(message := queue.add("hello"))
    with raises_code("message_already_sent"):
        queue.cancel(message.id)


def test_full_queue_rejects_a_message():
    queue = MessageQueue()
    for _ in range(MAX_QUEUED_MESSAGES):
        queue.add("again")
    with raises_code("queue_full"):
        queue.add("again")


def test_corrupt_queue_file_is_backed_up(tmp_path):
    (tmp_path / "messages.json").write_text("{half")
    queue_file = AsyncJsonFile(tmp_path / "messages.json", MessageQueue())
    queue_file.value.add("hello")
    asyncio.run(queue_file.save())

    (backup_path,) = tmp_path.glob("*.kept")
    assert backup_path.read_text() == "{half" and str(backup_path) in queue_file.problem
    assert AsyncJsonFile(tmp_path / "messages.json", MessageQueue()).value == queue_file.value


def test_attention_order_is_blocked_first_then_oldest():
    statuses = {
        "finished": AgentStatus(AgentState.IDLE, since=1, unread=True),
        "seen": AgentStatus(AgentState.IDLE, since=0),
        "late": AgentStatus(AgentState.BLOCKED, since=3),
        "early": AgentStatus(AgentState.BLOCKED, since=2),
    }
    assert [find_next_needing_user(statuses, current) for current in ("seen", "early", "late")] == [
        "early",
        "late",
        "finished",
    ]


def test_attention_order_ends_with_failures_then_work_to_review():
    statuses = {
        "unreviewed": AgentStatus(AgentState.IDLE, since=0),
        "seen": AgentStatus(AgentState.IDLE, since=0),
        "failed": AgentStatus(AgentState.FAILED, since=1),
    }
    order = [find_next_needing_user(statuses, current, {"unreviewed"}) for current in ("seen", "failed")]
    assert order == ["failed", "unreviewed"]


def test_attention_never_leaves_the_only_blocked_pane():
    statuses = {"blocked": AgentStatus(AgentState.BLOCKED), "done": AgentStatus(AgentState.IDLE, unread=True)}
    assert find_next_needing_user(statuses, "blocked", {"done"}) == "blocked"


def test_notification_is_escaped_for_each_terminal():
    assert format_notification("a\x07b", {}) == "\x1b]9;nonet: a␇b\x1b\\"
    assert format_notification("a;b", {"TERM": "foot"}) == "\x1b]777;notify;nonet;a,b\x1b\\"
    assert format_notification("a", {"TERM": "xterm-kitty"}).startswith("\x1b]99;;")
    assert format_notification("a", {"TMUX": "1"}) == "\x1bPtmux;\x1b\x1b]9;nonet: a\x1b\x1b\\\x1b\\"
