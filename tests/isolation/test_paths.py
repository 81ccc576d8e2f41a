import os
import shutil

import pytest

from nonet.isolation.environment import isolate_clone
from nonet.merge.check import check_clone
from nonet.model.merge import MergeStatus
from tests.isolation.runner import run_isolated
from tests.support.clone_fixture import CloneFixture, commit_project_file, write_script
from tests.support.clones import plan_test_clone
from tests.support.repository import Repository

NODE = shutil.which("node")
PANE_TOOL = {"packages/tool/cli": "#!/bin/sh\necho pane\n"}


@pytest.fixture(autouse=True)
def project_files(source):
    write_script(source.path / "packages/tool/cli", "echo source")
    source.commit_files("Add a tool", {".gitignore": "node_modules\n.tools\nbuild\n.env\n*.db\n*.key\n"})


@pytest.fixture
def node_modules(source):
    """A dependency and a workspace package, as npm installs them."""
    write_script((directory := source.path / "node_modules") / "dependency/cli", "echo dependency")
    for name, target in {
        "@shop/tool": "../../packages/tool",
        "absolute": source.path / "packages/tool",
        ".bin/tool": "../@shop/tool/cli",
        ".bin/dependency": "../dependency/cli",
    }.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).symlink_to(target)
    return directory


def read_check_output(source, check, settings=""):
    commit_project_file(source, f"check = '''{check}'''\n{settings}")
    result = check_clone(CloneFixture(source, files=PANE_TOOL).clone, os.environ)
    assert result.passed, result.detail
    return result.log.read_text().split()


def read_isolated_output(source, script, settings=""):
    result = run_isolated(source, script, PANE_TOOL, settings)
    assert result.returncode == 0, result.stdout
    return result.stdout.split()


def prepend_to_path(directory):
    os.environ["PATH"] = f"{directory}:{os.environ['PATH']}"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("PROJECT_ROOT", "{source}", "{clone}"),
        ("OLDPWD", "{source}/packages/", "{clone}/packages/"),
        ("ROOT", "{alias}/packages", "{clone}/packages"),
        ("PYTHONPATH", "lib:{source}/new:/usr/lib", "lib:{clone}/new:/usr/lib"),
        ("CFLAGS", "-I{source}/packages -L {source} -O2", "-I{clone}/packages -L {clone} -O2"),
        ("NODE_OPTIONS", "--import=file://{source}/a.js", "--import=file://{clone}/a.js"),
        ("CARGO_TARGET_DIR", "{source}/build", "{clone}/build"),
        ("DATABASE_URL", "sqlite:///{source}/dev.db", "sqlite:///{clone}/dev.db"),
        ("PYTHONPATH", "{source}/.tools", "{clone}/.tools:{source}/.tools"),
        ("CREDENTIALS", "{source}/cloud.key", "{source}/cloud.key"),
        ("SIBLING", "{source}-docs/a /backup{source}", "{source}-docs/a /backup{source}"),
        ("PROXY", "http://example.invalid:80//a/../", "http://example.invalid:80//a/../"),
    ],
)
@pytest.mark.parametrize("directory_name", ["plain", "with space"])
def test_variable_is_mapped(source, tmp_path, directory_name, name, value, expected):
    source = Repository(source.path.rename(tmp_path / directory_name))
    for file in ("build/a", ".tools/a", "dev.db", "cloud.key"):
        source.write_file(file, "")
    (alias := tmp_path / "alias").symlink_to(source.path)
    (clone := plan_test_clone(source)).path.mkdir(parents=True)
    paths = {"source": source.path, "clone": clone.path, "alias": alias}
    env = os.environ | {name: value.format(**paths)}

    assert (env | isolate_clone(clone, env).variables)[name] == expected.format(**paths)


def test_environment_without_source_paths_is_unchanged(source):
    assert isolate_clone(CloneFixture(source).clone, os.environ).variables == {}


def test_repository_of_dotfiles_keeps_installed_programs(source):
    write_script(source.path / ".cargo/bin/cargo", "")
    env = os.environ | {"HOME": str(source.path), "CARGO_HOME": f"{source.path}/.cargo"}

    assert isolate_clone(CloneFixture(source).clone, env).variables == {}


