"""`Dialog`, the base of every dialog, and the generic prompts: confirmation, text and choice."""

from typing import Any, NamedTuple
lazy from collections.abc import Awaitable, Callable, Sequence

from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from nonet.app.actions import Action
from nonet.app.context import AppContext, get_app, redirect_errors
from nonet.app.input.keymap import format_hint_key
from nonet.app.textual_adapter import TransientScreen, build_bindings
from nonet.app.widgets.choice_list import ChoiceList
from nonet.app.widgets.fields import create_text_input
from nonet.app.widgets.spinner import SPINNER_DELAY_SECONDS, SpinnerLine
from nonet.util.text import escape_control_characters

CANCEL = Action("dialog.cancel", "escape", "cancel", method="cancel")
CLOSE = Action("dialog.close", "escape q enter", "close", method="cancel")
DECLINE = Action("dialog.decline", "n q", "cancel", method="cancel")
# The focused widget or Textual handles these keys. The rows are for hints.
SUBMIT = Action("dialog.submit", "enter", "done")
SCROLL = Action("dialog.scroll", "up down", "scroll", key_label="↑↓")
FOCUS_NEXT = Action("dialog.focus-next", "tab", "next")
LIST_ACTIONS = (
    Action("choice.down", "down ctrl+n tab", "next", method="run_in_list('cursor_down')"),
    Action("choice.up", "up ctrl+p shift+tab", "previous", method="run_in_list('cursor_up')"),
    Action("choice.page-down", "pagedown", "page down", method="run_in_list('page_down')"),
    Action("choice.page-up", "pageup", "page up", method="run_in_list('page_up')"),
)
"""For a dialog whose text field has the focus while these keys move in its list."""

_CONFIRM = Action("confirmation.confirm", "enter y", "confirm", method="confirm")
_MAX_CHOICE_ROWS = 14
_KEYWORD_COLUMN = 100


class Dialog[T](ModalScreen[T | None], TransientScreen[T | None]):
    """A box over the panes, which are still painted around it. Esc dismisses it with None."""

    SCOPED_CSS = False
    DEFAULT_CSS = """
    Dialog { align: center middle; background: transparent; }
    Dialog > #box {
        width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 1 2 0 2;
        background: $nonet-surface; color: $nonet-text; border: round $nonet-accent;
        border-title-style: bold; border-title-color: $nonet-accent;
    }
    Dialog #error { color: $nonet-failed; margin-top: 1; display: none; }
    Dialog #hints { color: $nonet-muted; margin-top: 1; }
    Dialog Input, Dialog TextArea {
        border: none; padding: 0 1; background: $nonet-background; color: $nonet-text;
        &:focus { border: none; background: $nonet-selection; background-tint: transparent; }
    }
    Dialog #box Input {
        height: 1; background: $nonet-background; color: $nonet-text;
        &:focus { background: $nonet-selection; }
        & > .input--placeholder { color: $nonet-muted; text-style: italic; }
        & > .input--cursor { color: $nonet-text; background: $nonet-surface; text-style: reverse; }
    }
    Dialog OptionList {
        border: none; padding: 0; height: auto; max-height: 16; background: $nonet-surface;
        text-wrap: nowrap; text-overflow: ellipsis; scrollbar-size-vertical: 1;
        &:focus { border: none; background-tint: transparent; }
        & > .option-list--option { padding: 0 1; }
    }
    """
    BINDINGS = build_bindings(CANCEL)

    heading = ""
    hints: Sequence[Action] = ()
    """The actions that the last line lists at first."""

    def compose(self) -> ComposeResult:
        with Vertical(id="box") as box:
            box.border_title = Content(escape_control_characters(self.heading))
            yield from self.compose_body()
            yield Static(id="error")
            yield Static(format_hints(self.hints), id="hints")

    def compose_body(self) -> ComposeResult:
        yield from ()

    def set_hints(self, actions: Sequence[Action]) -> None:
        self.query_one("#hints", Static).update(format_hints(actions))

    def show_error(self, text: str) -> None:
        """Show `text` above the hints. An empty `text` hides the line."""
        error_line = self.query_one("#error", Static)
        error_line.update(Content(escape_control_characters(text)))
        error_line.display = bool(text)

    def action_cancel(self) -> None:
        self.dismiss(None)

    def dismiss(self, result: T | None = None) -> Any:
        """Ignore a second call: the user can dismiss a dialog just as its operation ends."""
        return super().dismiss(result) if self.is_attached and self.app.screen is self else None


def format_hints(actions: Sequence[Action]) -> Content:
    return Content("   ").join(
        Content.assemble((format_hint_key(action), "bold $nonet-accent"), f" {action.label}")
        for action in actions
    )


class _ConfirmationDialog(Dialog[bool]):
    DEFAULT_CSS = """
    _ConfirmationDialog VerticalScroll { height: auto; max-height: 60vh; scrollbar-size-vertical: 1; }
    """
    BINDINGS = build_bindings(_CONFIRM, DECLINE)

    def __init__(self, heading: str, text: str, *hints: Action) -> None:
        super().__init__()
        self.heading, self._text, self.hints = heading, text, hints

    def compose_body(self) -> ComposeResult:
        lines = map(escape_control_characters, self._text.splitlines())
        yield VerticalScroll(Static(Content("\n".join(lines))))

    def action_confirm(self) -> None:
        self.dismiss(True)


