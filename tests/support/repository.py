"""A real git repository, as a user or an agent handles it."""

import subprocess
from pathlib import Path


class Repository:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, files):
        path.mkdir(parents=True)
        repository = cls(path)
        repository.run_git("init", "-q")
        repository.commit_files("Start", files)
        return repository

    def run_git(self, *args, check=True):
        result = subprocess.run(["git", *args], cwd=self.path, capture_output=True)
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout.decode(errors="surrogateescape").rstrip("\n")

    def write_file(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def read_file(self, name):
        return (self.path / name).read_bytes().decode()

    def commit_files(self, message, files=None):
        """Write the files, commit everything, and return the commit."""
        for name, content in (files or {}).items():
            self.write_file(name, content)
        self.run_git("add", "-A")
        self.run_git("commit", "-q", "--allow-empty", "-m", message)
        return self.head

    def read_committed_file(self, name, revision="HEAD"):
        command = ["git", "cat-file", "blob", f"{revision}:{name}"]
        return subprocess.check_output(command, cwd=self.path).decode()

    @property
    def head(self):
        return self.run_git("rev-parse", "HEAD")
