import json
from pathlib import Path

import pytest

from nonet.config.layouts import read_layout
from nonet.config.user import Config, load_config
from nonet.model.session import Session
from nonet.util import paths, storage
from tests.support.errors import raises_code


def load_config_from(content):
    paths.create_private_directory(paths.get_config_directory())
    paths.get_config_path().write_bytes(content)
    return load_config()


def test_settings_accept_a_bom_crlf_and_any_case():
    content = b'\xef\xbb\xbfHistory = "500"\r\nMAX-PANES = 20\r\n[Prompts]\r\nFix = "It"\r\n'
    assert load_config_from(content) == Config(history=500, max_panes=20, prompts={"Fix": "It"})


@pytest.mark.parametrize(
    ("content", "code", "value"),
    [
        (b"history = -1", "invalid_setting", "`history`"),
        (b"bell = true\nBell = false", "duplicate_setting", "`bell`"),
        (b"\n\ntheme = dark", "invalid_toml", "config.toml, line 3"),
        ("theme = 'dark'".encode("utf-16"), "not_utf8", "config.toml"),
        (b"#" * (storage.MAX_TEXT_BYTES + 1), "file_too_large", "config.toml"),
        (b"a = " + b"[" * 5000, "invalid_toml", "config.toml"),
        (b"history = " + b"9" * 5000, "invalid_toml", "config.toml"),
    ],
    ids=range(7),
)
def test_bad_settings_are_refused_by_name(content, code, value):
    with raises_code(code, value):
        load_config_from(content)


def test_choice_ignores_case(tmp_path):
    (file := tmp_path / "layout.toml").write_text('[[Lanes]]\narrangement = "Large"')
    assert read_layout(file).lanes[0].arrangement == "large"


def test_invalid_choice_lists_the_valid_ones(tmp_path):
    (file := tmp_path / "layout.toml").write_text('[[lanes]]\narrangement = "huge"')
    with raises_code("invalid_setting", '"grid", "large"'):
        read_layout(file)


def test_a_saved_file_of_a_newer_format_is_refused(tmp_path):
    (file := tmp_path / "saved.json").write_text('{"format": 2, "data": {"new": 1}}')
    with raises_code("newer_format"):
        storage.load_json(file, list[int])


def test_a_link_to_an_endless_device_is_refused(tmp_path):
    (file := tmp_path / ".nonet.toml").symlink_to("/dev/zero")
    with raises_code("file_too_large"):
        storage.read_text(file)


def test_a_session_that_is_damaged_in_any_way_is_named(tmp_path):
    sample = (Path(__file__).parents[1] / "formats/1/session.json").read_text().strip()
    data, file = json.loads(sample)["data"], tmp_path / "session.json"
    inconsistent = ([], None, data | {"source": 5}, data | {"lanes": []}, data | {"panes": data["panes"] * 2})
    for content in (
        *(sample[:end] for end in range(0, len(sample), 37)),
        *(json.dumps({"format": 1, "data": value}) for value in inconsistent),
        '{"format": 1, "data": ' + "[" * 1_000_000,
    ):
        file.write_text(content)
        with raises_code("corrupt_file", "session.json"):
            storage.load_json(file, Session)
