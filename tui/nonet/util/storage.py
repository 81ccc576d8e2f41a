"""Reads and writes typed files: TOML that users write, and versioned JSON that nonet saves."""

import os
import re
from pathlib import Path
from typing import Any, BinaryIO
lazy import tempfile
lazy import tomllib

import msgspec
lazy from msgspec.inspect import ListType, LiteralType, StructType, Type, type_info

from nonet.util.errors import ConfigError, CorruptFileError, format_suggestion
from nonet.util.paths import create_private_directory
from nonet.util.text import escape_control_characters, is_utf8

FORMAT = 1
MAX_TEXT_BYTES = 1 << 20


class _VersionedFile(msgspec.Struct):
    format: int
    data: msgspec.Raw


def encode_path(value: object) -> str:
    """Format a path for JSON output. A byte that isn't UTF-8 is key like `\\xe9`."""
    if isinstance(value, Path):
        return bytes(value).decode(errors="backslashreplace")
    raise NotImplementedError


def _encode_any_path(value: object) -> str | list[int]:
    """Encode a path as a string, or as a list of bytes if it is not UTF-8."""
    return list(bytes(value)) if isinstance(value, Path) and not is_utf8(str(value)) else encode_path(value)


def _decode_path(kind: type, value: Any) -> Path:
    return Path(os.fsdecode(bytes(value)) if isinstance(value, list) else value)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` so that a crash or a full disk leaves the old content or the new."""
    descriptor, temporary_path = tempfile.mkstemp(
        dir=create_private_directory(path.parent), prefix=f".{path.name}."
    )
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary_path, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        Path(temporary_path).unlink(missing_ok=True)


def serialize(value: object) -> bytes:
    return msgspec.json.encode({"format": FORMAT, "data": value}, enc_hook=_encode_any_path)


def save_json(path: Path, value: object) -> None:
    write_atomically(path, serialize(value))


def load_json[T](path: Path, kind: type[T]) -> T | None:
    """Return the value that `save_json` wrote, or None if `path` doesn't exist.

    Raise `CorruptFileError` if it is unreadable, damaged or of a newer format. The file is left as it is.
    """
    try:
        return deserialize(path.read_bytes(), kind, path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise CorruptFileError(f"Can't read {path}: {error.strerror}.", code="unreadable_file") from None


def deserialize[T](content: bytes, kind: type[T], origin: Path) -> T:
    try:
        saved = msgspec.json.decode(content, type=_VersionedFile)
        check_format(origin, saved.format)
        return msgspec.json.decode(saved.data, type=kind, dec_hook=_decode_path)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise CorruptFileError(
            f"{origin} is damaged ({error}).", hint="Repair it, or move it away to start over."
        ) from None


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise CorruptFileError(
            f"{path} was saved by a newer nonet (format {version}).",
            hint="Upgrade nonet to open it.",
            code="newer_format",
        )


def read_text(path: Path) -> str | None:
    """Return the text of a file that the user wrote, or None if `path` doesn't exist."""
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.", code="unreadable_file") from None


def read_stream(stream: BinaryIO, origin: str) -> str:
    """Return the text of `stream`, which may be endless, with LF line ends. Errors name `origin`."""
    if len(content := stream.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise ConfigError(
            f"{origin} is over the limit of {MAX_TEXT_BYTES >> 20} MiB.",
            hint="Make it shorter.",
            code="file_too_large",
        )
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ConfigError(
            f"{origin} is not UTF-8 text.", hint="Save it again as UTF-8.", code="not_utf8"
        ) from None


def read_toml[T](path: Path, kind: type[T]) -> T | None:
    """Return the TOML file at `path` as a `kind`, or None if it doesn't exist."""
    text = read_text(path)
    if text is None:
        return None
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}, line {error.lineno}: {error.msg}.", code="invalid_toml") from None
    except RecursionError, ValueError:
        raise ConfigError(
            f"{path} has a value that is too deeply nested or too long.",
            hint="Remove it.",
            code="invalid_toml",
        ) from None
    return convert_table(table, kind, str(path))


def convert_table[T](table: object, kind: type[T], origin: str) -> T:
    """Convert the parsed TOML `table` to a `kind`. An error names `origin` and the invalid setting."""
    try:
        return msgspec.convert(table, kind, strict=False, dec_hook=_decode_path)
    except msgspec.ValidationError:
        table = _normalize_spelling(table, type_info(kind), origin)
    try:
        return msgspec.convert(table, kind, strict=False, dec_hook=_decode_path)
    except msgspec.ValidationError as error:
        raise ConfigError(
            f"{origin}: {re.sub(r' - at `\$\.?(.*)`', r' in `\1`', str(error))}.", code="invalid_setting"
        ) from None


def normalize_setting_name(key: str) -> str:
    return key.lower().replace("-", "_")


def _normalize_spelling(value: object, kind: Type, origin: str) -> object:
    """Return `value` with its keys and choices in lower case, and with `_` for `-` in keys."""
    match kind, value:
        case StructType(fields=fields, forbid_unknown_fields=strict), dict():
            field_types, table = {field.encode_name: field.type for field in fields}, {}
            for key, item in value.items():
                name = normalize_setting_name(key)
                if name in table:
                    raise ConfigError(
                        f"{origin}: `{escape_control_characters(name)}` is set twice.",
                        hint="Keep one.",
                        code="duplicate_setting",
                    )
                if name in field_types:
                    table[name] = _normalize_spelling(item, field_types[name], origin)
                elif strict:
                    raise ConfigError(
                        f"{origin}: Unknown setting `{escape_control_characters(key)}`.",
                        hint=format_suggestion(name, field_types),
                        code="unknown_setting",
                    )
            return table
        case ListType(item_type=item_type), list():
            return [_normalize_spelling(item, item_type, origin) for item in value]
        case LiteralType(values=choices), str():
            if (choice := value.strip().lower()) not in choices:
                choice_list = ", ".join(f'"{choice}"' for choice in choices if choice)
                raise ConfigError(
                    f'{origin}: "{escape_control_characters(value)}" is not one of {choice_list}.',
                    code="invalid_setting",
                )
            return choice
    return value
