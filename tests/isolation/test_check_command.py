"""Routes to the user's checkout that the check's command, scripts and programs contain."""

import os
import shutil
from pathlib import Path

import pytest

from nonet.merge.check import check_clone
from tests.support.clone_fixture import CloneFixture, commit_project_file, write_script
from tests.support.errors import raises_code


@pytest.fixture(autouse=True)
def project_files(source):
    source.commit_files("Add", {"value": "source\n", ".gitignore": "bin\n*.key\n", "cmd/app/main.go": ""})


def run_check(source, script):
    commit_project_file(source, f"check = '''{script}'''")
    return check_clone(CloneFixture(source, files={"value": "pane\n"}).clone, os.environ)


def install_program(path, embedded_text=""):
    """Install a binary that succeeds, and add its directory to PATH."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(Path(shutil.which("true")).read_bytes() + f"{embedded_text}\0".encode())
    path.chmod(0o755)
    os.environ["PATH"] = f"{path.parent}:{os.environ['PATH']}"


@pytest.mark.parametrize("script", ["cd {source} && cat value", "cat '{source}/value'"])
def test_path_in_the_command_is_replaced(source, script):
    assert run_check(source, script.format(source=source.path)).log.read_text() == "pane\n"


@pytest.mark.parametrize(
    ("script", "files", "cause"),
    [
        ("sh check.sh", {"check.sh": "cd {source}"}, "check.sh"),
        (
            "make test",
            {"Makefile": "test:\n\t./tools/run", "tools/run": "#!/bin/sh\ncat {source}/value"},
            "tools/run",
        ),
        ("npm test", {"package.json": '"test": "jest --rootDir={source}"'}, "package.json"),
        ("cd ~/link && true", {}, "The check"),
        ('cd "$HOME"/link && true', {}, "The check"),
        ("run-tests", {}, "bin/run-tests"),
    ],
)
def test_path_that_cannot_be_replaced_is_refused(source, home, script, files, cause):
    (home / "link").symlink_to(source.path)
    write_script(home / "bin/run-tests", f"cd {source.path}")
    source.commit_files(
        "Scripts", {name: text.format(source=source.path) for name, text in files.items()} | {"a": ""}
    )

    with raises_code("path_to_checkout", mentioning=f"{cause} names {source.path}"):
        run_check(source, script)


def test_script_may_name_an_ignored_file_and_mention_the_checkout_in_a_comment(source):
    source.write_file("cloud.key", "key\n")
    source.commit_files("Script", {"check.sh": f"# Was in {source.path}\ncat {source.path}/cloud.key"})

    assert run_check(source, "sh check.sh").log.read_text() == "key\n"


@pytest.mark.parametrize(
    ("program", "embedded_text"),
    [
        ("{source}/bin/app", ""),
        ("{source}/bin/other", "{source}"),
        ("{home}/go/bin/other", "{source}/cmd/app/main.go"),
    ],
)
def test_program_built_from_the_checkout_fails_the_check(source, home, program, embedded_text):
    path = Path(program.format(source=source.path, home=home))
    install_program(path, embedded_text.format(source=source.path))

    result = run_check(source, path.name)

    assert not result.passed
    assert f"{path} was built from your checkout" in result.log.read_text()


def test_program_that_cargo_installed_from_the_checkout_fails_the_check(source, home):
    install_program(home / ".cargo/bin/app")
    (home / ".cargo/.crates.toml").write_text(f'[v1]\n"app 1.0.0 (path+file://{source.path})" = ["app"]\n')

    assert not run_check(source, "app").passed


def test_check_may_build_the_program_and_use_downloaded_tools(source):
    install_program(source.path / "bin/app")
    install_program(source.path / "bin/linter")

    assert run_check(source, "mkdir -p bin && cp $(command -v linter) bin/app && linter && app").passed