async def prompt_for_confirmation(app: AppContext, heading: str, text: str, confirm_label: str) -> bool:
    dialog = _ConfirmationDialog(heading, text, _CONFIRM.with_label(confirm_label), CANCEL)
    return bool(await app.push_screen_wait(dialog))


async def show_information(app: AppContext, heading: str, text: str) -> None:
    await app.push_screen_wait(_ConfirmationDialog(heading, text, CLOSE))


class _TextInputDialog(Dialog[str]):
    DEFAULT_CSS = "_TextInputDialog SpinnerLine { margin-top: 1; }"
    hints = (SUBMIT, CANCEL)

    def __init__(
        self, heading: str, value: str, note: str, submit: Callable[[str], Awaitable[object]] | None
    ) -> None:
        super().__init__()
        self.heading, self._value, self._note, self._submit = heading, value, note, submit
        self._is_submitting = False

    def compose_body(self) -> ComposeResult:
        if self._note:
            yield Static(Content(self._note + "\n"))
        yield create_text_input(self._value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if not self._is_submitting:
            self._is_submitting = True
            self.run_worker(get_app(self).hold_input(self._submit_text(event.value.strip())))

    async def _submit_text(self, text: str) -> None:
        spinner = SpinnerLine("Working")
        timer = self.set_timer(SPINNER_DELAY_SECONDS, lambda: self._show_spinner(spinner))
        with redirect_errors(self._show_submit_error):
            if self._submit:
                await self._submit(text)
            self.dismiss(text)
        timer.stop()
        self._is_submitting = False

    def _show_spinner(self, spinner: SpinnerLine) -> None:
        self.show_error("")
        self.query_one("#box").mount(spinner, before="#error")
        self.set_hints([CANCEL.with_label("stop waiting")])

    def _show_submit_error(self, text: str) -> None:
        self.show_error(text)
        self.set_hints(self.hints)
        self.query(SpinnerLine).remove()


async def prompt_for_text(
    app: AppContext,
    heading: str,
    value: str = "",
    *,
    note: str = "",
    submit: Callable[[str], Awaitable[object]] | None = None,
) -> str | None:
    """Prompt for one line, initially `value`. Return it, or None if the user cancels.

    `submit` is awaited with the line first. If it fails, the dialog stays open and shows the error.
    """
    return await app.push_screen_wait(_TextInputDialog(heading, value, note, submit))


class Choice[T](NamedTuple):
    value: T
    label: str | Content
    detail: str = ""
    """Shown dimly after the label, and searched."""
    keywords: str = ""
    """Searched, but not shown."""


class ChoiceDialog[T](Dialog[T]):
    DEFAULT_CSS = """
    ChoiceDialog { align-vertical: top; & > #box { margin-top: 2; } & Input { margin-bottom: 1; } }
    """
    BINDINGS = build_bindings(*LIST_ACTIONS)
    hints = (SCROLL.with_label("move"), SUBMIT.with_label("choose"), CANCEL)

    def __init__(self, heading: str, choices: Sequence[Choice[T]], row_count: int = 0) -> None:
        super().__init__()
        self.heading, self._choices = heading, choices
        self._list = ChoiceList()
        self._list.can_focus = False
        self._list.styles.height = row_count or min(len(choices), _MAX_CHOICE_ROWS)

    def compose_body(self) -> ComposeResult:
        yield create_text_input(placeholder="Type to search")
        self.set_choices(self._choices, "")
        yield self._list

    def set_choices(self, choices: Sequence[Choice[T]], query: str) -> None:
        self._choices = choices
        self._labels = [
            label if isinstance(label, Content) else Content(escape_control_characters(label))
            for _, label, *_ in choices
        ]
        self._filter_choices(query)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._filter_choices(event.value)

    def _filter_choices(self, query: str) -> None:
        """List the choices that contain every word of `query`, those with the earliest matches first."""
        words, label_width = query.casefold().split(), max(label.cell_length for label in self._labels)
        matches = []
        for index, (label, choice) in enumerate(zip(self._labels, self._choices, strict=True)):
            # Padded, so that the rank of a keyword doesn't depend on the length of the label.
            text = f"{f'{label.plain} {choice.detail}':{_KEYWORD_COLUMN}} {choice.keywords}".casefold()
            if all(word in text for word in words):
                detail = Content.styled(escape_control_characters(choice.detail), "$nonet-muted")
                line = label + " " * (label_width - label.cell_length + 2) + detail
                matches.append((sum(map(text.index, words)), index, Option(line, id=str(index))))
        self._list.set_options(option for *_, option in sorted(matches))
        self._list.highlighted = 0 if matches else None
        if not matches:
            self._list.add_option(Option("Nothing matches.", disabled=True))

    async def action_run_in_list(self, method: str) -> None:
        await self._list.run_action(method)

    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    def _choose_highlighted(self) -> None:
        if option := self._list.highlighted_option:
            self.dismiss(self._choices[int(option.id or 0)].value)


async def prompt_for_choice[T](app: AppContext, heading: str, choices: Sequence[Choice[T]]) -> T | None:
    """Let the user search `choices`, which must not be empty. Return the chosen value, or None on cancel."""
    return await app.push_screen_wait(ChoiceDialog(heading, choices))
