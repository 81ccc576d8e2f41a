"""Renders the inbox's rows, and the request or reply beside them, as lines of an exact width."""

from dataclasses import dataclass
lazy from collections.abc import Collection

from rich.segment import Segment
from rich.style import Style

from nonet.config.themes import Theme
from nonet.model.approval import Block, BlockLine, Question
from nonet.model.diff import TokenStyle
from nonet.presentation.diff.cells import Segments, fit_to_width, justify_line, wrap_segments
from nonet.presentation.diff.palette import Palette
from nonet.presentation.inbox import format_item_age, list_row_details
from nonet.presentation.markdown import render_markdown, render_text
from nonet.presentation.summaries import format_failure, format_line, format_reply, wrap_line
from nonet.protocol.inbox import InboxDetail, InboxItem, InboxKind
from nonet.util.text import escape_control_characters, format_count

ROW_HEIGHT = 2
KIND_STYLES = {
    InboxKind.PERMISSION: ("▲", "blocked"),
    InboxKind.QUESTION: ("?", "blocked"),
    InboxKind.FAILED: ("✗", "failed"),
    InboxKind.FINISHED: ("●", "idle"),
    InboxKind.REVIEW: ("◆", "accent"),
}
"""The glyph of each kind, and the name of its colour."""

_MAX_TASK_LINES = 2
_SIDES = {"+": "added", "-": "removed"}
_PANE_ONLY_NOTE = "nonet can't read all of this request. Enter opens the pane, where you can answer it."


def _summarize_item(item: InboxItem) -> str:
    pane = item.pane
    if pane.request:
        return pane.request.text
    if item.kind is InboxKind.FAILED:
        return format_failure(pane) or (f"exit {pane.exit_code}" if pane.exit_code else "undelivered message")
    if item.kind is InboxKind.REVIEW and pane.pull_request and not pane.changes.to_review:
        return f"feedback on #{pane.pull_request.number}"
    if item.kind is InboxKind.REVIEW:
        return format_reply(pane) or f"{format_count(pane.changes.files, 'file')} to review"
    return format_reply(pane) or format_line(pane.status.detail, pane) or "finished"


@dataclass(frozen=True)
class InboxRenderer:
    palette: Palette
    theme: Theme
    width: int

    def render_row(self, item: InboxItem, name: str, *, is_selected: bool) -> list[Segments]:
        """Return `ROW_HEIGHT` lines. `name` is the pane's, with its session if that is another."""
        on, pane = "selection" if is_selected else "background", item.pane

        def create_segment(text: str, colour: str = "text", effects: str = "") -> Segment:
            return self.palette.create_segment(text, colour, on, effects)

        glyph, colour = KIND_STYLES[item.kind]
        marker, fill = create_segment("▌" if is_selected else " ", "accent"), self.palette.style(on=on)
        heading = [
            marker,
            create_segment(f"{glyph} ", colour),
            create_segment(f"{escape_control_characters(name)}  ", effects="bold"),
            create_segment(_summarize_item(item), "text" if item.kind is not InboxKind.FAILED else colour),
        ]
        age = [create_segment(f" {format_item_age(item)} ", "muted")]
        task = [marker, create_segment(f"  {format_line(pane.task, pane) or pane.program}", "muted")]
        details = [create_segment(f" {text}", colour) for text, colour in list_row_details(pane)]
        if pane.pull_request:  # Its number is the first detail.
            details[:1] = Segment.apply_style(details[:1], Style(link=pane.pull_request.url))
        return [
            justify_line(heading, age, self.width, fill),
            justify_line(task, [*details, create_segment(" ")], self.width, fill),
        ]

    def render_heading(self, item: InboxItem) -> list[Segments]:
        """Return whose item it is, and the start of its task, for a detail that is far from its row."""
        pane, create_segment = item.pane, self.palette.create_segment
        heading = [
            create_segment(pane.name, effects="bold"),
            create_segment(f"  {escape_control_characters(pane.program)} · {pane.lane}:{pane.slot}", "muted"),
        ]
        task_lines = wrap_line(format_line(pane.task, pane), self.width, _MAX_TASK_LINES)
        return [heading, *([create_segment(line, "muted")] for line in task_lines), []]

    def render_detail(
        self, detail: InboxDetail, question_index: int, chosen: Collection[int]
    ) -> list[Segments]:
        """Return all of `detail`, wrapped. `chosen` has the indexes of the ticked options of a question."""
        parts = [self._render_block(block) for block in detail.blocks]
        if detail.questions:
            parts.insert(0, self._render_question(detail.questions, question_index, chosen))
        if detail.item.pane.request and not detail.item.request_id:
            parts.insert(0, self._render_text(_PANE_ONLY_NOTE, "muted"))
        return [line for part in parts if part for line in ([], *part)][1:]

    def _render_text(
        self, text: str, colour: str = "text", effects: str = "", indent: int = 0
    ) -> list[Segments]:
        style, margin = self.palette.style(colour, effects=effects), self.palette.create_segment(" " * indent)
        lines = render_text(text, self.width - indent, self.theme) if text else []
        return [[margin, *Segment.apply_style(line, style)] for line in lines]

    def _render_question(
        self, questions: list[Question], index: int, chosen: Collection[int]
    ) -> list[Segments]:
        question = questions[index]
        counter = f"({index + 1} of {len(questions)}) " if len(questions) > 1 else ""
        lines = [*self._render_text(counter + question.text, effects="bold"), []]
        for number, option in enumerate(question.options, 1):
            checkbox = ("[x] " if number - 1 in chosen else "[ ] ") if question.allows_several else ""
            lines += self._render_text(f"{number}  {checkbox}{option.label}", "accent", "bold")
            lines += self._render_text(option.description, indent=3)
            lines += self._render_text(option.preview, "muted", indent=3)
        return lines

    def _render_block(self, block: Block) -> list[Segments]:
        lines = self._render_text(block.title, "accent", "bold")
        match block.kind:
            case "markdown":
                markdown = render_markdown(block.text, self.width, self.theme)
                return lines + [list(Segment.apply_style(line, self.palette.style())) for line in markdown]
            case "text" | "screen":
                return lines + self._render_text(block.text)
        number_width = len(str(max((line.number for line in block.lines), default=0) or ""))
        for index, line in enumerate(block.lines):
            if index or line.spans or line.sign != "@":
                lines += self._render_code_line(line, number_width)
        return lines

    def _render_code_line(self, line: BlockLine, number_width: int) -> list[Segments]:
        palette, side = self.palette, _SIDES.get(line.sign, "")
        on = f"{side}_line" if side and palette.has_tints else "background"
        segments = []
        for text, style, is_changed in line.spans:
            if side and not palette.has_tints and style is not TokenStyle.CONTROL_CHARACTER:
                segments.append(palette.create_segment(text, side, on, "reverse" if is_changed else ""))
            else:
                segments.append(
                    palette.create_segment(text, style.value, f"{side}_word" if is_changed else on)
                )
        sign = {"": "│", "@": "⋯"}.get(line.sign, line.sign)
        gutter = f"{line.number or '':>{number_width}} {sign} ".removeprefix("" if number_width else " ")
        code_width = self.width - len(gutter)
        return [
            [
                palette.create_segment("↪ ".rjust(len(gutter)) if index else gutter, side or "muted", on),
                *fit_to_width(piece, code_width, palette.style(on=on)),
            ]
            for index, piece in enumerate(wrap_segments(segments, code_width))
        ]
