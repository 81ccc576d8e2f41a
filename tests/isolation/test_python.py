import json
import os
import sys
import sysconfig
from pathlib import Path

import pytest

from nonet.model.merge import MergeStatus
from tests.isolation.runner import run_in_clone, run_isolated
from tests.support.clone_fixture import CloneFixture, commit_project_file, install_hook, write_script
from tests.support.python_environment import (
    ASSERT_PANE_CODE,
    INSTALLERS,
    LIBRARY_NAME,
    PANE_FILES,
    PROJECT_FILES,
    VirtualEnvironment,
    install_path_file,
)
from tests.support.repository import Repository

CHECK = f'python -c "{ASSERT_PANE_CODE}"'


@pytest.fixture(autouse=True)
def project_files(source):
    source.commit_files("Add the package", PROJECT_FILES)


@pytest.fixture
def environment(source):
    (environment := VirtualEnvironment(source.path / ".venv")).activate()
    install_path_file(environment.site_directory, source.path)
    return environment


def attempt_merge(source, check, files=PANE_FILES, settings=""):
    commit_project_file(source, f"check = {json.dumps(check)}\n{settings}")
    return CloneFixture(source, files=files).attempt_merge()


def assert_succeeds(source, script, settings=""):
    result = run_isolated(source, script, PANE_FILES, settings)
    assert result.returncode == 0, result.stdout


def assert_lands(attempt):
    assert attempt.status is MergeStatus.LANDED, (
        attempt.detail,
        attempt.log.exists() and attempt.log.read_text(),
    )


def test_syntax_error_in_pane_fails_the_check(source, environment):
    attempt = attempt_merge(source, "python -c 'import shop.price'", {"src/shop/price.py": "def ("})

    assert attempt.status is MergeStatus.FAILED
    assert "SyntaxError" in attempt.log.read_text()


@pytest.mark.parametrize("install", INSTALLERS)
@pytest.mark.parametrize("location", ["inside", "outside", "copied"])
def test_installed_project_is_imported_from_the_clone(source, tmp_path, install, location):
    environment = VirtualEnvironment(tmp_path / "env" if location == "outside" else source.path / ".venv")
    install(environment.site_directory, source.path)
    environment.write_script("run-tests", ASSERT_PANE_CODE)
    if location == "copied":
        assert_succeeds(source, ".venv/bin/run-tests", settings='copy = ".venv"')
    else:
        environment.activate()
        assert_succeeds(source, f'run-tests && python -Ic "{ASSERT_PANE_CODE}"')


@pytest.mark.parametrize("install", INSTALLERS)
def test_module_that_the_pane_deleted_is_not_imported_from_the_source(source, install):
    (environment := VirtualEnvironment(source.path / ".venv")).activate()
    install(environment.site_directory, source.path)
    pane = CloneFixture(source)
    pane.run_git("rm", "-r", "src/shop")

    result = run_in_clone(pane, "python -c 'import shop.price'")

    assert (result.returncode, "No module named 'shop'" in result.stdout) == (1, True)


@pytest.fixture
def user_site(source, home):
    (site_directory := home / ".local/lib" / LIBRARY_NAME / "site-packages").mkdir(parents=True)
    (site_directory / "dependency.py").touch()
    install_path_file(site_directory, source.path)
    (home / "bin/python3").symlink_to(Path(sys.executable).resolve())
    (home / "bin/python").symlink_to("python3")
    return site_directory


def test_install_in_user_site_is_redirected(source, user_site):
    assert_succeeds(source, CHECK)


def test_global_pip_does_not_replace_the_users_install(source, home, user_site):
    (user_site / "pip.pth").write_text(sysconfig.get_path("purelib"))

    result = run_isolated(source, f"{home}/bin/python -m pip install --no-index --user -e .", PANE_FILES)

    assert "not visible in this virtualenv" in result.stdout


@pytest.mark.parametrize("installer", ["python -m pip", "uv"])
def test_installer_uses_the_overlay_after_a_shell_activates_the_users_environment(
    source, home, environment, installer
):
    (pip := environment.site_directory / "pip/_internal/cli").mkdir(parents=True)
    (pip / "main.py").write_text("import sys; print(sys.prefix)")
    (pip / "../../__main__.py").write_text("import pip._internal.cli.main")
    write_script(home / "bin/uv", "echo $VIRTUAL_ENV")
    script = f"echo $VIRTUAL_ENV; . {environment.prefix}/bin/activate; {installer}"

    overlay, installer_prefix = run_isolated(source, script, PANE_FILES).stdout.split()

    assert installer_prefix == overlay != str(environment.prefix)


def test_check_imports_the_merge_result_from_a_copied_environment(source):
    environment = VirtualEnvironment(source.path / ".venv")
    install_path_file(environment.site_directory, source.path)
    environment.write_script("run-tests", ASSERT_PANE_CODE)

    assert_lands(attempt_merge(source, ".venv/bin/run-tests", settings='copy = ".venv"'))


