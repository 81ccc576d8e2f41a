import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.agents.detection.status_reports import MAX_REPORTS, apply_report, parse_report
from nonet.model.agent import StatusReport


@pytest.mark.parametrize(
    ("body", "report"),
    [
        (
            b"7501;state=blocked:kind=permission:new=1:msg=UnVuIGl0Pw",
            StatusReport("blocked", "", "permission", "Run it?"),
        ),
        (b"7501;state=blocked:msg=G1sySg==", StatusReport("blocked", text="␛[2J")),
        (b"7501;state=idle:msg=\xff", StatusReport("idle")),
        (b"7501;state=asleep", None),
        (b"7501;state=idle:id=a\x01", None),
        (b"7501;state=idle:app=" + b"x" * 5000, None),
        (b"7502;state=idle", None),
    ],
)
def test_parse_report(body, report):
    assert parse_report(body) == report


@given(st.lists(st.tuples(st.sampled_from([b"state", b"id", b"msg"]), st.just(b"blocked") | st.binary())))
def test_any_report_is_printable_or_discarded(pairs):
    report = parse_report(b"7501;" + b":".join(map(b"=".join, pairs)))
    assert report is None or "\x1b" not in report.text + report.id


REPORTS = [StatusReport("idle"), StatusReport("blocked", "a/b"), StatusReport("blocked", "ab")]


def test_clear_removes_a_report_with_its_descendants():
    assert apply_report(REPORTS, StatusReport("clear", "a")) == [REPORTS[0], REPORTS[2]]


def test_clear_without_id_removes_all_reports():
    assert apply_report(REPORTS, StatusReport("clear")) == []


def test_report_limit_never_evicts_a_question():
    reports = REPORTS
    for index in range(200):
        reports = apply_report(reports, StatusReport("working", str(index)))

    assert (reports[:3], len(reports)) == (REPORTS, MAX_REPORTS)
