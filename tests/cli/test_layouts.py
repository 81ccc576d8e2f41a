import pytest

from nonet.config.layouts import Layout, read_layout, save_layout
from nonet.util import paths
from tests.support.errors import raises_code
from tests.support.repository import Repository

LAYOUT = """
[[lanes]]
name = "bugs"
arrangement = "large"

[[lanes.panes]]
name = "greeter"
slot = 5
command = "sh -c 'echo hello; cat'"
"""


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def test_saved_layout_adds_only_missing_panes_from_any_directory(nonet, tmp_path):
    other = Repository.create(tmp_path / "other", {"a": "a\n"})
    nonet.create_pane("existing")
    nonet.create_pane("foreign", options=["--repo", other.path, "--lane", "bugs", "-p", 'Fix "it"\nnow'])
    nonet.run_command("layout", "save", "day")
    pid = nonet.get_pane("existing").pid
    nonet.run_command("rm", "foreign")

    assert nonet.run_command("layout", "load", "Day", cwd=tmp_path) == "foreign\n"

    record = nonet.load_record("foreign")
    assert (record.lane, record.prompt, record.clone.source, record.command) == (
        "bugs",
        'Fix "it"\nnow',
        other.path,
        ["cat"],
    )
    assert nonet.get_pane("existing").pid == pid
    assert "existing, foreign" in nonet.run_command("layout", "ls")


def test_a_layout_written_on_windows_loads(nonet):
    write_file(paths.get_layouts_directory() / "mine.toml", "\ufeff" + LAYOUT.replace("\n", "\r\n"))
    nonet.run_command("layout", "load", "mine")
    nonet.wait_for_screen_text("bugs:5", "hello")


def test_a_projects_layout_runs_nothing_until_it_is_trusted(source, nonet):
    write_file(source.path / ".nonet/layouts/team.toml", LAYOUT)
    assert nonet.run_expecting_error("layout", "load", "team").code == "not_trusted"
    assert "echo hello" in nonet.run_command("trust")
    assert nonet.run_command("layout", "load", "team") == "greeter\n"


@pytest.mark.parametrize(
    ("text", "code", "value"),
    [("format = 99\nfuture = 1", "newer_format", "99"), ("[[lanes]\n", "invalid_toml", "line 1")],
)
def test_unreadable_layout_is_rejected(tmp_path, text, code, value):
    write_file(tmp_path / "x.toml", text)
    with raises_code(code, mentioning=value):
        read_layout(tmp_path / "x.toml")


def test_layout_with_one_invalid_pane_creates_no_pane(nonet):
    write_file(
        paths.get_layouts_directory() / "x.toml", LAYOUT + '[[lanes.panes]]\nname = "b"\nagent = "nosuch"'
    )

    assert nonet.run_expecting_error("layout", "load", "x").code == "agent_not_found"
    assert not nonet.list_panes()


def test_layout_of_a_newer_format_is_not_overwritten():
    write_file(path := paths.get_layouts_directory() / "x.toml", "format = 99")

    with raises_code("newer_format"):
        save_layout("x", Layout())

    assert path.read_text() == "format = 99"
