from pathlib import Path

import pytest

from nonet.config.task_lists import parse_tasks
from nonet.merge.completion import DependencyState
from nonet.model.session import Dependency, Session
from nonet.model.task import Task
from nonet.protocol.panes import CreatePanes
from nonet.server.services.dependencies import list_unmet_dependencies
from nonet.server.services.pane_relations import resolve_relations
from nonet.server.services.pane_specs import PaneSpec, expand_request
from tests.support.errors import raises_code


def create_spec(name, **options):
    return PaneSpec(repository=Path(name), name=name, **options)


@pytest.mark.parametrize(
    "specs",
    [
        [create_spec("a", after="a")],
        [create_spec("a", after="b"), create_spec("b", after="c"), create_spec("c", base="a")],
    ],
)
def test_cycle_is_refused(specs):
    with raises_code("dependency_cycle"):
        resolve_relations(specs, list)


def test_child_inherits_repository_target_and_sandbox():
    child = create_spec("b", base="a")
    resolve_relations([child, create_spec("a", target="next", sandbox=True)], list)
    assert (child.repository, child.target, child.sandbox) == (Path("a"), "next", True)


def test_task_list_numbers_count_finished_items():
    text = "- [x] Schema\n- API (after: 1)\n- UI (after: 2, login)\n  More.\n- Lunch (after noon)\n"
    assert parse_tasks(text, "x") == [
        Task("API"),
        Task("UI\nMore.", (0,), ("login",)),
        Task("Lunch (after noon)"),
    ]


def test_task_comes_after_every_attempt_at_another():
    request = CreatePanes(agents="claude:2", tasks=parse_tasks("- UI (after: 2)\n- API\n", "x"))
    specs = expand_request(request, [Path()], "", Session(), lambda count: None)
    dependencies = {index: found for index, _, found in resolve_relations(specs, list)}
    assert dependencies == {0: [2, 3], 1: [2, 3], 2: [], 3: []}


def test_one_landed_rival_suffices():
    dependencies = [Dependency("a", 0, "fix"), Dependency("b", 0, "fix"), Dependency("c", 0)]
    states = {"a": DependencyState.ABANDONED, "b": DependencyState.LANDED, "c": DependencyState.PENDING}
    assert list_unmet_dependencies(dependencies, states) == {"c": DependencyState.PENDING}
