import shlex

import pytest


class RecordingPane:
    """A pane whose program prints `modes` and `name`, records its input, and prints `write_output`'s text."""

    def __init__(self, nonet, directory, name, modes):
        self.name, self._nonet = name, nonet
        self._input_path, self._output_fifo = directory / f"{name}.input", directory / f"{name}.orders"
        input_path, output_fifo = shlex.quote(str(self._input_path)), shlex.quote(str(self._output_fifo))
        script = f"stty raw -echo; mkfifo {output_fifo}; cat <>{output_fifo} & : >{input_path}; "
        script += f'printf "%s{name}" "$0"; cat >{input_path}'
        nonet.create_pane(name, "sh", "-c", script, modes)
        nonet.wait_for_screen_text(name, name)

    def write_output(self, text):
        self._output_fifo.write_bytes(text.encode())

    @property
    def received(self):
        return self._input_path.read_bytes()

    def wait_for_input(self, app, expected):
        expected = expected.encode() if isinstance(expected, str) else expected
        app.wait_until(
            lambda: len(self.received) >= len(expected), f"{expected[:200]}, not {self.received[:200]}"
        )
        assert self.received == expected


@pytest.fixture
def create_recording_pane(nonet, tmp_path):
    return lambda name="pane", modes="": RecordingPane(nonet, tmp_path, name, modes)