def test_tracked_directory_on_path_is_the_merge_results(source):
    prepend_to_path(source.path / "packages/tool")

    assert read_check_output(source, "cli") == ["pane"]


def test_ignored_tools_on_path_still_work(source):
    write_script(source.path / ".tools/linter", "echo linter")
    (source.path / ".tools/tool").symlink_to("../packages/tool/cli")
    prepend_to_path(source.path / ".tools")

    assert read_isolated_output(source, "linter; tool") == ["linter", "pane"]


def test_build_output_of_the_source_is_not_used(source):
    write_script(source.path / "build/program", "true")
    prepend_to_path(source.path / "build")

    assert run_isolated(source, "program", PANE_TOOL).returncode == 127


def test_globally_linked_program_is_the_merge_results(source, home):
    (home / "bin/tool").symlink_to(source.path / "packages/tool/cli")

    assert read_isolated_output(source, "tool") == ["pane"]


def test_check_that_names_a_program_in_the_checkout_runs_the_clones(source):
    assert read_check_output(source, f"{source.path}/packages/tool/cli") == ["pane"]


def test_node_modules_on_path_provides_only_dependencies(source, node_modules):
    prepend_to_path(node_modules / ".bin")

    assert read_isolated_output(source, "dependency; tool") == ["dependency", "pane"]


def test_node_path_provides_only_dependencies(source, node_modules):
    os.environ["NODE_PATH"] = str(node_modules)
    check = 'for name in dependency @shop/tool; do "${NODE_PATH##*:}/$name/cli"; done'

    assert read_isolated_output(source, check) == ["dependency", "pane"]


@pytest.mark.parametrize(
    "settings",
    ['copy = "node_modules"', 'copy = "node_modules/*"', "setup = 'ln -s \"$NONET_SOURCE/node_modules\" .'"],
)
def test_links_in_node_modules_lead_to_the_merge_result(source, node_modules, settings):
    check = "cd node_modules; .bin/dependency; .bin/tool; @shop/tool/cli; absolute/cli"

    assert read_check_output(source, check, settings) == ["dependency", "pane", "pane", "pane"]


def test_copied_link_to_a_neighbouring_project_still_works(source, node_modules, tmp_path):
    write_script(tmp_path / "library/cli", "echo library")
    (node_modules / "library").symlink_to("../../library")

    assert read_isolated_output(source, "node_modules/library/cli", 'copy = "node_modules"') == ["library"]


def test_source_path_in_copied_dotenv_is_mapped(source):
    source.write_file(".env", f"TOOL={source.path}/packages/tool/cli\n")

    assert read_check_output(source, ". ./.env; $TOOL", 'copy = ".env"') == ["pane"]


def test_committed_link_into_the_source_is_refused(source):
    (source.path / "tool").symlink_to(source.path / "packages/tool")
    commit_project_file(source, 'check = "tool/cli"')

    attempt = CloneFixture(source, files=PANE_TOOL).attempt_merge()

    assert attempt.status is MergeStatus.REFUSED
    assert attempt.detail.startswith(f"The symlink tool leads to {source.path}/packages/tool")


@pytest.mark.skipif(not NODE, reason="needs Node.js")
@pytest.mark.parametrize("statement", ['require("@shop/tool")', 'import("@shop/tool/index.js")'])
def test_dependency_loads_the_merge_results_workspace_package(source, node_modules, tmp_path, statement):
    os.environ.update(NODE_PATH=str(node_modules), NONET_HOME=str(tmp_path / "Application Support"))
    (node_modules / "dependency/index.js").write_text(statement)
    source.write_file("packages/tool/index.js", 'console.log("source")')
    source.commit_files("Add a module")

    result = run_isolated(
        source, f"{NODE} --require dependency -e 0", {"packages/tool/index.js": 'console.log("pane")'}
    )

    assert result.stdout == "pane\n"


def test_redirects_of_another_pane_are_replaced(source, node_modules):
    source.commit_files("Add a manifest", {"pyproject.toml": ""})
    env = os.environ | {"NODE_PATH": str(node_modules), "NODE_OPTIONS": "--no-warnings"}
    first, second = (CloneFixture(source, name).clone for name in ("first", "second"))
    inherited_env = env | isolate_clone(first, env).variables

    second_env = inherited_env | isolate_clone(second, inherited_env).variables

    assert second_env == env | isolate_clone(second, env).variables
