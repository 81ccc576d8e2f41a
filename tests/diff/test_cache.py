import gc
import tracemalloc

import pytest

from nonet.diff import file_cache
from nonet.diff.lines import read_diff_lines
from nonet.git.diff import list_changed_files
from nonet.model.diff import Comparison, LineReference, LineRequest
from nonet.util.cache import SizeLimitedCache

MAX_BYTES = 200_000


@pytest.mark.parametrize(
    ("line", "line_count", "requested_index"),
    [
        pytest.param("a=[1,b,2,c,3,d,4,e,5,f,6,{}]\n", 60, 59, id="dense-spans"),
        pytest.param("# 😀" + "x" * 200 + "{}\n", 40, 0, id="suspended-lexer"),
        pytest.param("{}\npass\n", 100, 0, id="many-hunks"),
    ],
)
def test_diff_cache_stays_within_its_limit(source, monkeypatch, line, line_count, requested_index):
    commits = [
        source.commit_files("Edit", {f"{n}.py": line.format(n + offset) * line_count for n in range(14)})
        for offset in (100, 200)
    ]
    requests = [
        LineRequest(c, [LineReference(False, requested_index)])
        for c in list_changed_files(source.path, *commits)
    ]
    read_diff_lines(source.path, Comparison(*commits), requests[:1], 30)  # imports the lexer
    monkeypatch.setattr(file_cache, "_cache", SizeLimitedCache(MAX_BYTES, lambda file: file.size_bytes))

    tracemalloc.start()
    try:
        read_diff_lines(source.path, Comparison(*commits), requests, 30)
        gc.collect()
        with_cache = tracemalloc.get_traced_memory()[0]
        file_cache._cache = None
        gc.collect()
        cached_bytes = with_cache - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()

    assert MAX_BYTES / 4 < cached_bytes <= MAX_BYTES


def test_value_that_has_grown_evicts_the_least_recently_stored():
    cache = SizeLimitedCache(4, len)
    cache.update({"old": [1], "newer": [1], "growing": (growing := [1])})

    growing += [2, 3]
    cache.update({"growing": growing})

    assert [cache.get(key) for key in ("old", "newer", "growing")] == [None, [1], [1, 2, 3]]


def test_update_evicts_expired_entries():
    cache = SizeLimitedCache(100, len, max_age_seconds=0)
    cache.update({"obsolete": [1]})

    cache.update({"current": [2]})

    assert [cache.get(key) for key in ("obsolete", "current")] == [None, [2]]
