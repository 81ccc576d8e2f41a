"""What requests leave in a pane's record, view and clone."""

from nonet.git.config import add_exclude_patterns
from nonet.protocol import wire
from nonet.protocol.attempts import CritiquePane
from nonet.protocol.panes import CreatePanes
from nonet.protocol.session import ListPanes
from nonet.util import paths
from tests.support.errors import raises_code


def test_failed_critique_leaves_rival_group_unchanged(nonet):
    (paths.create_private_directory(paths.get_config_directory()) / "config.toml").write_text("max_panes = 1")
    nonet.create_pane("a").write_file("tax.py", "RATE = 0.2\n")

    with raises_code("too_many_panes"):
        nonet.send_request(CritiquePane("a", "shell"))

    assert nonet.load_record("a").rival_group_id == ""


def test_session_view_truncates_long_angle(attempts):
    attempts.nonet.send_request(
        CreatePanes("fix", "scripted:2", "work on the cart", angles=["word " * 20_000])
    )

    view = attempts.nonet.send_request(ListPanes())

    assert len(wire.encode_reply(view, 1)) < 10_000
    assert [pane.task for pane in view.panes] == ["work on the cart"] * 2


def test_exclude_adds_each_path_once(source):
    for excluded in ([b".aider"], [b".aider", b".env"], [b".env"]):
        add_exclude_patterns(source.path, excluded)

    lines = (source.path / ".git" / "info" / "exclude").read_text().splitlines()

    assert [line for line in lines if line.startswith("/")] == ["/.aider", "/.env"]
