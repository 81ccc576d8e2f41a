"""A full /dev/shm costs no pane and no output."""

import os
import shutil
import subprocess
import sys

import pytest

from nonet.client.socket import LOG
from nonet.server.terminals.output_buffer import open_output_buffer
from tests.support.nonet import COMMAND
from tests.support.waiting import wait_until

BWRAP = shutil.which("bwrap")
LINE_COUNT = 200_000


def start_server_with_small_shm(nonet, size):
    """Start the session in a mount namespace whose /dev/shm has `size` bytes, 4 KiB of them in use."""
    sandbox = [BWRAP, "--dev-bind", "/", "/", "--size", str(size), "--tmpfs", "/dev/shm"]
    if not BWRAP or subprocess.run([*sandbox, "true"], capture_output=True).returncode:
        pytest.skip("needs bubblewrap and user namespaces")
    script = f"echo used >/dev/shm/other && {COMMAND} ls"
    subprocess.run([*sandbox, "sh", "-c", script], cwd=nonet.directory, check=True, capture_output=True)


@pytest.mark.parametrize("size", [4 << 10, 200 << 10], ids=["full at the start", "fills up"])
def test_output_survives_crash_with_full_shm(nonet, size):
    start_server_with_small_shm(nonet, size)
    nonet.create_pane("a", "sh", "-c", f"seq {LINE_COUNT}; cat")
    nonet.wait_for_screen_text("a", str(LINE_COUNT))
    pid = nonet.get_pane("a").pid
    assert "the server ended" not in (nonet.session / LOG).read_text()

    nonet.kill_server()

    lines = nonet.read_screen("a", history=True).split()
    assert lines[-5000:] == [str(number) for number in range(LINE_COUNT - 4999, LINE_COUNT + 1)]
    assert nonet.get_pane("a").pid == pid


def test_fallback_file_is_deleted_at_stop(nonet):
    start_server_with_small_shm(nonet, 4 << 10)
    nonet.create_pane("a")
    wait_until(lambda: list(nonet.session.rglob("*.output")))

    nonet.run_command("stop")

    assert not list(nonet.session.rglob("*.output"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reserves space")
def test_buffer_keeps_previous_content_when_no_file_system_has_space(tmp_path, monkeypatch):
    def fail_allocation(*args):
        raise OSError(28, "No space left on device")

    previous = open_output_buffer(tmp_path / "screen")
    previous.view[:6] = b"output"
    monkeypatch.setattr(os, "posix_fallocate", fail_allocation)

    assert open_output_buffer(tmp_path / "screen").view[:7] == b"output\0"
    previous.delete()


def test_macos_buffer_is_reopened_with_its_content(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    previous = open_output_buffer(tmp_path / "screen")
    previous.view[:6] = b"output"

    reopened = open_output_buffer(tmp_path / "screen")

    assert bytes(reopened.view[:7]) == b"output\0"
    previous.delete()
    reopened.delete()
