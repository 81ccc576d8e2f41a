"""Parses keys in the legacy, modifyOtherKeys and kitty encodings, and normalizes their names."""

import re
from functools import lru_cache
from typing import NamedTuple
lazy from collections.abc import Container

from nonet.terminal.keyboard_layouts import find_us_key, shift_us_key

SHIFT, ALT, CTRL, SUPER = 1, 2, 4, 8
MODIFIERS = {"ctrl": CTRL, "alt": ALT, "shift": SHIFT, "super": SUPER}
_CAPS_LOCK = 64

_NAMES_BY_FINAL_BYTE = dict(
    zip("ABCDEFHPQRS", "up down right left begin end home f1 f2 f3 f4".split(), strict=True)
)
_NAMES_BY_NUMBER = {
    1: "home",
    2: "insert",
    3: "delete",
    4: "end",
    5: "pageup",
    6: "pagedown",
    7: "home",
    8: "end",
} | {number: f"f{index}" for index, number in enumerate((11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24), 1)}
_KEYPAD_NAMES = [
    *"0123456789./*-+",
    "enter",
    "=",
    ",",
    *"left right up down pageup pagedown home end insert delete".split(),
]
_NAMES_BY_CODE = (
    {9: "tab", 13: "enter", 27: "escape", 127: "backspace"}
    | {57376 + index: f"f{13 + index}" for index in range(13)}
    | dict(enumerate(_KEYPAD_NAMES, 57399))
)
SPECIAL_KEY_NAMES = frozenset(
    name
    for table in (_NAMES_BY_FINAL_BYTE, _NAMES_BY_NUMBER, _NAMES_BY_CODE)
    for name in table.values()
    if len(name) > 1
)

_KITTY_PATTERN = re.compile(
    r"\x1b\[(\d{1,7})(?::(\d{0,7})(?::(\d{0,7}))?)?(?:;(\d{0,3})(?::[12])?(?:;(\d{0,7})[\d:]*)?)?u"
)
_MODIFY_OTHER_KEYS_PATTERN = re.compile(r"\x1b\[27;(\d{1,3});(\d{1,7})~")
_FUNCTION_KEY_PATTERN = re.compile(r"\x1b[\[O](\d{0,3})(?:;(\d{1,3})(?::[12])?)?([A-Z~])")


class Key(NamedTuple):
    code: str
    """The unshifted character, or a name in `SPECIAL_KEY_NAMES`."""
    modifiers: int = 0
    text: str = ""
    """The character with Shift applied, for a key that has one."""
    us_key: str = ""
    """The unshifted character at the same position on a US keyboard, if it is known and differs."""

    @property
    def latin(self) -> str:
        """Return `us_key` if the key's own character is not ASCII, and otherwise an empty string."""
        return "" if self.code.isascii() else self.us_key

    @property
    def name(self) -> str:
        """Return the key's name in `config.toml`, such as `ctrl+\\`, `shift+tab` or `M`."""
        modifiers, key = self.modifiers, self.code
        if key == " ":
            key = "space"
        elif modifiers & (CTRL | SUPER):
            key = self.latin or key
        elif self.text:
            modifiers, key = modifiers & ~SHIFT, self.text
        return "".join(f"{name}+" for name, bit in MODIFIERS.items() if modifiers & bit) + key

    def to_us_layout(self) -> Key:
        """Return the key at the same position on a US keyboard, or this key if that would be another command.

        Dvorak, AZERTY and QWERTZ move Latin letters, and their users expect the letter on the key.
        """
        if not self.us_key or (self.code.isascii() and (self.code.isalpha() or self.us_key.isalpha())):
            return self
        is_shifted = self.modifiers & SHIFT or self.text.isupper()
        return Key(self.us_key, self.modifiers, shift_us_key(self.us_key) if is_shifted else self.us_key)

    def resolve_name(self, *bound_names: Container[str]) -> str:
        """Return `name` if one of `bound_names` has it, and otherwise the name of the key's position."""
        name = self.name
        return self.to_us_layout().name if self.us_key and not any(name in n for n in bound_names) else name


