"""Removes the variables that describe the terminal or the agent in which a nonet command runs."""

import re
lazy from collections.abc import Mapping

_TERMINAL_NAMES = """COLUMNS LINES OLDPWD STY WINDOW WINDOWID VTE_VERSION LC_TERMINAL.* TERM_.*
TMUX(?!_TMPDIR).* ZELLIJ.* KITTY_.* WEZTERM_.* GHOSTTY_.* ITERM_.* ALACRITTY_.* KONSOLE_.* GNOME_TERMINAL_.*
TILIX_ID TERMINATOR_.* XTERM_.* WT_SESSION WT_PROFILE_ID WARP_(?!API_KEY).* ZED_TERM INSIDE_EMACS NVIM
NVIM_LISTEN_ADDRESS VIM_TERMINAL VSCODE_(?:INJECTION|NONCE|SHELL_.*|PID) CURSOR_TRACE_ID OSC7577_TOKEN
__CFBundleIdentifier TERMINAL_EMULATOR"""

# An agent's other variables, such as CLAUDE_CODE_USE_BEDROCK or CODEX_HOME, are the user's settings.
_AGENT_NAMES = """AI_AGENT NONET_CONVERSATION_FILE CLAUDECODE CLAUDE_(?:EFFORT|PID|PROJECT_DIR|JOB_DIR)
CLAUDE_CODE_(?:CHILD_.*|ENTRYPOINT|EXECPATH|MESSAGING_.*|PERSONS_.*|SESSION_(?:ID|ATTENDED)|SSE_PORT|STARTER_.*)
CODEX_(?:CI|THREAD_ID|SESSION_ID|VERSION|SANDBOX.*|MANAGED_.*|PERMISSION_PROFILE|TOOL_CALL_ID|APPLY_PATCH_.*)
GEMINI_CLI GEMINI_CLI_(?:NO_RELAUNCH|IN_SHELL|IDE_.*) OPENCODE OPENCODE_(?:PID|RUN_ID|PROCESS_ROLE)
COPILOT_(?:CLI|CLI_BINARY_VERSION|CLI_RESOLVED_DIST_DIR|AGENT_SESSION_ID|LOADER_PID) CRUSH CURSOR_AGENT
PI_(?:CODING_AGENT|SESSION_ID|SESSION_FILE|PROVIDER|MODEL|REASONING_LEVEL)"""

_OUTER_NAME = re.compile("|".join(f"{_TERMINAL_NAMES} {_AGENT_NAMES}".split()))

# What each agent sets so that its commands print plainly and never prompt, by a variable that identifies that
# agent. Outside that agent, or with another value, it is the user's own. A name with a dot is a git setting.
_OVERRIDES_BY_AGENT = {
    "CLAUDECODE": """GIT_EDITOR=true COREPACK_ENABLE_AUTO_PIN=0 NoDefaultCurrentDirectoryInExePath=1
        HISTFILESIZE=999999999""",
    "CODEX_THREAD_ID": "NO_COLOR=1 PAGER=cat GIT_PAGER=cat GH_PAGER=cat LC_ALL=C.UTF-8 LC_CTYPE=C.UTF-8",
    "GEMINI_CLI": """PAGER=cat GIT_PAGER=cat DISPLAY= DBUS_SESSION_BUS_ADDRESS= GCM_INTERACTIVE=never
        GH_PROMPT_DISABLED=1 GIT_ASKPASS= SSH_ASKPASS= GIT_TERMINAL_PROMPT=0 GIT_CONFIG_SYSTEM=/dev/null
        GIT_CONFIG_NOSYSTEM=1 GEMINI_CLI_TRUST_WORKSPACE=true credential.helper= core.fsmonitor=
        core.hooksPath= core.sshCommand= core.pager=cat core.editor= sequence.editor=""",
    "OPENCODE": "AGENT=1",
    "COPILOT_CLI": """GIT_ASKPASS= SSH_ASKPASS= GCM_INTERACTIVE=Never GIT_OPTIONAL_LOCKS=0
        GIT_TERMINAL_PROMPT=0 safe.bareRepository=explicit credential.interactive=never
        core.fsmonitor=false""",
    "CRUSH": "AGENT=crush GIT_EDITOR=false EDITOR=false PAGER=cat",
}
_GIT_SETTING_NAME = re.compile(r"GIT_CONFIG_(?:COUNT|KEY_\d+|VALUE_\d+)")


def remove_outer_variables(env: Mapping[str, str]) -> dict[str, str]:
    overrides = {entry for name, text in _OVERRIDES_BY_AGENT.items() if name in env for entry in text.split()}
    remaining = {
        name: value
        for name, value in env.items()
        if not _OUTER_NAME.fullmatch(name) and f"{name}={value}" not in overrides
    }
    return _remove_git_settings(remaining, overrides) if overrides else remaining


def _remove_git_settings(env: dict[str, str], overrides: set[str]) -> dict[str, str]:
    """Return `env` without the `overrides` among its numbered git settings, and with the rest renumbered."""
    settings: list[tuple[str, str]] = []
    while (key := env.get(f"GIT_CONFIG_KEY_{len(settings)}")) is not None:
        settings.append((key, env.get(f"GIT_CONFIG_VALUE_{len(settings)}", "")))
    settings = [(key, value) for key, value in settings if f"{key}={value}" not in overrides]
    env = {name: value for name, value in env.items() if not _GIT_SETTING_NAME.fullmatch(name)}
    for index, (key, value) in enumerate(settings):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        env["GIT_CONFIG_COUNT"] = str(index + 1)
    return env
