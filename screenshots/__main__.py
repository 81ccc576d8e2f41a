"""Creates the images in this directory from the running demo: `make screenshots`. Needs fontconfig."""

import os
import shutil
import time
from collections import Counter
from pathlib import Path

from PIL import Image

from benchmarks.isolation import isolate_home
from nonet.model.terminal import Colours
from screenshots.picture import DARK, LIGHT, render_image
from tests.support.nonet import COMMAND
from tests.support.terminal import TerminalDriver

OUTPUT_DIRECTORY = Path(__file__).parent
FRAME_SECONDS = 0.5
_COLOURS = 255
_SYNCHRONIZED_OUTPUT = 2026


class DemoRecorder:
    def __init__(self, home: Path, size: tuple[int, int], colours: Colours = DARK) -> None:
        self.app = TerminalDriver([COMMAND, "demo"], home, size, colours=colours)
        self._colours = colours
        self._frames: list[list] = []

    @property
    def _is_drawing(self) -> bool:
        return self.app.emulator.is_mode_set(_SYNCHRONIZED_OUTPUT)

    def record_frames(self, seconds: float) -> None:
        for _ in range(round(seconds / FRAME_SECONDS)):
            due = time.monotonic() + FRAME_SECONDS
            self.app.wait_until(lambda due=due: time.monotonic() > due and not self._is_drawing)
            self._frames.append(self.app.cells)

    def record_until_text(self, *texts: str) -> None:
        while not all(text in self.app.text for text in texts):
            assert len(self._frames) < 200, self.app.text
            self.record_frames(FRAME_SECONDS)

    def save_png(self, name: str, *texts: str) -> None:
        self.record_frames(1)
        self.record_until_text(*texts)
        render_image(self.app.cells, self._colours).quantize(dither=Image.Dither.NONE).save(
            OUTPUT_DIRECTORY / f"{name}.png", optimize=True
        )

    def save_gif(self, name: str) -> None:
        images = [render_image(cells, self._colours) for cells in self._frames]
        colour_counts: Counter[tuple[int, ...]] = Counter()
        for frame in images:
            colour_counts.update({colour: count for count, colour in frame.getcolors(1 << 24)})
        palette = Image.new("P", (1, 1))
        palette.putpalette(
            [channel for colour, _ in colour_counts.most_common(_COLOURS) for channel in colour]
        )
        first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in images)
        first.save(
            OUTPUT_DIRECTORY / f"{name}.gif",
            save_all=True,
            append_images=rest,
            duration=FRAME_SECONDS * 1000,
            loop=0,
        )

    def detach_app(self) -> None:
        self.app.press_after_prefix("d")
        self.app.wait_for_exit()


def record_tour(recorder: DemoRecorder) -> None:
    app = recorder.app
    app.wait_for_text("9 tests", "Large orders")
    recorder.record_until_text("Totals now include", "need you", "Prices always", "def search", "STOCK =")
    recorder.save_png("grid", "? help")  # a notice may cover the footer
    app.press_after_prefix("i")
    recorder.record_until_text("2 permission")
    is_edit_selected = "def receipt" in app.text
    app.send_keys("" if is_edit_selected else "j")
    recorder.save_png("inbox", "def receipt", "y allow")
    for _ in range(2):
        recorder.record_frames(1.5)
        app.send_keys("y")
    recorder.record_frames(1.5)
    app.send_keys("q\x1b1")
    app.press_after_prefix("v")
    recorder.record_frames(2)
    recorder.save_png("review")
    app.send_keys("m")
    recorder.record_frames(1)
    recorder.save_png("merge")
    app.send_keys("\r")
    recorder.record_until_text(" login → main")  # The next review opens.
    recorder.record_frames(2)
    app.send_keys("q")
    recorder.record_until_text("landed", "? help", "9 tests")
    recorder.record_frames(2.5)
    recorder.save_gif("demo")


def main() -> None:
    fonts = shutil.which("fc-match") or exit("Install fontconfig, and a monospaced font.")
    with isolate_home() as home:
        os.symlink(fonts, home / "bin/fc-match")
        record_tour(recorder := DemoRecorder(home, (170, 44)))
        recorder.detach_app()
        recorder = DemoRecorder(home, (150, 30))
        recorder.app.wait_for_text("passed first")
        recorder.app.press_after_prefix("\t")
        recorder.app.press_after_prefix("g")
        recorder.record_frames(3)
        recorder.save_png("compare")
        recorder.detach_app()
        recorder = DemoRecorder(home, (80, 24), LIGHT)
        recorder.record_until_text("Totals now include", "▲ 2", "✗ 1")
        recorder.save_png("small", "? help")
        recorder.detach_app()


if __name__ == "__main__":
    main()
