"""The title, the notices and the footer of the review."""

from nonet.app.context import get_app
from nonet.app.screen_actions import REVIEW_ACTIONS
from nonet.app.screens.review.state import ReviewState
from nonet.app.widgets.bar import BarSegment, justify_segments, measure_segments, truncate_text
from nonet.app.widgets.diff.browser import DiffBrowser
from nonet.app.widgets.diff.hints import Hint, build_hint, build_hint_footer, build_navigation_hints
from nonet.model.agent import AgentState
from nonet.model.pull_request import PullRequestStatus
from nonet.model.review import FlagReason
from nonet.presentation.diff.section import RowKind
from nonet.presentation.pull_requests import format_status, get_status_colour
from nonet.presentation.status import format_breakage
from nonet.protocol.views import PaneView
from nonet.util.text import escape_control_characters, format_count, format_list

_MERGE_MODE_LABELS = {"merge": "merge", "branch": "land on a branch", "pr": "pull request"}
_SEVERE_FLAGS = (
    FlagReason.CONFLICT,
    FlagReason.NESTED,
    FlagReason.UNREADABLE,
    FlagReason.MARKERS,
    FlagReason.SECRET,
)


class ReviewBars:
    def __init__(self, state: ReviewState, browser: DiffBrowser) -> None:
        self._state, self._browser, self._app = state, browser, get_app(browser)
        self._theme, self._width = self._app.colours, browser.app.size.width

    def _build_hint(self, action_name: str, label: str, *, is_primary: bool = False) -> Hint:
        return build_hint(self._app, REVIEW_ACTIONS[action_name], label, is_primary=is_primary)

    def _build_notice(self, text: str, colour: str, action_name: str, label: str) -> list[BarSegment]:
        notice = BarSegment(f" {text} ", colour, target=REVIEW_ACTIONS[action_name].method)
        return [notice, *self._build_hint(action_name, label, is_primary=True)]

    def build_title(self, pane: PaneView, other_pane_count: int) -> list[BarSegment]:
        theme, width, files = self._theme, self._width, self._state.scope.files
        name = truncate_text(escape_control_characters(pane.name), width // 4)
        target = truncate_text(escape_control_characters(pane.target), width // 6)
        parent = f" on {truncate_text(pane.parent, width // 6)}" if pane.parent else ""
        left = [
            BarSegment(f" {name}", theme.accent, bold=True),
            BarSegment(f"{parent} → {target}  ", theme.muted),
        ]
        right = []
        if files:
            left += [
                BarSegment(format_count(len(files), "file"), theme.text),
                BarSegment(f" +{sum(change.added for change in files):,}", theme.added),
                BarSegment(f" -{sum(change.removed for change in files):,}", theme.removed),
            ]
            viewed_count = sum(change.new in self._state.viewed_versions for change in files)
            colour = theme.idle if viewed_count == len(files) else theme.muted
            right.append(BarSegment(f" {viewed_count:,}/{len(files):,} viewed ", colour))
        if self._browser.ignore_space:
            method = REVIEW_ACTIONS["review.ignore-space"].method
            left.append(BarSegment("  whitespace ignored", theme.blocked, target=f"focused.{method}"))
        if other_pane_count:
            right += self._build_hint("review.next-pane", format_count(other_pane_count, "more pane"))
        if blocked_count := sum(other.status.state is AgentState.BLOCKED for other in self._app.view.panes):
            text = f" ▲ {blocked_count} {'needs' if blocked_count == 1 else 'need'} you "
            counter = BarSegment(text, theme.blocked, bold=True)
            if measure_segments([*left, counter, *right]) <= width:
                right.insert(0, counter)
        for badge in self._build_badges(pane) if files else ():
            if measure_segments([*left, badge, *right]) <= width:
                left.append(badge)
        return justify_segments(left, right, width)

    def _build_badges(self, pane: PaneView) -> list[BarSegment]:
        """Return the result of the check, if it ran on this snapshot, and the panes that conflict with it."""
        theme, changes, badges = self._theme, pane.changes, []
        if changes.tree == self._state.review.preview.tree and changes.check in ("passed", "failed"):
            glyph, colour = ("✔", theme.idle) if changes.check == "passed" else ("✘", theme.failed)
            badges.append(BarSegment(f"  {glyph} check {changes.check}", colour))
        elif changes.check == "running":
            badges.append(BarSegment("  … checking", theme.working))
        if pane.has_parent_moved:
            badges.append(BarSegment(f"  {pane.parent} has moved", theme.working))
        if pane.is_applied:
            badges.append(BarSegment("  applied to your tree", theme.working))
        if names := [conflict.other for conflict in changes.conflicts if conflict.other != pane.target]:
            text = escape_control_characters(format_list(names, 2))
            badges.append(BarSegment(f"  ⚠ conflicts with {text}", theme.blocked))
        return badges

    def build_notices(self, *, has_test_warning: bool) -> list[list[BarSegment]]:
        review, accent, lines = self._state.review, self._theme.accent, []
        if self._state.is_incremental:
            text = "◆ Only what is new since your last review"
            lines.append(self._build_notice(text, accent, "review.scope", "everything"))
        elif review.incremental and review.unreviewed and review.incremental.files != review.full.files:
            text = f"◆ {format_count(len(review.unreviewed), 'file')} with work that you haven't reviewed"
            lines.append(self._build_notice(text, accent, "review.scope", "only that"))
        if review.full.files or review.flags:
            lines.append(self._build_flag_line(has_test_warning))
        return lines

    def build_pull_request_line(self, status: PullRequestStatus) -> list[BarSegment]:
        text, colour = f"#{status.number} {format_status(status)}", get_status_colour(status, self._theme)
        label = f"send {status.unsent_count} to the agent" if status.unsent_count else "details"
        hint = self._build_hint("review.feedback", label, is_primary=bool(status.unsent_count))
        text = truncate_text(text, self._width - measure_segments(hint) - 2)
        return justify_segments(
            [BarSegment(" "), BarSegment(text, colour, url=status.url)], hint, self._width
        )

    def _build_flag_line(self, has_test_warning: bool) -> list[BarSegment]:
        """Return exactly one line, even with no flags, so that flags which load later don't move the diff."""
        flags = {reason: paths for reason, paths in self._state.paths_by_flag.items() if paths}
        if not flags:
            is_blank = self._state.content_flags is None or has_test_warning
            return [BarSegment("" if is_blank else " Nothing is flagged", self._theme.muted)]
        right = self._build_hint("review.next-flag", "next")
        for max_names in (3, 1, 0):
            groups = [self._build_flag(reason, paths, max_names) for reason, paths in flags.items()]
            line = [segment for group in groups for segment in group]
            if measure_segments(line + right) <= self._width:
                return justify_segments(line, right, self._width)
        right = self._build_hint("review.next-flag", "more flags", is_primary=True)
        return build_hint_footer(groups, right, self._width)

    def _build_flag(self, reason: FlagReason, paths: list[bytes], max_names: int) -> list[BarSegment]:
        theme, target = self._theme, f"go_to_flag({reason.name!r})"
        names = paths if reason is FlagReason.UNMERGED else [path.rpartition(b"/")[2] for path in paths]
        text = format_list(list(map(escape_control_characters, names)), max_names) + "  " if max_names else ""
        colour = theme.failed if reason in _SEVERE_FLAGS else theme.blocked
        return [
            BarSegment(f" ⚑ {reason} ", colour, bold=True, target=target),
            BarSegment(text, theme.text, target=target),
        ]

    def build_footer(self, outdated_reason: str) -> list[BarSegment]:
        """Return the footer. `outdated_reason` is shown here, because a notice would move the diff."""
        review, hints = self._state.review, []
        if outdated_reason:
            notice, *hint = self._build_notice(
                f"● {outdated_reason}", self._theme.working, "review.newer", "show it"
            )
            hints.append([notice._replace(reverse=True, bold=True), *hint])
        if comments := review.unsent_comments:
            label = f"send {format_count(len(comments), 'comment')}"
            hints.append(self._build_hint("review.send", label, is_primary=True))
        hints += self._build_failure_hints()
        if review.preview.conflicts:
            hints.append(self._build_hint("review.sync", "resolve", is_primary=True))
        if review.full.files and (mode_label := _MERGE_MODE_LABELS.get(review.land)):
            exclusions = self._state.format_exclusions()
            label = f"{mode_label} without {exclusions}" if exclusions else mode_label
            hints.append(self._build_hint("review.merge", label, is_primary=True))
        if self._browser.document.sections:
            hints += [
                *self._build_cursor_hints(),
                self._build_hint("review.viewed", "viewed"),
                self._build_hint("review.leave-hunk", "leave out"),
                *build_navigation_hints(self._app),
                self._build_hint("review.select", "select"),
                self._build_hint("review.apply", "try it"),
                self._build_hint("review.editor", "editor"),
            ]
        hints.append(self._build_hint("review.story", "prompt"))
        right = self._build_hint("review.help", "keys") + self._build_hint("review.close", "close")
        return build_hint_footer(hints, right, self._width)

    def _build_failure_hints(self) -> list[Hint]:
        """Return the hint that sends a failed check of this snapshot to the agent, if one has failed."""
        pane = next((pane for pane in self._app.view.panes if pane.address == self._state.address), None)
        if not pane or pane.changes.tree != self._state.review.preview.tree:
            return []
        if pane.changes.check == "failed":
            return [self._build_hint("review.send-failure", "send the failure", is_primary=True)]
        if breakage := format_breakage(pane):
            return [self._build_notice(f"⚠ {breakage}", self._theme.failed, "review.send-failure", "send it")]
        return []

    def _build_cursor_hints(self) -> list[Hint]:
        document = self._browser.document
        row = document.get_row(document.cursor)
        if document.selection_anchor:
            return [self._build_hint("review.comment", "comment on these lines")]
        if row.comment and not row.comment.author:
            return [
                self._build_hint("review.comment", "edit"),
                self._build_hint("review.delete-comment", "delete"),
            ]
        hints = [self._build_hint("review.comment", "comment")]
        if row.kind is RowKind.GAP or (row.kind is RowKind.HEADER and document.section.is_collapsed):
            hints.append(self._build_hint("review.press", "open"))
        return hints
