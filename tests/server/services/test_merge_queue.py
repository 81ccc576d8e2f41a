from pathlib import Path

from nonet.model.merge import MergeOptions
from nonet.protocol.merges import MergePanes
from nonet.server.core.caller import Caller


async def test_working_pane_stops_queue_before_any_merge(server):
    server.set_states(server.open_pane("one"), "working")
    server.open_pane("two")
    caller = Caller({}, Path("/"), 0, False, lambda event: None)

    results = await server.services.merge_queue.merge_panes(MergePanes("one,two", MergeOptions()), caller)

    assert [result.error_code for result in results] == ["pane_busy", "queue_stopped"]
