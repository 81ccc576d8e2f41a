"""Saves a clone's review state: the reviewed work, viewed marks and comments."""

import threading
from contextlib import contextmanager
lazy from collections.abc import Iterator

from msgspec import Struct

from nonet.model.changes import FileVersion
from nonet.model.clone import Clone
from nonet.model.review import Comment
from nonet.util import storage
from nonet.util.paths import StateFile


class ReviewedWork(Struct, frozen=True):
    """The work that was reviewed, as the difference between a commit and a tree."""

    base: str
    tree: str


class SavedReview(Struct):
    reviewed: ReviewedWork | None = None
    viewed: list[FileVersion] = []
    """A mark belongs to a file's content, so it no longer applies when the file changes."""
    comments: list[Comment] = []
    sent_message: str = ""
    """The start of the message with the last round of comments, which identifies it in the transcript."""


_lock = threading.Lock()


def load_review(clone: Clone) -> SavedReview:
    return storage.load_json(clone.state_directory / StateFile.REVIEW, SavedReview) or SavedReview()


@contextmanager
def edit_review(clone: Clone) -> Iterator[SavedReview]:
    with _lock:
        review = load_review(clone)
        yield review
        storage.save_json(clone.state_directory / StateFile.REVIEW, review)


def mark_viewed(clone: Clone, versions: list[FileVersion], viewed: bool) -> None:
    paths = {version.path for version in versions}
    with edit_review(clone) as review:
        review.viewed = [mark for mark in review.viewed if mark.path not in paths] + versions * viewed
