"""Recognises credentials, by a file's content or by its name."""

import re
lazy from collections.abc import Buffer

# A PEM header alone is common in parsers and manuals, so it counts only with key material after it. Line
# breaks may be escaped, as in JSON or a string literal. The material is the value: a rotated key is new.
# No part of the match crosses another header, which keeps the search linear.
_PRIVATE_KEY = rb"""-----BEGIN\ [A-Z0-9 ]{0,20}PRIVATE\ KEY(?:\ BLOCK)?-----
    (?:\\[rn] | [\s"'+,\\] | (?:Proc-Type|DEK-Info|Version|Comment):(?:[^\n\\-]|-(?!-))*+){0,200}+
    [A-Za-z0-9+/]{16}(?:[A-Za-z0-9+/=\s]|\\[rn]){0,400}"""
_PRIVATE_KEY_FILE = re.compile(rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----\s+[^-\s]{1,80}")

# Each starts with a literal, which `re` searches for quickly, and then looks behind for a word boundary.
# The boundaries keep a pattern from matching inside base64 data.
_TOKEN_PATTERNS = [
    (kind, re.compile(rb"%s(?<![A-Za-z0-9+]%s)%s" % (prefix, prefix, remainder)))
    for kind, prefix, remainder in (
        ("an AWS access key", rb"A[KS]IA", rb"[A-Z0-9]{16}(?![A-Za-z0-9+/])"),
        ("a GitHub token", rb"gh[pousr]_", rb"[A-Za-z0-9]{36}\b"),
        ("a GitHub token", rb"github_pat_", rb"\w{60,}"),
        ("a GitLab token", rb"glpat-", rb"[\w-]{20,}"),
        ("a Slack token", rb"xox[abpr]-", rb"\d[\w-]{20,}"),
        ("an API key", rb"sk-", rb"(?:(?:ant|proj)-[\w-]{32,}|[A-Za-z0-9]{40,})"),
        ("a Stripe key", rb"sk_live_", rb"\w{20,}"),
        ("a Google API key", rb"AIza", rb"[\w-]{35}(?![\w+-])"),
    )
]
_PATTERNS = [("a private key", re.compile(_PRIVATE_KEY, re.VERBOSE)), *_TOKEN_PATTERNS]
_PLACEHOLDER = re.compile(rb"example|x{12}|0{16}|your[_-]|placeholder|redacted", re.IGNORECASE)

# A password has no format, so it counts only where its position says what it is, and it looks generated.
_URL_PASSWORD = re.compile(rb"://[\w.%+-]{0,64}:(?P<value>[^\s/@'\"<>{}$\\]{8,128})@(?P<host>[\w.-]+)")
_ASSIGNMENT = rb"""(?i:_?(?:access_)?key)?["']?[ \t]*[:=][ \t]*["']?
    (?P<value>[\w!\#%&*+/=@^~-]{12,128})(?:["']|\r?$)"""
_ASSIGNED_PASSWORDS = [
    re.compile(name + _ASSIGNMENT, re.MULTILINE | re.VERBOSE)
    for name in (b"assword", b"ASSWORD", b"ecret", b"ECRET")
]
_LOCAL_HOST = re.compile(rb"[^.]+|127\..*|0\.0\.0\.0|.*\.(?:test|invalid|local|localhost)|.*example\.\w+")
_DUMMY_WORD = re.compile(rb"pass|secret|test|dummy|fake|change|sample|1234|abcd", re.IGNORECASE)
_MIN_CLASS_CHANGE_RATIO = 0.4

_CREDENTIAL_FILE = re.compile(
    rb"""(?:^|/)(?: \.env(?:\.[^/]*)? | id_(?:rsa|dsa|ecdsa|ed25519) | \.netrc | \.pypirc
    | [^/]*\.(?:key|p12|pfx|jks|keystore|tfstate) | (?:credentials|secrets?)(?:\.(?:json|ya?ml|toml))? )\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_TEMPLATE_FILE = re.compile(rb"[._-](?:example|sample|template|dist|defaults)\b[^/]*\Z", re.IGNORECASE)


def find_secrets(content: Buffer) -> dict[bytes, str]:
    """Return the kind of each credential in `content`, such as "a private key", by its value."""
    secrets = {
        b"".join(match[0].split()): kind
        for kind, pattern in _PATTERNS
        for match in pattern.finditer(content)
        if not _PLACEHOLDER.search(match[0][:100])
    }
    secrets = dict.fromkeys(_find_passwords(content), "a password") | secrets
    if not secrets and (match := _PRIVATE_KEY_FILE.match(content)):
        return {match[0]: "a private key"}
    return secrets


def _find_passwords(content: Buffer) -> list[bytes]:
    urls = (match for match in _URL_PASSWORD.finditer(content) if not _LOCAL_HOST.fullmatch(match["host"]))
    assignments = (match for pattern in _ASSIGNED_PASSWORDS for match in pattern.finditer(content))
    return [match["value"] for match in (*urls, *assignments) if _looks_generated(match["value"])]


def _looks_generated(value: bytes) -> bool:
    """Return whether `value` alternates between digits and letter cases more often than words do."""
    runs = re.findall(rb"[a-z]+|[A-Z]+|[0-9]+", value)
    has_digit = any(map(bytes.isdigit, runs))
    is_dummy = _DUMMY_WORD.search(value) or _PLACEHOLDER.search(value)
    return has_digit and not is_dummy and len(runs) >= _MIN_CLASS_CHANGE_RATIO * len(value)


def is_credential_file(path: bytes) -> bool:
    """Return whether files with the name of `path` conventionally hold credentials."""
    return bool(_CREDENTIAL_FILE.search(path)) and not _TEMPLATE_FILE.search(path)
