"""Pure functions that resolve the `base` and `after` of new panes, which may name each other."""

import time
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple
lazy from collections.abc import Callable, Sequence

from nonet.model.session import Dependency, PaneRecord
from nonet.server.services.pane_specs import PaneSpec
from nonet.util.errors import InvalidArgumentError

type _Reference = PaneRecord | int
"""An open pane, or the index of a spec."""


class Relations(NamedTuple):
    """What the spec at `spec_index` refers to."""

    spec_index: int
    parent: _Reference | None
    dependencies: list[_Reference]


def resolve_relations(
    specs: Sequence[PaneSpec], find_records: Callable[[str], list[PaneRecord]]
) -> list[Relations]:
    """Return the relations of the named `specs`, each after those of the specs that it refers to.

    A child's spec gets the repository, target and sandbox of its parent.
    """

    def find_references(address: str) -> list[_Reference]:
        name = address.strip().casefold()
        names = ({spec.name.casefold(), spec.group.casefold()} - {""} for spec in specs)
        indexes: list[_Reference] = [index for index, spec_names in enumerate(names) if name in spec_names]
        return indexes or [*find_records(address)]

    relations, sorter = [], TopologicalSorter[int]()
    for index, spec in enumerate(specs):
        parents = find_references(spec.base) if spec.base else []
        if len(parents) > 1:
            raise InvalidArgumentError(
                f"--base takes one pane, and {spec.base} is {len(parents)}.",
                hint="Name one of them.",
                code="group_not_allowed",
            )
        dependencies = [
            *(
                found
                for address in spec.after.split(",")
                if address.strip()
                for found in find_references(address)
            ),
            *(number for number, other in enumerate(specs) if other.task_index in spec.after_task_indexes),
        ]
        relations.append(Relations(index, parents[0] if parents else None, dependencies))
        sorter.add(index, *(other for other in (*parents, *dependencies) if isinstance(other, int)))
    try:
        relations = [relations[index] for index in sorter.static_order()]
    except CycleError as error:
        names = " after ".join(specs[index].name for index in reversed(error.args[1]))
        raise InvalidArgumentError(
            f"These would wait for each other for ever: {names}.",
            hint="Remove one of the dependencies.",
            code="dependency_cycle",
        ) from None
    for index, parent, dependencies in relations:
        for reference in dependencies if parent is None else (parent, *dependencies):
            _check_can_land(specs[reference] if isinstance(reference, int) else reference)
        if parent is not None:
            _inherit_options(specs[index], specs[parent] if isinstance(parent, int) else parent)
    return relations


def link_records(records: Sequence[PaneRecord], relations: Sequence[Relations]) -> None:
    """Set the parents and dependencies of `records`, which were built from the specs of `relations`."""

    def get_record(reference: _Reference) -> PaneRecord:
        return records[reference] if isinstance(reference, int) else reference

    for index, parent, dependencies in relations:
        if parent is not None:
            records[index].parent_ids = [*get_record(parent).parent_ids, get_record(parent).id]
        groups = {record.id: record.rival_group_id for record in map(get_record, dependencies)}
        records[index].dependencies = [Dependency(id, time.time_ns(), group) for id, group in groups.items()]


def _check_can_land(pane: PaneSpec | PaneRecord) -> None:
    if pane.here if isinstance(pane, PaneSpec) else pane.clone.here:
        raise InvalidArgumentError(
            f"{pane.name} works in your own repository, so it has no work that could land.",
            hint="Use --with-changes to start from your uncommitted changes.",
            code="here_pane",
        )


def _inherit_options(child: PaneSpec, parent: PaneSpec | PaneRecord) -> None:
    if isinstance(parent, PaneSpec):
        repository, target = parent.repository, parent.target
    else:
        repository, target = parent.clone.source, parent.clone.target
    is_given = {
        "--here": child.here,
        "--from": child.start,
        "--with-changes": child.with_changes,
        "--target": child.target and target and child.target != target,
    }
    if option := next((option for option, value in is_given.items() if value), None):
        raise InvalidArgumentError(
            f"A child has the files and the target of its parent, {parent.name}, so it takes no {option}.",
            hint="Leave one out.",
            code="conflicting_options",
        )
    # The parent's unreviewed code is going to run in the child.
    child.repository, child.target, child.sandbox = repository, target, child.sandbox or parent.sandbox
