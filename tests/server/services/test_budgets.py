from pathlib import Path

import pytest

from nonet.config.profiles import load_profiles
from nonet.model.clone import Clone
from nonet.model.session import PaneRecord
from nonet.model.transcript import TranscriptSummary
from nonet.server.services.budgets import check_budget, validate_budget
from tests.support.errors import raises_code


def create_record(budget):
    clone = Clone("tax", Path("/source"), Path("/clone"), "main", Path("/state"))
    return PaneRecord(id="tax", name="tax", clone=clone, budget_usd=budget, budget_start_usd=1)


@pytest.mark.parametrize(
    ("budget", "summary", "is_interrupted"),
    [
        (None, TranscriptSummary(min_cost_usd=9, is_cost_unknown=True), False),
        (2, TranscriptSummary(min_cost_usd=2.9), False),
        (2, TranscriptSummary(min_cost_usd=3), True),
        (2, TranscriptSummary(is_cost_unknown=True), True),
    ],
)
def test_pane_is_interrupted_at_budget_or_unknown_cost(budget, summary, is_interrupted):
    assert bool(check_budget(create_record(budget), summary)) == is_interrupted


@pytest.mark.parametrize("budget", [0, -1, float("nan"), float("inf")])
def test_budget_must_be_positive(budget):
    with raises_code("invalid_budget"):
        validate_budget(budget, load_profiles({})["claude"])


def test_budget_needs_agent_with_transcript():
    with raises_code("budget_unsupported"):
        validate_budget(1, load_profiles({})["shell"])


@pytest.mark.parametrize(
    ("summary", "is_interrupted"),
    [
        (TranscriptSummary(), True),
        (TranscriptSummary(entry_count=2, reply="Done."), True),
        (TranscriptSummary(entry_count=1), False),
    ],
)
def test_pane_that_records_no_usage_is_interrupted(summary, is_interrupted):
    assert (
        check_budget(create_record(2), summary),
        bool(check_budget(create_record(2), summary, is_overdue=True)),
    ) == (None, is_interrupted)
