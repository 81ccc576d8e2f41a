import pytest


@pytest.fixture
def create_idle_pane(nonet):
    """Return a function like `create_pane`, for a program that reports its state and so is idle at once."""

    def create_pane(name, options=()):
        clone = nonet.create_pane(
            name, "sh", "-c", r"printf '\033]7501;state=idle\a'; exec cat", options=options
        )
        nonet.wait_for_pane(name, lambda pane: pane.status.state == "idle")
        return clone

    return create_pane
