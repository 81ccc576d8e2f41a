"""What every benchmark starts from: an empty HOME, a clean environment, and a repository."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.conftest import PROGRAMS
from tests.support.nonet import stop_all_sessions


@contextmanager
def isolate_home() -> Iterator[Path]:
    """Yield a temporary directory that is HOME meanwhile. No agent CLI is on the PATH."""
    saved_environment = dict(os.environ)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        home = Path(temporary).resolve()
        (home / "bin").mkdir()
        for name in PROGRAMS.split():
            if path := shutil.which(name):
                (home / "bin" / name).symlink_to(path)
        (home / ".gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.invalid\n"
            "[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
        )
        os.environ.clear()
        os.environ.update(
            HOME=str(home),
            NONET_HOME=str(home / "nonet"),
            PATH=f"{home / 'bin'}:{Path(sys.executable).parent}",
            SHELL="/bin/sh",
            TERM="xterm-256color",
            COLORTERM="truecolor",
            LANG="C.UTF-8",
        )
        try:
            yield home
        finally:
            stop_all_sessions()
            os.environ.clear()
            os.environ.update(saved_environment)


def measure_seconds(action: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    action()
    return time.perf_counter() - start_time
