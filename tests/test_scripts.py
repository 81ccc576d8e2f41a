"""The benchmarks and the screenshot script take too long for CI, so it only resolves their imports."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = {f"{path.parent.name}.{path.stem}" for path in ROOT.glob("benchmarks/*.py")} - {
    "benchmarks.__main__"
}


@pytest.mark.parametrize("name", [*sorted(MODULES), "screenshots.__main__"])
def test_script_imports_and_is_documented(name):
    assert importlib.import_module(name).__doc__
