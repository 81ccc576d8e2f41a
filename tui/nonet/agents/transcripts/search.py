"""Searches the prompts, replies and changed paths in the indexes of panes. These jobs run in the worker."""

import re
from pathlib import Path
lazy from collections.abc import Iterable

from nonet.agents.transcripts.database import open_index
from nonet.model.transcript import MAX_MATCHES_PER_PANE, MatchKind, TranscriptMatch
from nonet.util.job_context import raise_if_cancelled

_CONTEXT_CHARACTERS = 100
_MATCH_QUERY = r"""
SELECT rowid, kind, text, time FROM entries
WHERE kind IN ('prompt', 'reply', 'edit') AND coalesce(folded_text, text) LIKE ? ESCAPE '\'
ORDER BY rowid DESC
"""

type SearchedPane = tuple[Path, str, list[bytes]]
"""A pane's state directory, its first prompt, and the paths that its clone changes now."""


def save_changed_paths(state_directory: Path, paths: list[bytes]) -> None:
    """Keep `paths` searchable after their work has been merged, or their pane removed."""
    with open_index(state_directory, create=True) as index:
        rows = ([path.decode(errors="replace")] for path in paths)
        index.executemany("INSERT OR IGNORE INTO changed_paths VALUES (?)", rows)


def search_panes(panes: list[SearchedPane], text: str) -> list[list[TranscriptMatch]]:
    """Return the matches in each of `panes`, ignoring case: at most one more than the limit."""
    return [_search_pane(*pane, text.casefold()) for pane in panes]


def _search_pane(state_directory: Path, prompt: str, paths: list[bytes], text: str) -> list[TranscriptMatch]:
    raise_if_cancelled()
    pattern = f"%{re.sub(r'[%_\\]', r'\\\g<0>', text)}%"
    matches: list[TranscriptMatch] = []
    matched_paths: set[str] = set()

    def add_paths(candidates: Iterable[str], time: float = 0, entry_id: int | None = None) -> None:
        for path in candidates:
            if path not in matched_paths and text in path.casefold():
                matched_paths.add(path)
                matches.append(TranscriptMatch("path", path, time, entry_id))

    with open_index(state_directory) as index:
        for entry_id, kind, content, time in index.execute(_MATCH_QUERY, [pattern]):
            if kind == "edit":
                add_paths([content], time, entry_id)
            else:
                matches.append(_build_match(kind, content, text, time, entry_id))
            if len(matches) > MAX_MATCHES_PER_PANE:
                return matches
        add_paths(path.decode(errors="replace") for path in paths)
        add_paths(path for (path,) in index.execute("SELECT path FROM changed_paths"))
    if text in prompt.casefold() and all(match.kind != "prompt" for match in matches):
        matches.append(_build_match("prompt", prompt, text, 0, None))
    return matches[: MAX_MATCHES_PER_PANE + 1]


def _build_match(
    kind: MatchKind, content: str, text: str, time: float, entry_id: int | None
) -> TranscriptMatch:
    """Return a match with the line of `content` that has `text`, shortened around it."""
    if match := re.search(re.escape(text), content, re.IGNORECASE):
        position = match.start()
    else:  # Folding lengthens a character such as ß, so this is approximate.
        folded_content = content.casefold()
        position = folded_content.find(text) * len(content) // len(folded_content)
    line_start, line_end = content.rfind("\n", 0, position) + 1, content.find("\n", position + len(text))
    line_end = len(content) if line_end < 0 else line_end
    start = max(line_start, position - _CONTEXT_CHARACTERS)
    end = min(line_end, position + len(text) + _CONTEXT_CHARACTERS)
    excerpt = f"{'…' * (start > line_start)}{content[start:end].strip()}{'…' * (end < line_end)}"
    return TranscriptMatch(kind, excerpt, time, entry_id)
