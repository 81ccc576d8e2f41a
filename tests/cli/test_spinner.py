from tests.support.nonet import COMMAND
from tests.support.terminal import TerminalDriver


def test_spinner_of_a_slow_command_is_erased_at_exit(nonet):
    nonet.create_pane("a")
    nonet.terminals.append(
        terminal := TerminalDriver([COMMAND, "wait", "a", "--for", "exited"], nonet.directory)
    )
    terminal.wait_until(lambda: set("◐◓◑◒") & set(terminal.text))
    terminal.send_keys("\x03")
    assert terminal.wait_for_exit() == 130
    assert not set("◐◓◑◒") & set(terminal.text)
