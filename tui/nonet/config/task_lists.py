"""Parses a backlog: a Markdown list with one task per item."""

import re
import textwrap

from markdown_it import MarkdownIt

from nonet.model.task import Task
from nonet.util.errors import InvalidArgumentError, LimitExceededError

MAX_LINES = 20_000

_LIST_MARKER = re.compile(r" *(?:[-*+]|\d+[.)])[ \t]*(?:\[(?P<checkbox>[ xX])\](?:[ \t]+|$))?")
_DEPENDENCIES = re.compile(r"\(after:([^()]*)\)[ \t]*$", re.IGNORECASE)


def parse_tasks(text: str, origin: str) -> list[Task]:
    """Return each unchecked top-level item of `text`, with its nested content. Errors name `origin`.

    An item whose first line ends like `(after: 2, login)` depends on the second item, and on that pane.
    """
    # Bullets and spaces from a chat or a word processor aren't Markdown, and would hide an item.
    markdown = re.sub(r"(?<![^\r\n])( *)[•◦▪‣]", r"\1-", text.removeprefix("\ufeff").replace("\xa0", " "))
    lines = re.split(r"\r\n?|\n", markdown)
    if len(lines) > MAX_LINES:
        raise LimitExceededError(
            f"{origin} is over the limit of {MAX_LINES:,} lines.", hint="Split it.", code="task_list_too_long"
        )
    items = []
    for token in MarkdownIt("commonmark").disable("inline").parse("\n".join(lines)):
        if token.type == "list_item_open" and token.level == 1 and token.map:
            first_line, *other_lines = lines[slice(*token.map)]
            marker = _LIST_MARKER.match(first_line)
            item = ""  # a finished one still has its number
            if marker and marker["checkbox"] in (None, " "):
                item = f"{first_line[marker.end() :]}\n{textwrap.dedent('\n'.join(other_lines))}".strip()
            items.append(item)
    if not any(items):
        raise InvalidArgumentError(
            f"{origin} has no open task.",
            hint='Write each as a list item, like "- Fix the login".',
            code="no_tasks",
        )
    numbers = (number for number, item in enumerate(items, 1) if item)
    indexes = {number: index for index, number in enumerate(numbers)}
    return [_parse_task(item, indexes, len(items), origin) for item in items if item]


def _parse_task(item: str, indexes: dict[int, int], item_count: int, origin: str) -> Task:
    """Split the dependencies off `item`. `indexes` has the index of each open task by its item's number."""
    first_line, newline, other_lines = item.partition("\n")
    if not (match := _DEPENDENCIES.search(first_line)):
        return Task(item)
    references = match[1].replace(",", " ").split()
    numbers = [int(word[:9]) for word in references if word.isascii() and word.isdecimal()]
    for number in numbers:
        if not 1 <= number <= item_count:
            raise InvalidArgumentError(
                f"{origin} has no item {number} for another to come after.",
                hint=f"Count its items from 1 to {item_count}, finished ones included.",
                code="task_not_found",
            )
    return Task(
        f"{first_line[: match.start()].rstrip()}{newline}{other_lines}".strip(),
        tuple(indexes[number] for number in numbers if number in indexes),
        tuple(word for word in references if not (word.isascii() and word.isdecimal())),
    )
