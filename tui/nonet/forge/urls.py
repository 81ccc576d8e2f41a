"""Parses the URLs of repositories, issues and pull requests."""

import re
lazy import shutil
lazy import subprocess
lazy from collections.abc import Mapping

from nonet.forge.interface import RepositoryId
from nonet.util.errors import InvalidArgumentError
from nonet.util.text import escape_control_characters

_HOST, _NAME = r"(?P<host>\w[\w.-]*)", r"(?P<owner>\w[\w.-]*)/(?P<name>[\w.-]+?)"
_REMOTE_URL = re.compile(
    rf"(?:(?P<scheme>https?|ssh|git\+ssh|git)://)?(?:[^@/]+@)?{_HOST}(?(scheme)(?::\d+)?/|:/?){_NAME}(?:\.git)?/?",
    re.ASCII,
)
_ITEM_URL = re.compile(
    rf"https?://{_HOST}(?::\d+)?/{_NAME}/(?:pull|issues)/(?P<number>[1-9]\d{{0,8}})(?:[/?#][!-~]*)?", re.ASCII
)
_NUMBER = re.compile(r"#?([1-9]\d{0,8})", re.ASCII)
_SSH_TIMEOUT_SECONDS = 5


def _build_id(host: str, match: re.Match[str]) -> RepositoryId:
    return RepositoryId(
        re.sub(r"^(www|ssh)\.(?=github\.com$)", "", host.lower()), match["owner"], match["name"]
    )


def parse_remote_url(url: str) -> RepositoryId | None:
    """Return the repository at the git URL `url`, or None if it is a local path or has another form."""
    return _build_id(match["host"], match) if (match := _REMOTE_URL.fullmatch(url)) else None


def resolve_ssh_alias(url: str, env: Mapping[str, str]) -> RepositoryId | None:
    """Return the repository at `url`, on the host that the user's ssh configuration maps its name to."""
    match, ssh = _REMOTE_URL.fullmatch(url), shutil.which("ssh", path=env.get("PATH"))
    if not (match and ssh and "ssh" in (match["scheme"] or "ssh")):
        return None
    argv = [ssh, "-G", match["host"]]  # This prints the configuration, and makes no connection.
    try:
        output = subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=_SSH_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    host = re.search(rb"(?m)^hostname ([\w.-]+)$", output.stdout)
    return _build_id(host[1].decode(), match) if host else None


def replace_repository(url: str, repository: RepositoryId) -> str:
    """Return the git URL of `repository`, with the protocol, user and host name of `url`."""
    match = _REMOTE_URL.fullmatch(url)
    assert match, "`url` is that of a remote on a forge"
    return f"{url[: match.start('owner')]}{repository}{url[match.end('name') :]}"


def parse_item_url(url: str) -> tuple[RepositoryId, int]:
    """Return the repository and the number of the issue or pull request at `url`."""
    if not (match := _ITEM_URL.fullmatch(url)):
        raise InvalidArgumentError(
            f'"{escape_control_characters(url)}" is not the number or the URL of an issue or a pull request.',
            hint="Give it like 12.",
            code="invalid_reference",
        )
    return _build_id(match["host"], match), int(match["number"])


def parse_reference(reference: str) -> tuple[RepositoryId | None, int]:
    """Parse `12`, `#12` or a URL. Only a URL names a repository."""
    match = _NUMBER.fullmatch(reference.strip())
    return (None, int(match[1])) if match else parse_item_url(reference.strip())
