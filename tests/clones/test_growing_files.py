import random

import pytest

from nonet.clones.checkpoints import create_checkpoint
from nonet.clones.reset import rewind_clone
from nonet.git import delta_storage
from nonet.git.checkpoint_store import get_checkpoint_store_path
from tests.support.clones import AgentClone
from tests.support.repository import Repository

LOG_BYTES = 400_000


def get_total_size(*directories):
    return sum(
        path.stat().st_size for directory in directories for path in directory.rglob("*") if path.is_file()
    )


def grow_log(agent, turn_count):
    """Append a line and take a checkpoint `turn_count` times. Return each content by checkpoint id."""
    contents = {}
    for turn in range(turn_count):
        agent.write_file("app.log", content := agent.read_file("app.log") + f"turn {turn}\r\n")
        contents[create_checkpoint(agent.clone, "turn").id] = content
    return contents


def create_agent_with_log(source):
    agent = AgentClone(source)
    agent.write_file(
        "app.log", random.Random(0).randbytes(LOG_BYTES // 2).hex("\n", 40).replace("\n", "\r\n")
    )
    return agent


@pytest.mark.parametrize("autocrlf", ["false", "true"])
def test_checkpoints_of_growing_file_cost_about_its_growth(source, autocrlf):
    source.run_git("config", "core.autocrlf", autocrlf)
    agent = create_agent_with_log(source)
    grow_log(agent, 2)
    directories = get_checkpoint_store_path(source.path), agent.path / ".git"
    size_before = get_total_size(*directories)
    grow_log(agent, 4)
    assert get_total_size(*directories) - size_before < LOG_BYTES / 20


def test_every_version_survives_sealing_of_its_pack(source, monkeypatch):
    monkeypatch.setattr(delta_storage, "MAX_VERSIONS_PER_PACK", 2)
    agent = create_agent_with_log(source)
    contents = grow_log(agent, 5)
    Repository(get_checkpoint_store_path(source.path)).run_git("fsck", "--full")
    for checkpoint_id, content in contents.items():
        rewind_clone(agent.clone, checkpoint_id)
        assert agent.read_file("app.log") == content
