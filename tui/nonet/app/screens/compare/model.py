"""The state of the compare screen: the attempts, their changed files, the cursor and the marks."""

from dataclasses import dataclass, field

from nonet.model.changes import FileChange
from nonet.protocol.attempts import AttemptSummary, TakenPath


@dataclass
class ComparisonModel:
    attempts: list[AttemptSummary] = field(default_factory=list)
    changes_by_attempt: list[dict[bytes, FileChange]] = field(default_factory=list)
    """For each of `attempts`, its changes by path."""
    paths: list[bytes] = field(default_factory=list)
    """Every path that an attempt has changed, sorted."""
    attempt_index: int = 0
    file_index: int = 0
    base_address: str = ""
    """The attempt that is the old side of diffs. Empty for the target."""
    marked_paths: dict[bytes, str] = field(default_factory=dict)
    """For each path to combine, the address of the attempt to take it from."""

    @property
    def selected_attempt(self) -> AttemptSummary:
        return self.attempts[self.attempt_index]

    @property
    def selected_path(self) -> bytes | None:
        return self.paths[self.file_index] if self.paths else None

    @property
    def base_attempt(self) -> AttemptSummary | None:
        """Return the old side of the selected attempt's diff, or None if that is the target."""
        others = (attempt for attempt in self.attempts if attempt is not self.selected_attempt)
        return next((attempt for attempt in others if attempt.pane.address == self.base_address), None)

    def list_taken_paths(self) -> list[TakenPath]:
        return [TakenPath(address, path) for path, address in self.marked_paths.items()]

    def update(self, attempts: list[AttemptSummary], selected_address: str = "") -> None:
        """Replace the attempts, preserving the cursor and the marks. `selected_address` moves the cursor."""
        address, path = selected_address or self.selected_attempt.pane.address, self.selected_path
        self.attempts = attempts
        self.changes_by_attempt = [{change.path: change for change in attempt.files} for attempt in attempts]
        self.paths = sorted(set[bytes]().union(*self.changes_by_attempt))
        indexes = {attempt.pane.address: index for index, attempt in enumerate(attempts)}
        self.attempt_index = indexes.get(address, min(self.attempt_index, len(attempts) - 1))
        self.file_index = self.paths.index(path) if path in self.paths else 0
        self.base_address = self.base_address if self.base_address in indexes else ""
        self.marked_paths = {
            path: address
            for path, address in self.marked_paths.items()
            if address in indexes and path in self.changes_by_attempt[indexes[address]]
        }

    def move_cursor(self, attempt_step: int = 0, file_step: int = 0) -> None:
        self.attempt_index = max(0, min(self.attempt_index + attempt_step, len(self.attempts) - 1))
        self.file_index = max(0, min(self.file_index + file_step, len(self.paths) - 1))

    def toggle_marks(self, paths: list[bytes]) -> None:
        """Mark `paths` to be taken from the selected attempt. If all of them are, unmark them."""
        address = self.selected_attempt.pane.address
        if all(self.marked_paths.get(path) == address for path in paths):
            for path in paths:
                del self.marked_paths[path]
        else:
            self.marked_paths |= dict.fromkeys(paths, address)
