"""The option list of dialogs and screens."""

from textual.widgets import OptionList


class ChoiceList(OptionList):
    """An `OptionList` that ignores page keys while its height is zero, when Textual's would raise."""

    def action_page_up(self) -> None:
        if self.scrollable_content_region:
            super().action_page_up()  # type: ignore[no-untyped-call]

    def action_page_down(self) -> None:
        if self.scrollable_content_region:
            super().action_page_down()  # type: ignore[no-untyped-call]
