"""The results of putting a pane's work into the source's working tree, and of removing it again."""

from msgspec import Struct

from nonet.util.text import format_count, format_paths


class UnapplyResult(Struct, frozen=True):
    pane: str
    merged_paths: tuple[bytes, ...] = ()
    """The files from which the work was removed, and which keep the user's later edits."""
    kept_paths: tuple[bytes, ...] = ()
    """The files that were left as they are, since the user has committed them or chose to keep them."""

    def describe(self) -> str:
        sentences = [f"Removed the work of {self.pane} from your working tree."]
        if self.merged_paths:
            sentences.append(f"Your edits stay in {format_paths(self.merged_paths)}.")
        if self.kept_paths:
            sentences.append(f"Left unchanged: {format_paths(self.kept_paths)}.")
        return " ".join(sentences)


class ApplyResult(Struct, frozen=True):
    pane: str
    file_count: int
    skipped_paths: tuple[bytes, ...] = ()
    """Submodules, and files outside a sparse checkout."""
    replaced: UnapplyResult | None = None
    """The removal of the work that was applied before."""

    def describe(self) -> str:
        sentences = [self.replaced.describe()] if self.replaced and self.replaced.pane != self.pane else []
        files = format_count(self.file_count, "file")
        sentences.append(f"Applied {files} of {self.pane} to your working tree, uncommitted.")
        if self.skipped_paths:
            sentences.append(f"Skipped as submodules or not checked out: {format_paths(self.skipped_paths)}.")
        return " ".join(sentences)
