"""Commands that print a list without a server. They run in the test's process."""

from click.testing import CliRunner

from nonet.cli.main import SECTIONS, nonet
from nonet.config.presets import get_prompts_directory
from nonet.util import paths


def run_rows(*arguments):
    """Run a command that must succeed, and return the words of each line of its output."""
    result = CliRunner().invoke(nonet, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [line.split() for line in result.stdout.splitlines() if line]


def test_help_lists_every_command():
    names = {name for section in SECTIONS.values() for names in section.values() for name in names.split()}
    assert names <= {row[0] for row in run_rows("--help")}


def test_agents_shows_which_are_installed(home):
    (home / "bin/codex").touch(0o755)
    assert [row[0] for row in run_rows("agents") if row[1] == "yes"] == ["codex", "shell"]


def test_presets_shows_placeholders_and_angles(home, monkeypatch):
    monkeypatch.chdir(home)
    preset = "Fix {{area}}.\n## Angle: small\n"
    (paths.create_private_directory(get_prompts_directory()) / "bug.md").write_text(preset)

    assert run_rows("presets")[1][:4] == ["bug", "area", "1", "angle"]
