import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.model.terminal import Mouse, Size
from nonet.terminal.ghostty.emulator import Emulator
from nonet.terminal.history import ClickCounter, HistoryView
from nonet.terminal.rows import PLAIN, get_row_text, parse_cells

LONG_LINE = "a line so long that it wraps, with a Needle in it"


class HistoryDriver:
    def __init__(self, by_mouse=False):
        emulator = Emulator.create(Size(20, 5), 1000)
        emulator.feed("\r\n".join([LONG_LINE, *(f"line {n} 日本" for n in range(100)), "$ "]).encode())
        self.copied, self.clicks = [], ClickCounter()
        self.history = HistoryView(emulator, self.copied.append, by_mouse=by_mouse)

    def send_keys(self, *keys):
        return [self.history.handle_key(key.encode()) for key in keys]

    def send_mouse_events(self, *events):
        for mouse in events:
            if mouse.pressed:
                self.clicks.add(mouse)
            self.history.handle_mouse(mouse, self.clicks)

    @property
    def lines(self):
        return [get_row_text(row).rstrip() for row in self.history.read()[0]]


@pytest.fixture
def driver():
    yield (driver := HistoryDriver())
    driver.history.close()


def test_page_up_scrolls_by_screen_height(driver):
    driver.send_keys("\x1b[5~")
    assert (driver.lines[0], driver.history.label) == ("line 91 日本", "history 5/99")


def test_copy_joins_wrapped_line(driver):
    driver.send_keys("gVy")
    assert (driver.copied, driver.history.finished) == ([LONG_LINE], True)


def test_word_motions_extend_selection(driver):
    driver.send_keys("kk0wvey")
    assert driver.copied == ["98"]


def test_search_highlights_case_insensitive_match_across_wrap(driver):
    driver.send_keys("/needle", "\r")
    highlighted = [
        cell.text for row in driver.history.read()[0] for cell in parse_cells(row) if cell.style != PLAIN
    ]
    assert ("".join(highlighted), driver.history.label) == ("Needle", "needle: 1/1")


def test_search_moves_from_newer_to_older_matches(driver):
    driver.send_keys("/line 1", "\r", "nVy")
    assert driver.copied == ["line 18 日本"]


def test_drag_copies_selection(driver):
    driver.send_mouse_events(Mouse(0, 5, 0), Mouse(32, 3, 1), Mouse(0, 3, 1, released=True))
    assert driver.copied == ["96 日本\nline"]


def test_double_click_copies_word(driver):
    driver.send_mouse_events(*[Mouse(0, 1, 2), Mouse(0, 1, 2, released=True)] * 2)
    assert driver.copied == ["line"]


def test_typing_after_wheel_closes_history_and_is_forwarded():
    driver = HistoryDriver(by_mouse=True)
    driver.send_mouse_events(Mouse(64, 0, 0))
    assert driver.lines[0] == "line 93 日本"
    assert (driver.send_keys("q"), driver.history.finished) == ([False], True)
    driver.history.close()


@given(
    st.lists(
        st.sampled_from([*"hjklgGwebvV0$nN/l", "\r", "\x1b", "\x15", "\x1b[6~"])
        | st.builds(
            Mouse, st.sampled_from([0, 32, 64, 65]), st.integers(-3, 25), st.integers(-3, 9), st.booleans()
        )
        | st.builds(Size, st.integers(2, 40), st.integers(1, 9))
    )
)
def test_view_fills_pane_after_any_input(steps):
    driver, size = HistoryDriver(), Size(20, 5)
    for step in steps:
        match step:
            case Size():
                driver.history.resize(size := step)
            case Mouse():
                driver.send_mouse_events(step)
            case key:
                driver.send_keys(key)
        screen, cursor = driver.history.read()
        assert [len(parse_cells(row)) for row in screen] == [size.columns] * size.rows
        assert 0 <= cursor.x < size.columns and 0 <= cursor.y < size.rows
    driver.history.close()
