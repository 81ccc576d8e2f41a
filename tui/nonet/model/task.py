"""An item of a task list."""

from msgspec import Struct


class Task(Struct, frozen=True):
    text: str
    after_indexes: tuple[int, ...] = ()
    """The tasks of the same list that must land first."""
    after_panes: tuple[str, ...] = ()
    """Likewise, the names of panes or groups."""
