"""The text box of a message, which takes text from the history, a preset or an external editor."""

import shutil
import tempfile
from pathlib import Path

from nonet.app.context import get_app
from nonet.app.dialogs.base import Choice, prompt_for_choice
from nonet.app.dialogs.presets import choose_preset, format_preview
from nonet.app.outer_terminal.external_editor import get_editor_command
from nonet.app.widgets.fields import TextBox
from nonet.config.presets import split_angles
from nonet.util import paths, storage
from nonet.util.errors import ExternalCommandError, NotFoundError


class MessageField(TextBox):
    """Up on the first line and Down on the last one step through the sent messages."""

    def __init__(self, text: str, sent_messages: list[str]) -> None:
        super().__init__(text, "Write a message")
        self._sent_messages = sent_messages
        self._entries = [*sent_messages, text]  # As in a shell, each entry retains the edits made to it.
        self._entry_index = len(sent_messages)

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    def replace_text(self, text: str) -> None:
        """Replace the whole content with `text`, as one step that can be undone."""
        self.replace(text, self.document.start, self.document.end, maintain_selection_offset=False)

    @property
    def draft(self) -> str:
        """Return the new message, even while an earlier one is displayed."""
        return self.text if self._entry_index == len(self._entries) - 1 else self._entries[-1] or self.text

    def action_cursor_up(self, select: bool = False) -> None:
        if not select and self.navigator.is_first_wrapped_line(self.cursor_location):
            self._move_in_history(-1)
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if not select and self.navigator.is_last_wrapped_line(self.cursor_location):
            self._move_in_history(1)
        else:
            super().action_cursor_down(select)

    def _move_in_history(self, step: int) -> None:
        if 0 <= self._entry_index + step < len(self._entries):
            self._entries[self._entry_index] = self.text
            self._entry_index += step
            self.replace_text(self._entries[self._entry_index])

    def _insert_paragraph(self, text: str) -> None:
        """Insert `text` at the cursor, starting on a new line."""
        self.insert(f"\n{text}" if self.cursor_location[1] else text)
        self.focus()

    async def insert_preset(self, source: Path) -> None:
        if text := await choose_preset(get_app(self), source):
            self._insert_paragraph(split_angles(text)[0] or text)

    async def insert_sent_message(self) -> None:
        if not self._sent_messages:
            raise NotFoundError("You have sent no message from here yet.", code="history_empty")
        choices = [Choice(text, format_preview(text)) for text in reversed(self._sent_messages)]
        if text := await prompt_for_choice(get_app(self), "Earlier messages", choices):
            self._insert_paragraph(text)

    async def edit_externally(self) -> None:
        editor = get_editor_command()
        data_directory = paths.create_private_directory(paths.get_data_directory())
        temporary_directory = Path(tempfile.mkdtemp(prefix="message-", dir=data_directory))
        path = temporary_directory / "message.md"
        path.write_text(self.text, encoding="utf-8")
        try:
            exit_status = await get_app(self).run_external_program([*editor, str(path)])
        except NotFoundError:
            shutil.rmtree(temporary_directory)
            raise
        text = storage.read_text(path)  # If this raises, the file that the error names must still exist.
        shutil.rmtree(temporary_directory)
        if exit_status or text is None:
            raise ExternalCommandError(
                f"{editor[0]} exited with status {exit_status}, so the message is unchanged.",
                code="editor_failed",
            )
        self.replace_text(text.rstrip("\n"))
        self.focus()
