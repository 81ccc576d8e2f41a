"""The dialog that searches the prompts, replies and changed paths of panes while the user types."""

import asyncio
import re
from typing import NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from nonet.app.context import AppContext, get_connection, redirect_errors
from nonet.app.dialogs.base import CANCEL, LIST_ACTIONS, SCROLL, SUBMIT, Dialog
from nonet.app.textual_adapter import build_bindings
from nonet.app.widgets.bar import truncate_text
from nonet.app.widgets.choice_list import ChoiceList
from nonet.app.widgets.fields import create_text_input
from nonet.model.transcript import TranscriptMatch
from nonet.presentation.transcript import format_single_line
from nonet.protocol.transcripts import PaneMatches, SearchTranscripts

_DEBOUNCE_SECONDS = 0.06
_MAX_ROWS = 200
_MAX_NAME_COLUMNS = 24
_LEADING_CHARACTERS = 20


class SearchChoice(NamedTuple):
    text: str
    result: PaneMatches
    match: TranscriptMatch


class _SearchDialog(Dialog[SearchChoice]):
    DEFAULT_CSS = """
    _SearchDialog {
        align-vertical: top;
        & > #box { margin-top: 2; width: 110; }
        & Input { margin-bottom: 1; }
        & #box OptionList { height: 55vh; max-height: 24; }
    }
    """
    BINDINGS = build_bindings(*LIST_ACTIONS)
    hints = (SCROLL.with_label("move"), SUBMIT.with_label("open"), CANCEL)

    def __init__(self, address: str, text: str) -> None:
        super().__init__()
        self.heading, self._address = "Search this pane" if address else "Search all panes", address
        self._input = create_text_input(text, "A prompt, a reply or a changed path")
        self._list = ChoiceList()
        self._list.can_focus = False
        self._choices: list[SearchChoice] = []
        self._searched_text = ""

    def compose_body(self) -> ComposeResult:
        yield from (self._input, self._list)

    def on_input_changed(self) -> None:
        self.run_worker(self._search(_DEBOUNCE_SECONDS), exclusive=True)

    async def _search(self, delay_seconds: float) -> None:
        await asyncio.sleep(delay_seconds)
        if (text := self._input.value.strip()) == self._searched_text:
            return
        results: list[PaneMatches] = []
        self.show_error("")
        with redirect_errors(self.show_error):
            if text:
                results = await get_connection(self).send_request(SearchTranscripts(text, self._address))
        limit = max(_MAX_ROWS // max(len(results), 1), 1)
        self._searched_text = text
        self._choices = [
            SearchChoice(text, result, match) for result in results for match in result.matches[:limit]
        ]
        name_width = min(max((len(_format_name(result)) for result in results), default=0), _MAX_NAME_COLUMNS)
        self._list.set_options(Option(_format_choice(choice, name_width)) for choice in self._choices)
        self._list.highlighted = 0 if self._choices else None
        if text and not results:
            self._list.add_option(Option("Nothing matches.", disabled=True))
        elif any(result.is_truncated or len(result.matches) > limit for result in results):
            self._list.add_option(Option("Older matches aren't listed. Type more.", disabled=True))

    async def action_run_in_list(self, method: str) -> None:
        await self._list.run_action(method)

    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    async def _choose_highlighted(self) -> None:
        await self._search(0)  # Enter may come before the results for the last key.
        if self._choices:
            self.dismiss(self._choices[self._list.highlighted or 0])


def _format_name(result: PaneMatches) -> str:
    return result.pane + " (removed)" * result.is_removed


def _format_choice(choice: SearchChoice, name_width: int) -> Content:
    text, pattern = format_single_line(choice.match.text), re.compile(re.escape(choice.text), re.IGNORECASE)
    if (match := pattern.search(text)) and match.start() > 2 * _LEADING_CHARACTERS:
        text = f"…{text[match.start() - _LEADING_CHARACTERS :]}"
    name = truncate_text(_format_name(choice.result), name_width)
    return Content.assemble(
        (f"{name:{name_width}}  ", "$nonet-muted" if choice.result.is_removed else "bold"),
        (f"{choice.match.kind:6}  ", "$nonet-muted"),
        Content(text).highlight_regex(pattern, style="bold underline"),
    )


async def prompt_for_search_match(app: AppContext, address: str = "", text: str = "") -> SearchChoice | None:
    """Let the user search the pane at `address`, or all panes. Return the chosen match, or None."""
    return await app.push_screen_wait(_SearchDialog(address, text))
