"""Selects the environment variables that a sandbox gets."""

import re
lazy from collections.abc import Iterable, Mapping

from nonet.sandbox.launcher import is_allowed_variable

CERTIFICATE_VARIABLES = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE".split()
BASIC_VARIABLES = [
    *"""HOME PATH PWD USER LOGNAME SHELL LANG LANGUAGE LC_* TZ TERM TERM_PROGRAM TERM_PROGRAM_VERSION
    COLORTERM NO_COLOR FORCE_COLOR EDITOR VISUAL PAGER CI PORT NONET_* XDG_CONFIG_HOME XDG_DATA_HOME
    XDG_STATE_HOME XDG_CACHE_HOME EMAIL GIT_AUTHOR_* GIT_COMMITTER_* GIT_CONFIG_NOSYSTEM GIT_TERMINAL_PROMPT
    VIRTUAL_ENV CONDA_PREFIX UV_PROJECT_ENVIRONMENT PIP_REQUIRE_VIRTUALENV PYTHONPATH PYENV_ROOT
    NODE_PATH NODE_OPTIONS JAVA_HOME GOROOT GOPATH CARGO_HOME RUSTUP_HOME""".split(),
    *CERTIFICATE_VARIABLES,
]
PROXY_VARIABLES = (
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy".split()
)

_MIRROR_VARIABLES = """PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX npm_config_registry
NPM_CONFIG_REGISTRY GOPROXY""".split()
# How codex's and opencode's settings name the variable that has a provider's key.
_VARIABLE_REFERENCE = re.compile(
    r"""(?:^[ \t]*env_key\s*=\s*["']|"apiKey":\s*"\{env:)([A-Za-z_]\w*)""", re.MULTILINE
)


def filter_variables(env: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    patterns = list(patterns)
    return {name: value for name, value in env.items() if is_allowed_variable(name, patterns)}


def select_mirror_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that name the user's package mirrors, except any with a password in its URL."""
    return {
        name: value for name, value in filter_variables(env, _MIRROR_VARIABLES).items() if "@" not in value
    }


def find_referenced_variables(settings_text: str) -> list[str]:
    return _VARIABLE_REFERENCE.findall(settings_text)
