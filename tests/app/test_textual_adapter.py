import asyncio

import pytest
from textual.app import App
from textual.containers import Vertical
from textual.widgets import Label

from nonet.app.actions import Action
from nonet.app.textual_adapter import EmbeddedApp, TransientScreen, build_bindings


def test_closing_screen_cancels_workers_before_removing_widgets():
    observed_states = set()

    class PollingScreen(TransientScreen):
        def compose(self):
            yield Label()

        def on_mount(self):
            self.run_worker(self.poll_label(self.query_one(Label)))

        async def poll_label(self, label):
            while True:
                observed_states.add(label.is_running)
                await asyncio.sleep(0)

    async def open_and_close_screen():
        async with App().run_test() as pilot:
            await pilot.app.push_screen(PollingScreen())
            await pilot.app.pop_screen()

    asyncio.run(open_and_close_screen())
    assert observed_states == {True}


def test_screen_that_closes_at_once_is_mounted_first():
    labels = []

    class QueryingScreen(TransientScreen):
        def compose(self):
            yield Vertical(Label())

        def on_mount(self):
            labels.append(self.query_one(Label))

    async def open_and_close_screen():
        async with App().run_test() as pilot:
            pilot.app.push_screen(QueryingScreen())
            await pilot.app.pop_screen()

    asyncio.run(open_and_close_screen())
    assert len(labels) == 1


@pytest.mark.parametrize(("keys", "expected"), [([], []), ([","], [","]), (["ctrl+alt+n"], ["alt+ctrl+n"])])
def test_rebinding_replaces_default_key(keys, expected):
    handled_keys = []

    class RecordingApp(App):
        BINDINGS = build_bindings(Action("review.merge", "m", "merge", method="record"))

        def action_record(self):
            handled_keys.append(self.last_key)

    async def press_keys():
        async with RecordingApp().run_test() as pilot:
            EmbeddedApp.rebind_keys(pilot.app, {"review.merge": keys})
            for key in ("m", ",", "alt+ctrl+n"):
                pilot.app.last_key = key
                await pilot.press(key)

    asyncio.run(press_keys())
    assert handled_keys == expected