def is_text(data: bytes) -> bool:
    """Return whether the input frame `data` is text, as opposed to one special key."""
    return data[0] >= 0x20 and data[0] != 0x7F


@lru_cache(maxsize=512)
def parse_key(data: bytes) -> Key | None:
    """Return the key that `data` encodes, or None if it is not exactly one key."""
    sequence = data.decode(errors="replace")
    if len(sequence) == 1:
        return _parse_legacy_key(sequence)
    if match := _KITTY_PATTERN.fullmatch(sequence):
        code, shifted, us_code, _, text = (int(field or 0) for field in match.groups())
        # An input method reports text without a key.
        return _parse_key_code(code or text, match[4], text or shifted, us_code)
    if match := _MODIFY_OTHER_KEYS_PATTERN.fullmatch(sequence):
        return _parse_key_code(int(match[2]), match[1])
    if match := _FUNCTION_KEY_PATTERN.fullmatch(sequence):
        number, modifiers, final = match.groups()
        if final == "Z":
            return Key("tab", _parse_modifiers(modifiers) | SHIFT)
        name = _NAMES_BY_NUMBER.get(int(number or 0)) if final == "~" else _NAMES_BY_FINAL_BYTE.get(final)
        return Key(name, _parse_modifiers(modifiers)) if name else None
    if sequence[0] == "\x1b" and (key := parse_key(data[1:])):
        return key._replace(modifiers=key.modifiers | ALT)
    return None


def _parse_modifiers(modifier_field: str | None) -> int:
    return max(int(modifier_field or 1) - 1, 0) & (SHIFT | ALT | CTRL | SUPER)


def _parse_legacy_key(char: str) -> Key:
    code = ord(char)
    if code in _NAMES_BY_CODE and code < 128:
        return Key(_NAMES_BY_CODE[code])
    if code < 0x20:
        letter = chr(code + 0x40).lower() if code else " "
        return Key(letter, CTRL, letter)
    lower = char.lower()[0]
    return Key(lower, SHIFT if lower != char else 0, char, find_us_key(lower))


def _parse_key_code(code: int, modifier_field: str | None, typed: int = 0, us_code: int = 0) -> Key | None:
    modifiers = _parse_modifiers(modifier_field)
    name = _NAMES_BY_CODE.get(code) or _get_printable_character(code)
    if len(name) != 1:
        return Key(name, modifiers) if name else None
    is_upper_case = modifiers & SHIFT or (int(modifier_field or 1) - 1) & _CAPS_LOCK
    text = _get_printable_character(typed) or (name.upper()[0] if is_upper_case else name)
    name = name.lower()[0]
    us_key = _get_printable_character(us_code) or find_us_key(name)
    if not us_key and name == "#" and modifiers == CTRL:  # unshifted only on German and British keyboards
        us_key = "\\"
    return Key(name, modifiers, text, us_key if us_key.isascii() else "")


def _get_printable_character(code: int) -> str:
    return chr(code) if code <= 0x10FFFF and chr(code).isprintable() else ""


def normalize_key_name(name: str) -> str | None:
    """Return `name`, as a user wrote it, in the form of `Key.name`, or None if it names no key."""
    *modifier_names, key = re.split(r"\+(?=.)", name.strip())
    bits = {MODIFIERS.get(modifier_name.strip().lower(), 0) for modifier_name in modifier_names}
    key = key.strip()
    if len(key) > 1:
        key = {"esc": "escape", "space": " ", "backslash": "\\"}.get(key.lower(), key.lower())
    if 0 in bits or not (len(key) == 1 or key in SPECIAL_KEY_NAMES):
        return None
    text = "" if key in SPECIAL_KEY_NAMES else key.upper() if SHIFT in bits else key
    return Key(key.lower(), sum(bits), text).name
