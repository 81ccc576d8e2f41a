"""Commands that print and search what agents said, and what it cost."""

import sys
lazy from collections.abc import Iterator

import click

from nonet.cli.options import json_option, pane_argument, panes_command, session_command
from nonet.cli.output import print_json, print_table, print_warning
from nonet.cli.requests import connect_to_session, send_request
from nonet.model.transcript import MAX_MATCHES_PER_PANE, Entry, EntryKind
from nonet.model.usage import Usage, sum_usages
from nonet.presentation.usage import format_context, format_cost, format_limit, list_current_limits
from nonet.protocol.transcripts import ListUsage, PaneUsage, ReadLastReply, ReadTranscript, SearchTranscripts
from nonet.util.multiline import escape_lines
from nonet.util.text import escape_control_characters, format_count, format_list
lazy from nonet.cli.pager import page_transcript
lazy from nonet.presentation.transcript_json import (
    build_entry_json,
    build_matches_json,
    build_pane_usage_json,
)


@session_command("transcript")
@pane_argument
@click.option("--last", "last_only", is_flag=True, help="Print only the last final reply.")
@json_option
def print_transcript(pane: str, last_only: bool, as_json: bool) -> None:
    """Print a pane's conversation: prompts, replies, commands and edits.

    PANE may be in the trash. With --last, the exit status is 1 if there is no reply, or if the last turn
    failed.
    """
    if last_only:
        reply = send_request(ReadLastReply(pane))
        if reply.is_outdated:
            print_warning("This reply is from an earlier turn: the last one has none.")
        if as_json:
            print_json(build_entry_json(reply.entry))
        else:
            click.echo(escape_lines(reply.entry.text, keep_tabs=True))
        return
    entries = _read_entries(pane)
    if as_json:
        print_json(list(map(build_entry_json, entries)))
    elif sys.stdout.isatty():
        page_transcript(entries)
    else:
        sys.stdout.writelines(f"{_format_entry(entry)}\n" for entry in entries)


def _read_entries(pane: str) -> Iterator[Entry]:
    position = 0
    with connect_to_session() as client:
        while entries := client.send_request(ReadTranscript(pane, position)).entries:
            position += len(entries)
            yield from entries


def _format_entry(entry: Entry) -> str:
    text = escape_lines(entry.text, keep_tabs=True)
    outcome = f"exit {entry.exit_code}" if entry.exit_code is not None else "failed" * entry.is_error
    suffix = f"  [{outcome}]" if outcome else ""
    match entry.kind:
        case EntryKind.PROMPT:
            return f"> {text.replace('\n', '\n> ')}\n"
        case EntryKind.REPLY:
            return f"{text}\n"
        case EntryKind.COMMAND:
            return f"$ {text.replace('\n', '\n  ')}{suffix}"
    return f"[{entry.kind}] {' '.join(text.split())}{suffix}"


@session_command("search")
@click.argument("text")
@json_option
def search_transcripts(text: str, as_json: bool) -> None:
    """Search the prompts, replies and changed paths of all panes, removed ones too.

    TEXT is literal, and case is ignored.
    """
    results = send_request(SearchTranscripts(text))
    if as_json:
        print_json(build_matches_json(results))
    elif results:
        rows = (
            (
                result.pane + " (removed)" * result.is_removed,
                match.kind,
                escape_control_characters(match.text),
            )
            for result in results
            for match in result.matches
        )
        print_table([("PANE", "KIND", "TEXT"), *rows])
    else:
        print_warning("Nothing matches.")
    if names := [result.pane for result in results if result.is_truncated]:
        print_warning(f"Only the last {MAX_MATCHES_PER_PANE} matches in {format_list(names)} are listed.")


@panes_command("usage", required=False)
@json_option
def print_usage(panes: str | None, as_json: bool) -> None:
    """Show tokens, cost, context fill and plan limits.

    A cost after `~` is estimated from list prices. Without PANES, removed panes count too.
    """
    rows = send_request(ListUsage(panes or ""))
    if as_json:
        print_json(list(map(build_pane_usage_json, rows)))
        return
    table = [_format_usage_row(row.name, row.usage, row.budget_usd) for row in rows if not row.is_removed]
    if removed := [row.usage for row in rows if row.is_removed]:
        table.append(
            _format_usage_row(f"({format_count(len(removed), 'removed pane')})", sum_usages(removed))
        )
    if len(table) > 1:
        table.append(_format_usage_row("total", sum_usages([row.usage for row in rows])))
    print_table(
        [("NAME", "MODEL", "INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT", "CONTEXT", "COST"), *table]
    )
    _print_limits(rows)


def _format_usage_row(name: str, usage: Usage, budget_usd: float | None = None) -> tuple[str, ...]:
    counts = usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens
    return (
        name,
        escape_control_characters(usage.model or "-"),
        *("-" if count is None else f"{count:,}" for count in counts),
        format_context(usage) or "-",
        (format_cost(usage) or "-") + (f" (budget ${budget_usd:,.6g})" if budget_usd else ""),
    )


def _print_limits(rows: list[PaneUsage]) -> None:
    """Print each agent's limits once. Within one window, the highest figure is the latest."""
    for agent in dict.fromkeys(row.agent for row in rows):
        limits = [limit for row in rows if row.agent == agent for limit in list_current_limits(row.limits)]
        limits.sort(key=lambda limit: (limit.window_minutes, limit.used_percent))
        if latest := {limit.window_minutes: limit for limit in limits}.values():
            text = ", ".join(format_limit(limit, with_reset=True) for limit in latest)
            click.echo(f"{escape_control_characters(agent)}'s plan: {text}")
