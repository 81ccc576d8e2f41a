import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.agents.transcripts.command_results import classify_test_run

TEST_COMMANDS = """pytest -q
cd api && CI=1 .venv/bin/python -m pytest tests/test_cart.py
uv run --with pytest pytest
timeout 60 npx vitest run
npm test
pnpm --filter web run test:unit
(cd core && cargo test)
go test ./... 2>&1
make -j4 test
./gradlew :app:test
python manage.py test
sh test.sh
./scripts/verify --all"""
OTHER_COMMANDS = """cat tests/test_cart.py
grep -r pytest .
pip install pytest
git commit -m "run pytest; npm test"
test -f cart.py
pytest --version
make build
npm install jest"""


@pytest.mark.parametrize("command", TEST_COMMANDS.splitlines())
def test_test_command_has_result_of_its_exit_code(command):
    assert [classify_test_run(command, code, "", "./scripts/verify --all") for code in (0, 1)] == [
        "passed",
        "failed",
    ]


@pytest.mark.parametrize("command", [*OTHER_COMMANDS.splitlines(), "cat > run <<'END'\npytest\nEND"])
def test_other_command_is_no_test_run(command):
    assert classify_test_run(command, 0, "") is None


@pytest.mark.parametrize("command", ["pytest | tail -5", "pytest || true", "pytest; echo done", "pytest &"])
@pytest.mark.parametrize(
    ("output", "expected"),
    [("1 failed, 3 passed", "failed"), ("0 failed, 3 passed", "passed"), ("", "unknown")],
)
def test_masked_exit_code_is_replaced_by_output(command, output, expected):
    assert classify_test_run(command, 0, output) == expected


@given(st.lists(st.sampled_from([*"\"'\\\n;|&()< ", "pytest", "<<", "make", "npm -a", "A=1"])).map("".join))
def test_failing_command_never_passes_without_evidence(command):
    assert classify_test_run(command, 1, "") != "passed"