def test_interpreter_that_only_a_script_names_is_redirected(source, tmp_path, home):
    environment = VirtualEnvironment(tmp_path / "env")
    install_path_file(environment.site_directory, source.path)
    write_script(home / "bin/run-tests", f"exec {environment.prefix}/bin/{CHECK}")

    assert_lands(attempt_merge(source, "run-tests"))


def test_tool_that_pipx_linked_is_redirected(source, tmp_path, home):
    environment = VirtualEnvironment(tmp_path / "env")
    install_path_file(environment.site_directory, source.path)
    (home / "bin/shop").symlink_to(environment.write_script("shop", ASSERT_PANE_CODE, " -E"))

    assert_succeeds(source, "shop")


def test_install_from_the_main_worktree_is_redirected(source, tmp_path, environment):
    source.run_git("worktree", "add", "-b", "feature", tmp_path / "feature")

    assert_succeeds(Repository(tmp_path / "feature"), CHECK)


def test_environment_that_setup_creates_replaces_the_users(source, environment):
    check = 'test "$VIRTUAL_ENV" = "$PWD/.venv" && test "$(command -v python)" = "$PWD/.venv/bin/python"'

    assert_lands(attempt_merge(source, check, settings='setup = "python -m venv --without-pip .venv"'))


def test_environment_that_setup_links_is_redirected(source, environment):
    setup = "setup = 'ln -s \"$NONET_SOURCE/.venv\" .venv'"

    assert_lands(attempt_merge(source, f'.venv/bin/python -Ic "{ASSERT_PANE_CODE}"', settings=setup))


def test_setup_that_installs_a_copy_runs_again_for_new_code(source):
    site_directory = f".venv/lib/{LIBRARY_NAME}/site-packages"
    origin = '{"url": "file://%s", "dir_info": {}}'
    setup = [
        "python -m venv --clear --without-pip .venv",
        f"cp -r src/shop {site_directory}; cd {site_directory}; touch dependency.py; mkdir shop-1.dist-info",
        f"printf '{origin}' \"$OLDPWD\" > shop-1.dist-info/direct_url.json",
    ]
    assert_lands(attempt_merge(source, f".venv/bin/{CHECK}", settings=f"setup = {json.dumps(setup)}"))

    attempt = CloneFixture(source, "broken", {"src/shop/price.py": "def ("}).attempt_merge()

    assert attempt.status is MergeStatus.FAILED


def test_path_file_installed_in_the_overlay_can_import_the_users_packages(source, environment):
    path_file = f"$VIRTUAL_ENV/lib/{LIBRARY_NAME}/site-packages/_new.pth"
    check = f"""echo 'import dependency' > "{path_file}"; test -z "$(python -c pass 2>&1)" """

    assert_succeeds(source, check)


def test_script_that_the_user_upgraded_is_used_by_the_next_check(source, environment):
    environment.write_script("run-tests", "raise SystemExit(1)")
    attempt_merge(source, "run-tests")

    environment.write_script("run-tests", ASSERT_PANE_CODE)

    assert_lands(CloneFixture(source, "next", PANE_FILES).attempt_merge())


def test_generated_version_module_is_available(source, environment):
    source.write_file("src/shop/_version.py", "")

    assert_succeeds(source, "python -c 'import shop._version'")


def test_users_sitecustomize_still_runs(source, environment):
    (environment.site_directory / "sitecustomize.py").write_text("import builtins; builtins.CUSTOMIZED = 1")

    assert_succeeds(source, "python -c CUSTOMIZED")


def test_scripts_run_when_the_data_directory_has_a_space(source, tmp_path, environment):
    os.environ["NONET_HOME"] = str(tmp_path / "Application Support")
    environment.write_script("run-tests", ASSERT_PANE_CODE)

    assert_succeeds(source, "run-tests")


def test_hook_imports_the_merge_result(source, environment):
    install_hook(source, "pre-commit", f"{environment.prefix}/bin/{CHECK}")

    assert_lands(CloneFixture(source, files=PANE_FILES).attempt_merge())


def test_hook_imports_its_own_modules_from_the_source(source):
    write_script(source.path / "hooks/pre-commit", 'exec python "$(dirname "$0")/main.py"')
    source.commit_files(
        "Add a hook", {"hooks/main.py": "import rules", "hooks/rules.py": "raise SystemExit(1)"}
    )
    source.run_git("config", "core.hooksPath", "hooks")

    assert CloneFixture(source, files={"hooks/rules.py": ""}).attempt_merge().status is MergeStatus.FAILED


def test_setup_imports_the_merge_result(source, environment):
    assert_lands(attempt_merge(source, "true", settings=f"setup = {json.dumps(CHECK)}"))
