"""Recognizes the shell commands that run tests, and determines their results."""

import re
import shlex

from nonet.model.account import TestResult

_MAX_COMMAND_CHARACTERS = 2_000
_PREFIX = re.compile(
    r"(?:\w+=\S*|time|env|nice|exec|timeout \S+|npx|bunx|pnpx|(?:pnpm|yarn) (?:exec|dlx)|bundle exec"
    r"|(?:uv|poetry|pipenv|pdm|hatch|pixi|rye|coverage) run(?: --?(?:with|extra|group|python) \S+| -\S+)*"
    r"|(?:python[\d.]*|py)(?: -[A-Za-ln-z]\S*)*(?: -m)?|(?:ba|z)?sh(?: -\w+)*|if|then|do|!) "
)
_TEST_COMMAND = re.compile(
    r"(?:py\.?test|unittest|tox|nox|jest|vitest|mocha|ava|bats|rspec|phpunit|pest|ctest|prove|busted"
    r"|(?:run[_-]?)?tests?\.(?:sh|py)|test_\w+\.py|run[_-]?tests?"
    r"|(?:npm|pnpm|yarn|bun|deno|composer)(?: -\S+(?: (?!test|run|-)\S+)?)* "
    r"(?:run |task )?(?:t|tests?(?::\S+)?)"
    r"|(?:go|cargo|swift|dotnet|mix|dart|flutter|zig(?: build)?|stack|cabal|lein|sbt|meson|bazel|hatch|rails"
    r"|playwright|manage\.py|php artisan)(?: \+\S+)? (?:test|nextest)|cypress run|node --test"
    r"|(?:make|just|task|rake|mvnw?|gradlew?)(?: \S+)*? (?:(?:\S*:)?tests?(?:[-_:]\S+)?|check|verify|spec)"
    r")(?: |$)"
)
_NO_RUN_OPTION = re.compile(r" --(?:version|help|collect-only|co|list|no-run)\b")
_FAILURE_OUTPUT = re.compile(
    r"\b[1-9]\d* (?:failed|failing|failures?|errors?)\b|^(?:FAIL|--- FAIL|not ok|make.*\*\*\*)", re.MULTILINE
)
_SUCCESS_OUTPUT = re.compile(r"\b[1-9]\d* (?:passed|passing)\b|^(?:OK|PASS|ok)\b", re.MULTILINE)


def classify_test_run(command: str, exit_code: int | None, output: str, check: str = "") -> TestResult | None:
    """Return the result if `command` runs tests or the project's `check`, and otherwise None."""
    segments = _split_commands(command)
    check_commands = [words for words, _ in _split_commands(check)][-1:]
    indexes = [
        index for index, (words, _) in enumerate(segments) if _is_test(words) or words in check_commands
    ]
    if not indexes:
        return None
    # In `pytest | tail`, the exit code is that of `tail`.
    operators = {operator for _, operator in segments[indexes[0] : -1]}
    is_own_exit_code = (
        operators <= ({"&&", "|"} if "pipefail" in command else {"&&"}) and segments[-1][1] != "&"
    )
    if exit_code is not None and is_own_exit_code:
        return "failed" if exit_code else "passed"
    if _FAILURE_OUTPUT.search(output):
        return "failed"
    return "passed" if _SUCCESS_OUTPUT.search(output) else "unknown"


def _split_commands(script: str) -> list[tuple[str, str]]:
    """Return each simple command of `script`, with the operator after it. Here-documents are left out."""
    script = re.sub(r"<<-? *['\"]?(\w+)\b(?s:.*?)(?:\n\1\b|\Z)", "", script[:_MAX_COMMAND_CHARACTERS])
    lexer = shlex.shlex(re.sub(r"\d?>&\d|&>|\\\n", " ", script), posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    segments: list[tuple[str, str]] = []
    words: list[str] = []
    try:
        for token in lexer:
            if token and not token.strip("();|&\n"):
                if words:
                    segments.append((" ".join(words), token.strip("()\n") or ("&&" if token == ")" else ";")))
                words = []
            else:
                words.append(token)
    except ValueError:  # an unclosed quote
        words = []
    return [*segments, (" ".join(words), "")] if words else segments


def _is_test(command: str) -> bool:
    while True:
        program, space, arguments = command.partition(" ")
        command = f"{program if '=' in program else program.rpartition('/')[2]}{space}{arguments}"
        if _TEST_COMMAND.match(command):
            return not _NO_RUN_OPTION.search(command)
        if not (prefix := _PREFIX.match(command)):
            return False
        command = command[prefix.end() :]
