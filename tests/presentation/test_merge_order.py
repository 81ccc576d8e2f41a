from pathlib import Path

from nonet.model.agent import AgentState, AgentStatus
from nonet.presentation.merge_order import iter_tree, propose_merge_order
from nonet.protocol.views import ChangeSummary, Conflict, PaneView


def create_view(name, conflicts="", breaks_with="", **fields):
    changes = ChangeSummary(
        conflicts=[Conflict(other, ()) for other in conflicts.split()], breaks_with=breaks_with.split()
    )
    paths = dict.fromkeys(("path", "working_directory", "source"), Path())
    status = AgentStatus(AgentState.IDLE)
    return PaneView(
        id=name,
        name=name,
        lane="",
        slot=1,
        program="",
        target="main",
        status=status,
        changes=changes,
        **paths,
        **fields,
    )


def propose_names(*panes):
    return [" ".join(pane.name for pane in group) for group in propose_merge_order(panes)]


def test_children_follow_their_parent():
    panes = [create_view("c", parent="b"), create_view("a"), create_view("d"), create_view("b", parent="a")]
    assert [(pane.name, depth) for pane, depth in iter_tree(panes)] == [
        ("a", 0),
        ("b", 1),
        ("c", 2),
        ("d", 0),
    ]


def test_pane_that_excludes_the_most_comes_last():
    panes = create_view("hub", "a", "b"), create_view("a", "hub"), create_view("b", breaks_with="hub")
    assert propose_names(*panes) == ["a b", "hub"]


def test_stack_is_preferred_to_one_pane_that_conflicts_with_its_parent():
    panes = create_view("other", "api"), create_view("api", "other"), create_view("ui", parent="api")
    assert propose_names(*panes) == ["api ui", "other"]


def test_child_of_a_parent_that_cannot_land_is_not_proposed():
    assert propose_names(create_view("api", "main"), create_view("ui", parent="api")) == ["", "api ui"]
