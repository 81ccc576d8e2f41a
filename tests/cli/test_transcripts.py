"""`transcript`, `search`, `usage` and `--budget`, with scripted agents whose transcripts the tests write."""

from nonet.protocol.transcripts import ReadLastReply, ReadTranscript, SearchTranscripts
from tests.support.errors import raises_code
from tests.support.transcripts import RESPONSE_COST_USD, start_recording_agent

LONG_REPLY = "Done. " * 100 + "\n\n**Breaking:** totals include tax."


def test_reply_that_is_recorded_after_the_turn_is_printed(nonet, agents):
    transcript = start_recording_agent(agents, "tax")
    transcript.add_turn("First", "Stale.")
    assert nonet.run_command("transcript", "tax", "--last") == "Stale.\n"
    agents.send_message("tax", "work", wait=True)
    transcript.add_prompt("work")
    agents.finish_turn("tax")
    agents.wait_for_state("tax", "idle")

    transcript.add_reply(f"{LONG_REPLY}\x1b[2J")

    nonet.wait_for_pane("tax", lambda pane: pane.reply.startswith("Done."))
    assert nonet.run_command("transcript", "tax", "--last") == f"{LONG_REPLY}␛[2J\n"
    [pane] = nonet.run_json("ls")
    assert (pane["task"], pane["reply"]) == ("First", f"{LONG_REPLY}\x1b[2J")


def test_removed_pane_keeps_its_transcript_and_usage(nonet, agents):
    transcript = start_recording_agent(agents, "tax")
    transcript.add_prompt("Add tax")
    transcript.add_command("pytest", "1 failed", exit_code=1)
    transcript.add_reply(LONG_REPLY)
    (nonet.get_pane("tax").path / "breaking.md").write_text("Written by a command.\n")
    nonet.wait_for_pane("tax", lambda pane: pane.changes.files)

    nonet.run_command("rm", "tax")
    nonet.kill_server()

    assert nonet.run_command("transcript", "tax") == f"> Add tax\n\n$ pytest  [exit 1]\n{LONG_REPLY}\n\n"
    assert [
        (match["pane"], match["kind"], match["text"]) for match in nonet.run_json("search", "breaking")
    ] == [
        ("tax", "reply", "**Breaking:** totals include tax."),
        ("tax", "path", "breaking.md"),
    ]
    [result] = nonet.send_request(SearchTranscripts("Add tax"))
    assert nonet.send_request(ReadTranscript(result.address, entry_id=result.matches[0].entry_id)).start == 0
    [usage] = nonet.run_json("usage")
    assert (usage["removed"], usage["output_tokens"], usage["cost_usd"]) == (True, 100, 2 * RESPONSE_COST_USD)


def test_unreadable_transcript_has_reason_and_no_usage(nonet, agents):
    start_recording_agent(agents, "tax").append_record("assistant", message={"renamed": 1})

    assert "missing required field" in nonet.run_json("explain", "tax")["transcript"]
    assert nonet.run_json("usage", "tax")[0]["output_tokens"] is None
    with raises_code("no_transcript"):
        nonet.send_request(ReadLastReply("tax"))


def test_budget_interrupts_turn_and_continue_allows_as_much_again(nonet, agents):
    transcript = start_recording_agent(agents, "tax", budget_usd=1.5 * RESPONSE_COST_USD)

    for response_count in (2, 4):
        agents.send_message("tax", "work", now=True)
        agents.wait_for_state("tax", "working")
        transcript.add_command("one")
        transcript.add_command("two")
        agents.wait_for_state("tax", "failed")

        pane = nonet.get_pane("tax")
        assert (pane.status.failure.kind, pane.usage.output_tokens) == ("budget", 50 * response_count)
    with raises_code("turn_failed"):
        nonet.send_request(ReadLastReply("tax"))
