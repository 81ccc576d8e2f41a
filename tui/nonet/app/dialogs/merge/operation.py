"""The progress of a merge or check that this app requested. It continues while no dialog shows it."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple, Self
lazy from collections.abc import Callable

from nonet.model.merge import MergeAttempt, MergeMode, MergeStatus
from nonet.protocol.merges import (
    CheckFinished,
    CombinedCheckFinished,
    MergeFinished,
    MergeProgress,
    MergeResult,
)
from nonet.protocol.panes import WarningEvent
from nonet.protocol.wire import Event
from nonet.util.text import format_list

MAX_OUTPUT_LINES = 2000
_SUMMARY_TEMPLATES = {
    MergeMode.MERGE: "Landed {}.",
    MergeMode.BRANCH: "Landed {} on a branch.",
    MergeMode.PR: "Pushed {} for a pull request.",
}


class PaneResult(NamedTuple):
    pane_name: str
    """Empty for an error of the whole request."""
    detail: str
    succeeded: bool
    attempt: MergeAttempt | None = None
    is_failed_check: bool = False
    needs_approval: bool = False
    is_skipped: bool = False

    @property
    def summary(self) -> str:
        return MergeResult(self.pane_name, self.detail).summary if self.pane_name else self.detail


@dataclass
class MergeOperation:
    heading: str
    addresses: str
    """The panes, separated by commas. Empty for an attempt from the merge log."""
    stage: str = "Merging"
    results: list[PaneResult] = field(default_factory=list)
    output_lines: deque[str] = field(default_factory=lambda: deque(maxlen=MAX_OUTPUT_LINES))
    total_line_count: int = 0
    """The number of lines so far, of which `output_lines` holds the last."""
    warning: str = ""
    is_finished: bool = False
    on_change: Callable[[], object] | None = None
    """Set while a dialog shows the operation."""

    @classmethod
    def from_attempt(cls, attempt: MergeAttempt, output_lines: list[str]) -> Self:
        """Return the finished operation that `attempt`, an entry of the merge log, records."""
        succeeded = not attempt.stops_queue or attempt.status is MergeStatus.UNDONE
        return cls(
            f"Attempt {attempt.number}",
            "",
            results=[
                PaneResult(attempt.pane, attempt.detail or attempt.status.capitalize(), succeeded, attempt)
            ],
            output_lines=deque(output_lines),
            total_line_count=len(output_lines),
            is_finished=True,
        )

    @property
    def failure(self) -> PaneResult | None:
        return next((result for result in self.results if not result.succeeded), None)

    @property
    def has_succeeded(self) -> bool:
        return self.is_finished and not self.failure

    def handle_event(self, event: Event) -> None:
        match event:
            case MergeProgress(pane_name, stage, output):
                self._add_output(output)
                if stage:
                    self.stage = f"{pane_name}: {stage}" if "," in self.addresses else stage
            case MergeFinished(merge):
                self.results.append(
                    PaneResult(
                        merge.pane,
                        merge.detail,
                        merge.succeeded,
                        merge.attempt,
                        needs_approval=merge.needs_approval,
                        is_skipped=merge.is_skipped,
                    )
                )
                if merge.succeeded:  # Its output would be mistaken for the next pane's.
                    self.output_lines.clear()
                    self.stage = "Merging"
            case WarningEvent(text):
                self.warning = text
            case CheckFinished(pane_name, check):
                self.results.append(
                    PaneResult(pane_name, check.detail, check.passed, is_failed_check=not check.passed)
                )
            case CombinedCheckFinished(combined):
                names = combined.failing_sets[0] if combined.failing_sets else []
                if combined.failing_sets:
                    self.replace_output(combined.output)
                self.results.append(
                    PaneResult(
                        names[-1] if names else "",
                        combined.describe(),
                        not combined.failing_sets,
                        is_failed_check=bool(names),
                    )
                )
        if self.on_change:
            self.on_change()

    def _add_output(self, output: str) -> None:
        lines = output.splitlines()
        self.output_lines += lines
        self.total_line_count += len(lines)

    def replace_output(self, output: str) -> None:
        """Show only `output`. A search for a failure runs the check many times, and may end with a pass."""
        self.output_lines.clear()
        self._add_output(output)

    def add_error(self, text: str) -> None:
        self.results.append(PaneResult("", text, succeeded=False))

    def finish(self) -> None:
        self.is_finished = True
        if self.on_change:
            self.on_change()

    def format_summary(self) -> str:
        """Return one line that says how the finished operation ended."""
        failed_names = [
            result.pane_name for result in self.results if not result.succeeded and result.pane_name
        ]
        if self.failure and failed_names[1:]:
            return f"{self.failure.summary} Not merged: {format_list(failed_names[1:])}."
        if self.failure or not all(result.attempt for result in self.results[1:]) or len(self.results) == 1:
            summary = (self.failure or self.results[0]).summary
        else:
            summary = self._format_merged_panes()
        return " · ".join(filter(None, [summary, self.warning]))

    def _format_merged_panes(self) -> str:
        """Name the panes of a queue that succeeded, grouped by merge mode."""
        names_by_template: dict[str, list[str]] = {}
        for result in self.results:
            if attempt := result.attempt:
                is_empty = attempt.status is MergeStatus.EMPTY
                template = "Nothing to merge in {}." if is_empty else _SUMMARY_TEMPLATES[attempt.mode]
                names_by_template.setdefault(template, []).append(result.pane_name)
        return " ".join(template.format(format_list(names)) for template, names in names_by_template.items())
