"""`python -m tests.real_forge` runs these tests with the real `gh`."""

import pytest


@pytest.fixture
def teammate(forge):
    return forge.create_checkout()
