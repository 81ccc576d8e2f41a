"""Proposes the title and the body of a pull request."""

import re
lazy from collections.abc import Sequence

from nonet.forge.prompts import clean_text
from nonet.model.pull_request import MAX_TITLE_CHARACTERS, AgentAccount, Issue

_MAX_SECTION_CHARACTERS = 20_000
_SUMMARY_HEADING = re.compile(
    r"(?im)^#+ .*\b(?:summary|description|what|changes|overview)\b.*\n(?:\s*<!--[\s\S]*?-->\n?)?"
)
_CODE = re.compile(r"(^```[\s\S]*?^```|`[^`\n]+`)", re.MULTILINE)
_ACTIVE_MARKUP = re.compile(
    r"(?<![\w/])@[\w/-]+"  # notifies people
    r"|\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+"  # closes an issue
    r"(?:[\w./-]*#\d+|https?://\S+/issues/\d+)"
    r"|!\[[^\]\n]*\](?:\([^)\n]*\))?|<[!/a-z][^>\n]*>?",  # loads an image, or hides text
    re.IGNORECASE,
)


def _quote_active_markup(text: str) -> str:
    """Format as code whatever in the agent's `text` would act when it is published."""
    parts = _CODE.split(text)
    return "".join(
        part if index % 2 else _ACTIVE_MARKUP.sub(r"`\g<0>`", part) for index, part in enumerate(parts)
    )


def propose_title(messages: Sequence[str], account: AgentAccount, issue: Issue | None, fallback: str) -> str:
    """`messages` are those of the commits that someone wrote. `fallback` is the one that nonet derived."""
    subjects = [message.partition("\n")[0] for message in messages]
    candidates = [
        *subjects[: len(subjects) == 1],
        issue.title if issue else "",
        account.title,
        *subjects,
        fallback,
    ]
    title = next(filter(str.strip, candidates), "").strip().partition("\n")[0]
    return clean_text(title, MAX_TITLE_CHARACTERS - 4)


def propose_body(messages: Sequence[str], account: AgentAccount, template: str) -> str:
    """Put the commits and the agent's last reply under the summary heading of `template`, or above it."""
    if len(messages) == 1:
        commits = messages[0].partition("\n")[2]
    else:
        commits = "\n".join(f"- {message.partition('\n')[0]}" for message in messages)
    reply = _quote_active_markup(clean_text(account.reply, _MAX_SECTION_CHARACTERS))
    summary = "\n\n".join(filter(None, [clean_text(commits, _MAX_SECTION_CHARACTERS), reply]))
    template = template.replace("\r\n", "\n")[:_MAX_SECTION_CHARACTERS].strip() + "\n"
    index = heading.end() if (heading := _SUMMARY_HEADING.search(template)) else 0
    return "\n\n".join(filter(None, [template[:index].strip(), summary, template[index:].strip()]))


def add_closing_reference(body: str, issue: Issue | None) -> str:
    """Make the pull request close `issue`, unless `body` has its own line for it, such as `Refs #12`."""
    if issue is None or re.search(rf"(?m)^\w+:? (?:#{issue.number}|{re.escape(issue.url)})\.?\s*$", body):
        return body
    return f"{body}\n\nCloses {issue.url}".strip()
