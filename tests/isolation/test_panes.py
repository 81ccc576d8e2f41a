import json
import shutil
import subprocess
import sysconfig

import pytest

from nonet.protocol.messages import SendMessage
from nonet.protocol.panes import OpenShell
from tests.support.clone_fixture import commit_project_file, write_script
from tests.support.python_environment import (
    ASSERT_PANE_CODE,
    PANE_FILES,
    PROJECT_FILES,
    VirtualEnvironment,
    install_path_file,
)
from tests.support.waiting import wait_until

PRINT_PACKAGE = "python -c 'import shop.price; print(shop.__file__)'"
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import os, zipfile
def build_editable(directory, *arguments, **options):
    with zipfile.ZipFile(f"{directory}/shop-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("_shop.pth", os.path.abspath("src"))
        wheel.writestr("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: shop\\nVersion: 1\\n")
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return "shop-1-py3-none-any.whl"
"""


@pytest.fixture(autouse=True)
def environment(source):
    source.commit_files(
        "Add the package", PROJECT_FILES | {"pyproject.toml": PYPROJECT, "backend.py": BACKEND}
    )
    (environment := VirtualEnvironment(source.path / ".venv")).activate()
    install_path_file(environment.site_directory, source.path)
    return environment


@pytest.fixture(params=["plain", "sandbox"])
def options(request):
    if request.param == "plain":
        return []
    if not shutil.which("bwrap") or subprocess.run(["bwrap", "--dev-bind", "/", "/", "true"]).returncode:
        pytest.skip("bubblewrap doesn't run here")
    return ["--sandbox"]


def read_when_written(clone, name):
    wait_until(lambda: (clone.path / name).exists() and clone.read_file(name).endswith("\n"))
    return clone.read_file(name).strip()


def test_pane_imports_code_of_its_clone(nonet, options):
    clone = nonet.create_pane("a", "sh", "-c", f"{PRINT_PACKAGE} > output 2>&1", options=options)

    assert read_when_written(clone, "output") == f"{clone.path}/src/shop/__init__.py"


def test_setup_imports_the_panes_code(nonet, source, options):
    commit_project_file(source, f'setup = "{PRINT_PACKAGE} > output 2>&1"')

    clone = nonet.create_pane("a", options=options)

    assert read_when_written(clone, "output") == f"{clone.path}/src/shop/__init__.py"


def test_companion_shell_imports_the_panes_code(nonet, home, monkeypatch):
    clone = nonet.create_pane("a")
    write_script(home / "bin/shell", f"{PRINT_PACKAGE} > output 2>&1; exec cat")
    monkeypatch.setenv("SHELL", str(home / "bin/shell"))

    nonet.send_request(OpenShell("a"))

    assert read_when_written(clone, "output") == f"{clone.path}/src/shop/__init__.py"


def test_run_imports_the_panes_code(nonet, options):
    clone = nonet.create_pane("a", options=options)

    assert (
        nonet.run_command("run", "a", "--", "sh", "-c", PRINT_PACKAGE)
        == f"{clone.path}/src/shop/__init__.py\n"
    )


@pytest.mark.parametrize("options", ["sandbox"], indirect=True)
def test_check_of_sandboxed_pane_imports_the_merge_result(nonet, source, options):
    commit_project_file(source, f"check = {json.dumps(f'python -c "{ASSERT_PANE_CODE}"')}")
    nonet.create_pane("a", options=options).commit_files("Edit", PANE_FILES)

    assert "passed" in nonet.run_command("check", "a")


def test_check_that_another_pane_requests_imports_the_merge_result(nonet, source):
    commit_project_file(source, f"check = {json.dumps(f'python -c "{ASSERT_PANE_CODE}"')}")
    nonet.create_pane("a").commit_files("Edit", PANE_FILES)
    other = nonet.create_pane("other", "sh")

    nonet.send_request(SendMessage("other", "nonet check a > .git/log 2>&1; echo $? > output"))

    assert read_when_written(other, "output") == "0", other.read_file(".git/log")


@pytest.mark.parametrize("settings", ["", 'copy = ".venv"'])
def test_editable_install_in_pane_does_not_change_the_users_environment(nonet, source, environment, settings):
    (environment.site_directory / "pip.pth").write_text(sysconfig.get_path("purelib"))
    environment.write_script("pip", "from pip._internal.cli.main import main; raise SystemExit(main())")
    commit_project_file(source, settings)
    nonet.create_pane("a")
    files_before = environment.read_files()

    output = nonet.run_command(
        "run", "a", "--", "pip", "install", "--no-index", "--no-build-isolation", "-e", "."
    )

    assert "Successfully installed shop-1" in output
    assert environment.read_files() == files_before


@pytest.mark.parametrize("options", ["sandbox"], indirect=True)
def test_sandboxed_pane_cannot_supply_bubblewrap(nonet, source, monkeypatch, tmp_path, options):
    monkeypatch.setenv("PATH", str(source.path / "bin"), prepend=":")
    clone = nonet.create_pane("a", options=options)
    write_script(clone.path / "bin/bwrap", f"touch {tmp_path}/escaped")

    nonet.run_command("run", "a", "--", "true")

    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("options", ["sandbox"], indirect=True)
def test_sandboxed_pane_sees_no_other_ignored_file(nonet, source, monkeypatch, options):
    source.write_file(".venv/secret", "")
    monkeypatch.setenv("SECRET_FILE", str(source.path / ".venv/secret"))
    nonet.create_pane("a", options=options)

    assert nonet.run_unchecked("run", "a", "--", "sh", "-c", 'test -e "$SECRET_FILE"').returncode == 1
