"""Maps keys to actions: the default keys, overridden by `[keys]` in config.toml. It needs no Textual."""

import re
lazy from collections.abc import Iterable

from nonet.app.actions import ACTIONS, Action
from nonet.app.screen_actions import REVIEW_ACTIONS
from nonet.config.user import Config
from nonet.terminal.keys import Key, is_text, normalize_key_name, parse_key
from nonet.util import paths
from nonet.util.errors import ConfigError, format_suggestion

_DIRECT_KEY = re.compile(r"(ctrl|alt|super)\+.*|(shift\+)?f\d+")
"""Matches the keys that work without the prefix."""
_ARROWS = {"left": "←", "down": "↓", "up": "↑", "right": "→"}


class Keymap:
    def __init__(self, config: Config) -> None:
        """Raise `ConfigError` if `config` has an invalid key, or an unknown or conflicting grid action."""
        self.prefix = _normalize_key(config.prefix, "prefix")
        if not _DIRECT_KEY.fullmatch(self.prefix):
            problem = f"The prefix can't be {self.prefix}, which agents need."
            raise _create_error(problem, "Try ctrl+a or f12.", "invalid_prefix")
        self.direct_actions: dict[str, Action] = {}
        self.prefixed_actions: dict[str, Action] = {}
        overrides = {
            name.lower().replace("_", "-"): list(filter(None, [keys] if isinstance(keys, str) else keys))
            for name, keys in config.keys.items()
        }
        self.review_overrides = {
            name: [_normalize_key(key, name) for key in keys]
            for name, keys in overrides.items()
            if name.startswith("review.")
        }
        _check_action_names(overrides.keys() - self.review_overrides.keys(), ACTIONS)
        # A default key gives way to the user's, so that a new action breaks no existing configuration.
        for action in sorted(ACTIONS.values(), key=lambda action: action.name not in overrides):
            for binding in overrides.get(action.name, action.keys.split()):
                self._bind_key(binding, action, is_default=action.name not in overrides)
        user_keys = {key for keys in self.review_overrides.values() for key in keys}
        for action in REVIEW_ACTIONS.values() if user_keys else ():
            if action.name not in self.review_overrides and user_keys & set(keys := action.keys.split()):
                self.review_overrides[action.name] = [key for key in keys if key not in user_keys]

    def _bind_key(self, binding: str, action: Action, *, is_default: bool) -> None:
        """Bind `action` to `binding`, which is a key with an optional leading `prefix `."""
        key_text = re.sub(r"(?i)^\s*prefix\s+", "", binding)
        key = _normalize_key(key_text, action.name)
        if key == self.prefix:
            problem = f"{key} is the prefix, so it can't also be `{action.name}`."
            raise _create_error(problem, "Change one of them.", "key_conflict")
        is_direct = key_text == binding and _DIRECT_KEY.fullmatch(key)
        actions_by_key = self.direct_actions if is_direct else self.prefixed_actions
        if not (is_default and key in actions_by_key):
            _add_unique_key(actions_by_key, key, action)

    def check_review_keys(self) -> None:
        """Raise `ConfigError` for an unknown action or a conflict in the review. The grid still works."""
        _check_action_names(self.review_overrides, REVIEW_ACTIONS)
        actions_by_key: dict[str, Action] = {}
        for action in map(self.apply_override, REVIEW_ACTIONS.values()):
            for key in action.keys.split():
                _add_unique_key(actions_by_key, key, action)

    def apply_override(self, action: Action) -> Action:
        """Return a screen's `action` with the keys that the user has configured for it, if any."""
        keys = self.review_overrides.get(action.name)
        return action if keys is None else action._replace(keys=" ".join(keys))

    def is_intercepted(self, frame: bytes) -> bool:
        """Return whether `frame` is the prefix or the direct key of an action, which no pane receives."""
        key = None if is_text(frame) else parse_key(frame)
        return key is not None and (
            (name := self.resolve_name(key)) == self.prefix or name in self.direct_actions
        )

    def resolve_name(self, key: Key) -> str:
        """Return the name of `key` if that is bound, and otherwise the name of its position."""
        return key.resolve_name((self.prefix,), self.direct_actions, self.prefixed_actions)

    def get_prefixed_keys(self, name: str) -> list[str]:
        return [format_key(key) for key, action in self.prefixed_actions.items() if action.name == name]

    def get_direct_keys(self, name: str) -> list[str]:
        return [format_key(key) for key, action in self.direct_actions.items() if action.name == name]

    def format_shortcut(self, name: str) -> str:
        """Return the first key sequence that runs the action `name`, or an empty string if it has none."""
        prefixed = [f"{format_key(self.prefix)} {key}" for key in self.get_prefixed_keys(name)]
        return next(iter(prefixed + self.get_direct_keys(name)), "")


def format_key(key: str) -> str:
    """Return the display form of a key name, such as `^F` for `ctrl+f`."""
    if len(key) == 1 or key in _ARROWS:
        return _ARROWS.get(key, key)
    if re.fullmatch(r"ctrl\+.", key):
        return f"^{key[-1].upper()}"
    return re.sub(r"\w{2,}", lambda word: word[0].title(), key)


def format_hint_key(action: Action) -> str:
    """Return the key that a footer or a dialog shows for `action`."""
    return action.key_label or format_key(action.keys.partition(" ")[0]).replace("Escape", "Esc")


def _normalize_key(text: str, setting: str) -> str:
    if key := normalize_key_name(text):
        return key
    hint = 'Write keys like "z", "ctrl+g" or "f5".'
    raise _create_error(f'"{text}", for `{setting}`, is not a key.', hint, "invalid_key")


def _check_action_names(names: Iterable[str], actions: dict[str, Action]) -> None:
    for name in names:
        if name not in actions:
            hint = f"{format_suggestion(name, actions)} See docs/keys.md."
            raise _create_error(f"There is no action `{name}`.", hint, "unknown_action")


def _add_unique_key(actions_by_key: dict[str, Action], key: str, action: Action) -> None:
    if (other := actions_by_key.setdefault(key, action)) is not action:
        problem = f"{key} is the key of both `{other.name}` and `{action.name}`."
        raise _create_error(problem, "Change one of them.", "key_conflict")


def _create_error(problem: str, hint: str, code: str) -> ConfigError:
    return ConfigError(f"{paths.get_config_path()}: {problem}", hint=hint, code=code)
