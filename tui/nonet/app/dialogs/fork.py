"""The dialog that forks a pane."""

from textual.app import ComposeResult
from textual.widgets import Static

from nonet.app.context import AppContext
from nonet.app.dialogs.pane_form import PaneFormDialog, create_form_row, set_row_visible
from nonet.app.widgets.option_row import RadioRow
from nonet.config.profiles import Profile, load_profiles
from nonet.config.user import load_config
from nonet.model.names import derive_name, find_unused_name
from nonet.protocol.checkpoints import ForkPane, get_fork_name
from nonet.protocol.views import PaneView


class _ForkDialog(PaneFormDialog):
    DEFAULT_CSS = "_ForkDialog #origin { margin-bottom: 1; }"

    def __init__(
        self, pane: PaneView, checkpoint_id: str, profile: Profile | None, taken_names: set[str]
    ) -> None:
        name_placeholder = f"from the task, or {find_unused_name(get_fork_name(pane.name), taken_names)}"
        super().__init__("What should the fork do? It can also start idle.", name_placeholder, "the same")
        self.heading, self._pane, self._checkpoint_id = f"Fork {pane.name}", pane, checkpoint_id
        self._profile, self._taken_names = profile, taken_names
        self._conversation_row = RadioRow({False: "new conversation", True: "keep the conversation"}, False)

    def compose_body(self) -> ComposeResult:
        origin = f"checkpoint {self._checkpoint_id}" if self._checkpoint_id else "its files as they are"
        yield Static(f"The new pane starts from {origin}.", id="origin", markup=False)
        yield create_form_row("Task", self._task_box)
        yield create_form_row("Name", self._name_input, starts_group=True)
        yield create_form_row("Context", self._conversation_row)
        yield create_form_row("Model", self._model_input)
        yield create_form_row("Mode", self._mode_row)

    def on_mount(self) -> None:
        self.offer_settings_of([self._profile] if self._profile else [])
        set_row_visible(self._conversation_row, bool(self._profile and self._profile.fork_format))

    def build_request(self) -> ForkPane:
        task = self._task_box.text.strip()
        stem = derive_name(task)
        return ForkPane(
            self._pane.address,
            self._name_input.value.strip() or (stem and find_unused_name(stem, self._taken_names)),
            self._checkpoint_id,
            prompt=task,
            model=self.model,
            mode=self._mode_row.value,
            conversation=self._conversation_row.value,
        )


async def fork_pane(app: AppContext, pane: PaneView, checkpoint_id: str = "") -> bool:
    """Prompt for a task, and fork `pane` at `checkpoint_id` or as it is. Return whether it was forked."""
    profile = load_profiles(load_config().agents).get(pane.agent)
    taken_names = {name.casefold() for other in app.view.panes for name in (other.name, other.group)}
    return bool(await app.push_screen_wait(_ForkDialog(pane, checkpoint_id, profile, taken_names)))
