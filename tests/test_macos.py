"""Behaviour for macOS, tested by injecting that platform's values and errors."""

import os
import resource
import sys

import platformdirs
import pytest
from platformdirs.macos import MacOS

from nonet.clones import ignored_files
from nonet.clones.ignored_files import copy_ignored_files
from nonet.git import command, diff
from nonet.git.command import _find_git, run_git
from nonet.git.diff import list_changed_files, open_changed_lines
from nonet.terminal.colour import create_colour_converter
from nonet.util import paths
from tests.support.injection import inject_code
from tests.support.repository import Repository


def install_program(home, name, script):
    (path := home / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def application_support(home, monkeypatch):
    monkeypatch.setattr(platformdirs, "PlatformDirs", MacOS)
    del os.environ["NONET_HOME"]
    return home / "Library" / "Application Support" / "nonet"


def test_data_directory_has_no_space(application_support, home):
    paths.create_private_directory(application_support)
    (application_support / "config.toml").touch()

    assert paths.get_data_directory() == home / ".local" / "share" / "nonet"
    assert paths.get_config_path() == application_support / "config.toml"


def test_existing_data_in_application_support_stays_in_use(application_support):
    paths.create_private_directory(application_support / "sessions")

    assert paths.get_data_directory() == application_support


def test_mode_queries_are_sent_on_alternate_screen_before_it_is_cleared(nonet):
    output = nonet.open_app().output

    positions = [output.index(sequence) for sequence in (b"\x1b[?1049h", b"\x1b[?2027$p", b"\x1b[2J")]

    assert positions == sorted(positions)


def test_terminal_app_gets_underline_style_in_separate_sequence():
    convert_colours = create_colour_converter({"TERM_PROGRAM": "Apple_Terminal", "COLORTERM": "truecolor"})

    assert (
        convert_colours("\x1b[0;4:3;38;2;1;2;3;58:2::4:5:6mx") == "\x1b[0;4;38;2;1;2;3m\x1b[4:3;58:2::4:5:6mx"
    )


@pytest.mark.parametrize("is_large", [False, True], ids=["read", "mapped"])
def test_only_large_patch_is_memory_mapped(source, monkeypatch, is_large):
    source.commit_files("Add tax", {"tax.py": "RATE = 0.2\n"})
    monkeypatch.setattr(diff, *(("_MAX_READ_BYTES", 1) if is_large else ("mmap", None)))
    [change] = list_changed_files(source.path, "HEAD~", "HEAD")

    with open_changed_lines(source.path, "HEAD~", "HEAD") as get_lines:
        assert b"+RATE = 0.2" in get_lines(change)


def test_copy_falls_back_when_clonefile_fails(source, home, tmp_path, monkeypatch):
    failing_cp = install_program(home, "failing-cp", "echo 'cp: .env: clonefile failed' >&2; exit 1")
    monkeypatch.setattr(ignored_files, "_COPY", (failing_cp,))
    source.write_file(".env", "PORT=1\n")
    clone = Repository.create(tmp_path / "clone", {"README.md": ""})

    copy_ignored_files(source.path, clone.path, [b".env"])

    assert clone.read_file(".env") == "PORT=1\n"


def test_git_stub_is_resolved_once(source, home, monkeypatch, request):
    stub = install_program(home, "git", "echo stub")
    real_git = install_program(home, "real-git", "echo real")
    install_program(home, "xcrun", f"echo call >>{home}/calls; echo {real_git}")
    monkeypatch.setattr(command, "_MACOS_GIT_STUB", str(stub))
    monkeypatch.setattr(sys, "platform", "darwin")
    _find_git.cache_clear()
    request.addfinalizer(_find_git.cache_clear)

    outputs = [run_git(source.path, "status").text for _ in range(2)]

    assert (outputs, (home / "calls").read_text()) == (["real", "real"], "call\n")


def test_spawn_closes_few_descriptors_and_keeps_the_limit(nonet, tmp_path):
    record_range = f"os.closerange = lambda low, high: open({str(tmp_path / 'high')!r}, 'w').write(str(high))"
    inject_code(tmp_path, "nonet.keeper", record_range)

    nonet.create_pane("a", "sh", "-c", 'echo "limit $(ulimit -n)."; cat')

    nonet.wait_for_screen_text("a", f"limit {resource.getrlimit(resource.RLIMIT_NOFILE)[0]}.")
    assert int((tmp_path / "high").read_text()) <= 1024


def test_doctor_detects_session_that_outlived_its_login(nonet, home):
    install_program(home, "id", 'echo "${LOOKUP_RESULT:-ada}"')
    nonet.run_command("ls", env={"LOOKUP_RESULT": "501"})

    assert "The session has outlived its login" in nonet.run_unchecked("doctor").stdout
