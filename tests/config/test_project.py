import socket
import subprocess
import tomllib

import pytest

from nonet.clones.ports import PORT_BLOCK_SIZE, assign_ports, release_ports
from nonet.clones.project_detection import propose_project, write_project
from nonet.config.project import Project, is_trusted, load_project, trust_commands
from tests.support.errors import raises_code


def test_trust_applies_to_the_exact_command_of_one_source(source, tmp_path):
    assert is_trusted(source.path, "")
    assert not is_trusted(source.path, "npm ci")
    trust_commands(source.path, "npm ci")
    assert is_trusted(source.path, "npm ci")
    assert not is_trusted(source.path, "npm ci", "npm ci; echo more")
    assert not is_trusted(tmp_path / "other", "npm ci")


@pytest.mark.parametrize("setup", ["false\necho on", ["false", "echo on"], ["false && true", "echo on"]])
def test_several_commands_stop_at_the_first_failure(setup):
    result = subprocess.run(["sh", "-c", Project(setup=setup).setup_script], capture_output=True)
    assert (result.returncode, result.stdout) == (1, b"")


@pytest.mark.parametrize(
    ("text", "code", "value"),
    [
        ('setup = "a"\ncheck = \n', "invalid_toml", "line 2"),
        ('stup = "a"', "unknown_setting", "`stup`"),
        ('land = "x"', "invalid_setting", '"x"'),
    ],
)
def test_error_names_the_invalid_setting(tmp_path, text, code, value):
    (tmp_path / ".nonet.toml").write_text(text)
    with raises_code(code, mentioning=value):
        load_project(tmp_path)


def test_port_assignment_is_stable():
    assert assign_ports("a") == assign_ports("a")


def test_port_blocks_are_never_shared():
    assert len({assign_ports(str(index)) // PORT_BLOCK_SIZE for index in range(61)}) == 61


def test_port_block_with_a_bound_port_is_skipped():
    first_port = assign_ports("a")
    release_ports("a")
    with socket.create_server(("127.0.0.1", first_port + 3)):
        assert assign_ports("a") != first_port


PYPROJECT = '[project]\nname = "x"\n[project.optional-dependencies]\ndocs = []\ndev = ["pytest"]\n'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, {}),
        (
            {"package.json": '{"scripts": {"test": "vitest", "lint": "eslint"}}', "pnpm-lock.yaml": ""},
            {"setup": "pnpm install --frozen-lockfile", "check": ["pnpm run lint", "pnpm run test"]},
        ),
        (
            {"package.json": '\ufeff{"scripts": {"test": "echo Error: no test specified"}}'},
            {"setup": "npm install"},
        ),
        (
            {"pyproject.toml": PYPROJECT, "uv.lock": ""},
            {"setup": "uv sync --extra dev", "check": "uv run pytest"},
        ),
        (
            {"pyproject.toml": PYPROJECT},
            {
                "setup": ["python3 -m venv .venv", ".venv/bin/pip install -e '.[dev]'"],
                "check": ".venv/bin/pytest",
            },
        ),
        ({"Cargo.toml": ""}, {"setup": "cargo fetch", "check": "cargo test"}),
        (
            {"go.mod": "", "Makefile": "check := 1\ninstall:\ntest: all\n"},
            {"setup": "go mod download", "check": "make test"},
        ),
        (
            {".gitignore": ".env\n*.log\n", "web/.env": "", "a.log": "", ".env.example": ""},
            {"copy": ["web/.env"]},
        ),
    ],
)
def test_init_detects_the_project_settings(source, files, expected):
    source.commit_files("Files", files)
    text = propose_project(source.path)
    expected = expected | ({"auto_check": True} if "check" in expected else {})
    assert tomllib.loads(text) == expected
    write_project(source.path, text)
    assert load_project(source.path) == Project(**expected)


def test_init_never_overwrites_the_project_file(tmp_path):
    write_project(tmp_path, "")
    with raises_code("path_exists", mentioning=".nonet.toml"):
        write_project(tmp_path, "")
