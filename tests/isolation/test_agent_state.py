"""The agents' untracked files and claude's project state, in a clone."""

import json
import os

from nonet.clones.repair import repair_clone
from nonet.config.profiles import load_profiles
from nonet.isolation.agent_state import prepare_agent_state, refresh_agent_files
from nonet.isolation.claude_settings import LOCAL_SETTINGS_PATH, update_shared_rules
from tests.support.clone_fixture import CloneFixture

CLAUDE = load_profiles({})["claude"]


def refresh_files(pane):
    return refresh_agent_files(pane.clone, "", [CLAUDE])


def write_rules(repository, **rules):
    repository.write_file(LOCAL_SETTINGS_PATH, json.dumps({"permissions": rules}))


def read_rules(pane):
    return json.loads(pane.read_file(LOCAL_SETTINGS_PATH))["permissions"]


def test_carried_files_are_in_no_diff_even_if_the_agent_commits_them(source):
    source.write_file(".git/info/exclude", ".claude/skills/\n")
    for path in ("CLAUDE.local.md", ".claude/skills/deploy/SKILL.md", "CLAUDE.md"):
        source.write_file(path, "text\n")
    pane = CloneFixture(source)

    refresh_files(pane)

    pane.run_git("add", "--force", "CLAUDE.local.md", ".claude/skills/deploy/SKILL.md")
    pane.commit_files("Everything")
    assert pane.list_changed_paths() == []
    assert not (pane.path / "CLAUDE.md").exists()  # An edit of this shareable file must reach the diff.


def test_copy_follows_its_original_unless_it_was_edited(source):
    for path in ("CLAUDE.local.md", ".mcp.json", ".claude/settings.json"):
        source.write_file(path, "old")
    pane = CloneFixture(source)
    refresh_files(pane)
    source.write_file("CLAUDE.local.md", "newer")
    (source.path / ".claude/settings.json").unlink()
    source.write_file(".mcp.json", "newer")
    pane.write_file(".mcp.json", "edited")

    refresh_files(pane)

    assert (pane.read_file("CLAUDE.local.md"), pane.read_file(".mcp.json")) == ("newer", "edited")
    assert not (pane.path / ".claude/settings.json").exists()


def test_rules_of_the_source_and_of_the_pane_are_merged(source):
    write_rules(source, allow=["Bash(old)"], deny=[f"Read(/{source.path}/key)"])
    pane = CloneFixture(source)
    refresh_files(pane)
    write_rules(pane, allow=["Bash(old)", "Bash(mine)"])
    write_rules(source, deny=[f"Read(/{source.path}/key)"])

    assert refresh_files(pane) == ["Bash(mine)"]
    assert read_rules(pane) == {
        "allow": ["Bash(mine)"],
        "deny": [f"Read(/{source.path}/key)", f"Read(/{pane.path}/key)"],
    }


def test_shared_rule_names_the_clone_that_receives_it(source):
    pane, other = CloneFixture(source), CloneFixture(source, "vat")
    write_rules(pane, allow=[f"Bash({pane.path}/test.sh)"])

    update_shared_rules(source.path, refresh_files(pane), [])

    assert refresh_files(other) == []
    assert read_rules(other) == {"allow": [f"Bash({other.path}/test.sh)"]}


def test_symlink_in_the_clone_redirects_no_write_and_loses_no_rule(source, tmp_path):
    write_rules(source, deny=["Read(/key)"])
    source.write_file(".claude/settings.json", "{}")
    pane = CloneFixture(source)
    (tmp_path / "outside").mkdir()
    (pane.path / ".claude").symlink_to(tmp_path / "outside")

    profile = prepare_agent_state(pane.clone, "", [CLAUDE], CLAUDE, os.environ)

    assert list((tmp_path / "outside").iterdir()) == []
    assert json.loads(profile.track[-1])["permissions"] == {"deny": [f"Read(/{pane.path}/key)"]}


def test_mcp_servers_are_passed_in_a_private_file(source, home):
    servers = {"db": {"command": "db", "env": {"TOKEN": "hunter2"}}}
    (home / ".claude.json").write_text(json.dumps({"projects": {str(source.path): {"mcpServers": servers}}}))

    profile = prepare_agent_state(CloneFixture(source).clone, "", [CLAUDE], CLAUDE, os.environ)

    path = profile.args[-1].removeprefix("--mcp-config=")
    assert "hunter2" not in " ".join(profile.args + profile.track)
    with open(path) as file:
        assert (json.load(file), os.stat(path).st_mode & 0o777) == ({"mcpServers": servers}, 0o600)


def test_copied_file_that_git_clean_removed_returns_on_restart(source):
    source.commit_files("Configure", {".gitignore": ".env\n", ".nonet.toml": 'copy = [".env"]\n'})
    source.write_file(".env", "KEY=1\n")
    pane = CloneFixture(source)
    pane.run_git("clean", "-fdx")

    repair_clone(pane.clone, starting=True)

    assert pane.read_file(".env") == "KEY=1\n"
