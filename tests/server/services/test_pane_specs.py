from pathlib import Path

import pytest

from nonet.model.clone import Clone
from nonet.model.session import PaneRecord, Session
from nonet.protocol.panes import CreatePanes, PaneOptions
from nonet.server.services.pane_specs import expand_request
from tests.support.errors import raises_code


def expand_options(**options):
    return expand_request(CreatePanes(**options), [Path("/source")], "", Session(), lambda count: None)


def test_record_or_its_clone_has_every_pane_option():
    options = set(PaneOptions.__struct_fields__) - {"base", "after"}  # `link_records` resolves those
    assert options <= {*PaneRecord.__struct_fields__, *Clone.__struct_fields__}


def test_named_attempts_are_rivals_in_one_group():
    first, second = expand_options(name="fix", agents="shell:2")

    assert (first.name, second.name, first.group) == ("fix-1", "fix-2", "fix")
    assert first.rival_group_id == second.rival_group_id != ""


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"agents": "shell:0"}, "invalid_agent_count"),
        ({"race": True}, "too_few_attempts"),
        ({"agents": "shell:2", "race": True}, "race_without_task"),
        ({"retry": 21}, "invalid_retry_count"),
        ({"angles": ["a", "b"]}, "too_many_angles"),
    ],
)
def test_invalid_request_is_rejected(options, code):
    with raises_code(code):
        expand_options(**options)
