import shutil
import subprocess

import pytest

from nonet.protocol.panes import CreatePanes
from tests.sandbox.probe import AGENT, PROFILE, write_config
from tests.support.repository import Repository


@pytest.fixture
def probe_agent(home, source):
    (home / "bin" / "probe").write_text(AGENT.format(source=source.path))
    (home / "bin" / "probe").chmod(0o755)
    write_config(PROFILE)


@pytest.fixture
def create_sandboxed_pane(nonet, probe_agent):
    if not shutil.which("bwrap") or subprocess.run(["bwrap", "--dev-bind", "/", "/", "true"]).returncode:
        pytest.skip("bubblewrap doesn't run here")

    def create_pane():
        nonet.send_request(CreatePanes("box", "probe", sandbox=True))
        nonet.wait_for_screen_text("box", "box is confined")
        return Repository(nonet.get_pane("box").path)

    return create_pane
