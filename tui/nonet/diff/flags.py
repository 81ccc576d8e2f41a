"""Flags the changed files that need particular attention in a review."""

import re
from pathlib import Path
lazy from collections.abc import Iterator

from nonet.git.content_scan import scan_changes
from nonet.git.diff import list_changed_files, open_changed_lines, read_sizes
from nonet.git.scratch_repository import diff_trees
from nonet.git.secret_patterns import is_credential_file
from nonet.model.changes import ChangeStatus, FileChange
from nonet.model.diff import Comparison, is_generated
from nonet.model.review import Flag, FlagReason

_LARGE_FILE_BYTES = 1_000_000
_LARGE_CHANGE_LINES = 5000


def _compile_path_pattern(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"(?:^|/)(?:%s)\Z" % pattern, re.VERBOSE | re.IGNORECASE)


_TEST_PATH = _compile_path_pattern(
    rb"""(tests?|specs?|__tests__|e2e)/.* | test_[^/]* | tests?\.\w+ | [^/]*[._-](test|spec)s?\.\w+
    | (?-i:[^/]*Tests?\.\w+)"""
)
DEPENDENCY_FILE = _compile_path_pattern(
    rb"""package\.json | (package-lock|npm-shrinkwrap|composer|deno)\.json | pnpm-lock\.yaml
    | [^/]*\.lockb? | (pyproject|pylock|Cargo)\.toml | setup\.(py|cfg)
    | (requirements|constraints)[^/]*\.(txt|in)
    | requirements/[^/]*\.txt | Pipfile | go\.(mod|sum) | Gemfile | [^/]*\.(gemspec|csproj) | pom\.xml
    | build\.gradle(\.kts)? | mix\.exs | Package\.swift | pubspec\.yaml | Podfile | \.gitmodules"""
)
_PATH_PATTERNS = {
    FlagReason.CI: _compile_path_pattern(
        rb"""\.github/(workflows|actions)/.* | \.(circleci|buildkite|ci|husky|woodpecker)/.* | Jenkinsfile
        | (\.gitlab-ci|\.travis|\.drone|azure-pipelines|bitbucket-pipelines|\.pre-commit-config)\.ya?ml"""
    ),
    FlagReason.NONET: _compile_path_pattern(rb"\.nonet\.toml"),
    FlagReason.DEPENDENCIES: DEPENDENCY_FILE,
}
_SKIP_MARKER = re.compile(
    rb"""mark\.(skip|xfail) | \b(pytest|unittest)\.(skip|xfail|expectedFailure) | @skip | \.skipTest\(
    | \b(it|test|describe|context)\.(skip|only|todo|fixme)\b | \b(xit|xtest|xdescribe|fdescribe)[( ]
    | \b[tb]\.Skip(f|Now)?\( | @(Disabled|Ignore)\b | \[Ignore\b | markTestSkipped | \#\[ignore\b""",
    re.VERBOSE,
)
_TEST_CASE = re.compile(
    rb"""^[ \t]*((async\ )?def\ test | func\ [Tt]est | (it|test)(\.\w+)?[(\ ]\s?["'`]
    | @Test\b | \[(Test|Fact|Theory)\b | \#\[(tokio::)?test\b)""",
    re.VERBOSE | re.MULTILINE,
)


def is_test(path: bytes) -> bool:
    return bool(_TEST_PATH.search(path))


def find_flags(repository: Path, comparison: Comparison) -> list[Flag]:
    files = list_changed_files(repository, comparison.old, comparison.new)
    sizes = read_sizes(repository, (change.new.id for change in files if change.new.has_content))
    scan = scan_changes(repository, diff_trees(repository, comparison.old, comparison.new))
    flags = [Flag(FlagReason.MARKERS, path) for path in scan.marker_paths]
    # An edit of a tracked credentials file is flagged too, although a merge doesn't reject it.
    edited_paths = [c.path for c in files if c.status is ChangeStatus.MODIFIED and is_credential_file(c.path)]
    flags += [Flag(FlagReason.SECRET, path) for path in sorted({*scan.secrets, *edited_paths})]
    with open_changed_lines(repository, comparison.old, comparison.new) as get_patch:
        return flags + [
            Flag(reason, change.path)
            for change in files
            for reason in _find_reasons(change, get_patch(change), sizes.get(change.new.id, 0))
        ]


def _find_reasons(change: FileChange, patch: bytes, size: int) -> Iterator[FlagReason]:
    """Yield the reasons to flag `change`. `patch` has its changed lines, and `size` is in bytes."""
    removed, added = (b"\n".join(re.findall(rb"\n%s([^\n]*)" % sign, patch)) for sign in (rb"-", rb"\+"))
    was_test = is_test(change.old.path) and change.status is not ChangeStatus.ADDED
    is_now_test = is_test(change.path) and change.status is not ChangeStatus.DELETED
    may_contain_tests = is_now_test or change.path.endswith(b".rs")
    if (was_test and not is_now_test) or (
        may_contain_tests and _has_more_matches(_TEST_CASE, removed, added)
    ):
        yield FlagReason.TESTS_DELETED
    if may_contain_tests and _has_more_matches(_SKIP_MARKER, added, removed):
        yield FlagReason.TESTS_SKIPPED
    for reason, pattern in _PATH_PATTERNS.items():
        if pattern.search(change.path) or pattern.search(change.old.path):
            yield reason
    is_long = change.added > _LARGE_CHANGE_LINES and not is_generated(change.path)
    if is_long or (size > _LARGE_FILE_BYTES and change.old.id != change.new.id):
        yield FlagReason.LARGE


def _has_more_matches(pattern: re.Pattern[bytes], text: bytes, other: bytes) -> bool:
    match_count = len(pattern.findall(text))
    return match_count > 0 and match_count > len(pattern.findall(other))
