"""A second installation of nonet, which shares the tests' interpreter and dependencies."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


class Installation:
    def __init__(self, directory, checkout=CHECKOUT):
        self.directory = directory
        venv.create(directory, symlinks=True)
        self.install(checkout)

    def install(self, checkout):
        site_packages = Path(sysconfig.get_path("purelib"))
        path_file = self.directory / site_packages.relative_to(sys.prefix) / "nonet.pth"
        path_file.write_text(f"{checkout / 'tui'}\n{site_packages}\n")

    def run_command(self, *args, cwd):
        command = [self.directory / "bin" / "python", "-P", "-m", "nonet", *args]
        result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return result.stdout
