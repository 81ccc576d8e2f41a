"""The transcript, the search and the agent's account in the review, in the real app on a pty."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.app.screens.transcript.document import TranscriptDocument
from nonet.model.transcript import Entry, EntryKind, TranscriptPage
from tests.support.transcripts import start_recording_agent

REPLY = (
    "## Done\n\n"
    + "".join(f"- Case {number} is [red]fine\n" for number in range(30))
    + "\n**Breaking** change"
)


@pytest.fixture
def transcript(nonet, agents):
    transcript = start_recording_agent(agents, "tax")
    transcript.append_record("ai-title", aiTitle="Add sales tax")
    transcript.add_prompt("Can you please add tax?")
    (path := nonet.get_pane("tax").path / "tax.py").write_text("RATE = 0.2\n")
    transcript.add_edit(path, "", "RATE = 0.2")
    transcript.add_command("pytest", "assert 1 == 2", exit_code=1)
    transcript.add_reply(REPLY)
    agents.send_message("tax", "work", wait=True)
    nonet.wait_for_pane("tax", lambda pane: pane.reply and pane.changes.files)
    return transcript


def test_transcript_follows_turn_unfolds_calls_and_is_searched(nonet, transcript):
    terminal = nonet.open_app(size=(100, 24))
    terminal.press_after_prefix("L")
    terminal.wait_for_text("• Case 29 is [red]fine", "Breaking change")
    for number in range(200):
        transcript.add_command(f"step {number}")
    terminal.wait_for_text("$ step 199")

    terminal.send_keys("[")
    terminal.wait_for_text("❯ Can you please add tax?", "✎ tax.py +1", "$ pytest ✘ exit 1")
    assert "assert 1 == 2" not in terminal.text
    terminal.send_keys("j", "j", "\r")
    terminal.wait_for_text("assert 1 == 2")

    terminal.send_keys("q")
    terminal.wait_for_text("? help")
    terminal.press_after_prefix("/")
    terminal.send_keys("case 17")
    terminal.wait_for_text("tax  reply   - Case 17 is [red]fine")
    terminal.send_keys("\r")
    terminal.wait_for_text("▌   • Case 17")


def test_review_shows_reply_tests_origin_and_proposes_title(nonet, transcript):
    terminal = nonet.open_app(size=(100, 40))
    terminal.press_after_prefix("v")
    terminal.wait_for_text(
        "Last reply", "• Case 0", "✘ pytest (exit 1)", "last test run failed", "RATE = 0.2"
    )
    assert ("Breaking change" in terminal.text, "Case 20" in terminal.text) == (True, False)

    terminal.send_keys("B")
    terminal.wait_for_text("Written in turn 1 of 1", "Can you please add tax?")
    terminal.send_keys("q")
    terminal.wait_for_text_to_disappear("Written in")
    terminal.send_keys("R")
    terminal.wait_for_text("• Case 25")
    terminal.send_keys("q")
    terminal.wait_for_text_to_disappear("• Case 25")
    terminal.send_keys("m")
    terminal.wait_for_text("Merge tax", "Add sales tax", "│ Done", "⚠ The agent's last test run failed.")


@given(
    line_counts=st.lists(st.integers(1, 9), min_size=1, max_size=12),
    moves=st.lists(st.tuples(st.sampled_from(["move_cursor", "scroll"]), st.integers(-20, 20))),
)
def test_cursor_stays_visible_and_viewport_stays_full(line_counts, moves):
    document = TranscriptDocument(lambda entry, is_unfolded: [[]] * int(entry.text))
    document.height = 5
    document.add_page(
        TranscriptPage([Entry(EntryKind.REPLY, str(count)) for count in line_counts], 0, len(line_counts))
    )

    for method, line_count in moves:
        getattr(document, method)(line_count)

        visible_positions = document.list_visible_positions()
        assert document.cursor in visible_positions
        assert len(visible_positions) == min(5, sum(line_counts))
