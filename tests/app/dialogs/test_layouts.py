from nonet.util import paths

LAYOUT = '[[lanes]]\n[[lanes.panes]]\nname = "{0}"\nagent = "scripted"\nprompt = "Drop the {0} table"\n'


def test_opening_layout_shows_prompts_and_sends_them_only_on_yes(nonet, agents):
    for name in ("users", "orders"):
        (paths.create_private_directory(paths.get_layouts_directory()) / f"{name}.toml").write_text(
            LAYOUT.format(name)
        )
    app = nonet.open_app(size=(80, 24))

    for name, key in (("users", "\r"), ("orders", "y")):
        app.press_after_prefix(f"o{name}\r")
        app.wait_for_text(f"Drop the {name} table", "send them")
        app.send_keys(key)
        app.wait_for_text("Added 1 pane")

    app.wait_until(lambda: len(nonet.list_panes()) == 2)
    assert [pane.prompt for pane in nonet.list_panes().values()] == ["", "Drop the orders table"]
