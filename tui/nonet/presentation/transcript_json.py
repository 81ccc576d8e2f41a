"""The JSON of `transcript`, `search` and `usage`. As in `json_output`, every field name is a public key."""

import msgspec
from msgspec import Struct

from nonet.model.transcript import Entry
from nonet.presentation.json_output import UsageJson, build_usage_json
from nonet.presentation.usage import list_current_limits
from nonet.protocol.transcripts import PaneMatches, PaneUsage


class EntryJson(Struct):
    kind: str
    text: str
    time: float | None
    output: str | None
    exit_code: int | None
    failed: bool
    final: bool


def build_entry_json(entry: Entry) -> EntryJson:
    time = round(entry.time, 3) or None
    return EntryJson(
        entry.kind, entry.text, time, entry.output or None, entry.exit_code, entry.is_error, entry.is_final
    )


class MatchJson(Struct):
    pane: str
    kind: str
    text: str
    time: float | None
    removed: bool


def build_matches_json(results: list[PaneMatches]) -> list[MatchJson]:
    return [
        MatchJson(result.pane, match.kind, match.text, round(match.time, 3) or None, result.is_removed)
        for result in results
        for match in result.matches
    ]


class LimitJson(Struct):
    window_minutes: int
    used_percent: float
    resets_at: float | None


class PaneUsageJson(UsageJson):
    name: str
    removed: bool
    budget_usd: float | None
    limits: list[LimitJson]


def build_pane_usage_json(row: PaneUsage) -> PaneUsageJson:
    return PaneUsageJson(
        **msgspec.structs.asdict(build_usage_json(row.usage)),
        name=row.name,
        removed=row.is_removed,
        budget_usd=row.budget_usd,
        limits=[
            LimitJson(limit.window_minutes, limit.used_percent, limit.resets_at)
            for limit in list_current_limits(row.limits)
        ],
    )
