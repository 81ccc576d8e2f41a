import pytest

from nonet.server.core.phase import PanePhase
from nonet.util.errors import FileSystemError
from tests.support.errors import raises_code


async def test_failed_clone_ends_in_exited_phase(server):
    pane = server.open_pane("tax", cloned=False)
    server.worker.results |= {"exists": False, "create_clone": FileSystemError("No space.")}

    server.services.lifecycle.start_pane(pane, server.env)
    assert pane.phase is PanePhase.CLONING
    await server.services.store.wait_for_stable_phase(pane)

    assert (pane.phase, pane.record.exit_code, pane.status.detail) == (PanePhase.EXITED, 127, "No space.")


async def test_removal_moves_record_to_trash(server):
    pane = server.open_pane("tax")

    await server.services.lifecycle.remove_panes([pane])

    assert (pane.phase, server.services.store.find_record("tax")) == (PanePhase.REMOVED, pane.record)


async def test_failed_removal_leaves_pane_stopped(server):
    pane = server.open_pane("tax")
    server.worker.results["move_to_trash"] = FileSystemError("No space.", code="disk_full")

    with raises_code("disk_full"):
        await server.services.lifecycle.remove_panes([pane])

    assert pane.phase is PanePhase.STOPPED


async def test_removed_pane_cannot_restart(server):
    await server.services.lifecycle.remove_panes([pane := server.open_pane("tax")])

    with raises_code("pane_removed"):
        await server.services.lifecycle.restart_pane(pane, server.env, fresh=False)


async def test_resume_starts_stopped_panes_only(server):
    panes = server.open_pane("stopped"), server.open_pane("exited", exit_code=0)

    server.services.lifecycle.resume_stopped_panes(server.env)

    assert [pane.phase for pane in panes] == [PanePhase.LAUNCHING, PanePhase.EXITED]


async def test_transaction_changes_nothing_if_session_is_unwritable(server):
    pane = server.open_pane("tax")
    (server.directory / "session.json").mkdir(parents=True)

    with pytest.raises(IsADirectoryError):
        await server.services.panes.rename_pane(pane, "vat")

    assert pane.name == "tax"
