"""Words the message that resumes a failed turn."""

from nonet.model.failure import Failure, FailureKind

_PREFIX = "Your last turn was cut off"
_PROMPT_HEADING = "\n\nThe request was:\n\n"
_MAX_QUOTED_LENGTH = 100_000


def build_continuation(failure: Failure, prompt: str) -> str:
    """Return the message for an agent whose turn on `prompt` ended in `failure`. `prompt` may be unknown.

    The message quotes `prompt`, because some agents drop the prompt of a failed turn from their history.
    """
    if prompt.startswith(_PREFIX):  # That turn was a continuation too.
        prompt = prompt.partition(_PROMPT_HEADING)[2]
    cause = "" if failure.kind is FailureKind.OTHER else f" ({failure.kind.label})"
    text = f"{_PREFIX}{cause}. Continue where you stopped, and don't repeat what is done."
    is_quotable = prompt.strip() and len(prompt) <= _MAX_QUOTED_LENGTH
    if not is_quotable or failure.kind is FailureKind.CONTEXT:  # The prompt may be what overflowed.
        return text
    return f"{text}{_PROMPT_HEADING}{prompt}"
