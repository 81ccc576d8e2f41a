import os

import pytest

from nonet.client.socket import LOG
from nonet.model.terminal import Colours
from nonet.protocol.messages import SendMessage
from nonet.protocol.panes import ReadScreen
from nonet.protocol.terminals import Attach, PasteText, SendKeys
from tests.support.errors import raises_code


@pytest.mark.real_exec  # The server reads the level when it imports its modules.
def test_debug_log_has_operations_but_no_input(nonet):
    os.environ["NONET_LOG"] = "debug"
    nonet.create_pane("tax")
    pane_id = nonet.get_pane("tax").id
    nonet.send_request(SendMessage("tax", "private message", wait=True))
    with nonet.connect() as app:
        app.send_request(Attach(Colours()))
        app.send_request(SendKeys(pane_id, [b"private keys"]))
        app.send_request(PasteText(pane_id, b"private paste"))
    nonet.wait_for_screen_text("tax", "private paste")

    log = (nonet.session / LOG).read_text()

    expected = ["Request SendMessage succeeded", "create_clone", "nonet.git.command", "launching -> running"]
    assert [text for text in expected if text not in log] == []
    assert [text for text in ("private ", "SendKeys", "PasteText") if text in log] == []


def test_malformed_request_is_invalid_argument(nonet):
    with raises_code("malformed_request", mentioning="ReadScreen"):
        nonet.send_request(ReadScreen(pane=7))
