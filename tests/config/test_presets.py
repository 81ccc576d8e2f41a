import pytest
from hypothesis import given
from hypothesis import strategies as st

from nonet.config.presets import Angle, fill_preset, find_preset, get_prompts_directory, load_presets
from nonet.config.task_lists import parse_tasks
from nonet.util import paths
from tests.support.errors import raises_code

BUG_PRESET = (
    "Fix {{prompt}} in {{Area|the shop}}.\n\n## Angle: small\nChange little.\n\n### angle: tests first\n"
)


def test_preset_yields_its_task_with_defaults_and_its_angles():
    angles = [Angle("small", "Change little."), Angle("tests first", "tests first")]
    assert fill_preset(BUG_PRESET, "rounding", {}) == ("Fix rounding in the shop.", angles)


def test_argument_overrides_the_default_of_a_placeholder():
    assert fill_preset(BUG_PRESET, "rounding", {"AREA": "cart.py"})[0] == "Fix rounding in cart.py."


def test_prompt_is_prepended_to_a_preset_without_placeholders():
    preset = "Be brief. ${{github}} {x}"
    assert fill_preset(preset, "Add tax", {})[0] == f"Add tax\n\n{preset}"


def test_substituted_values_are_not_parsed():
    prompt = "{{area}} \\1\n## Angle: user"
    assert fill_preset("{{prompt}} {{area}}", prompt, {"area": "{{prompt}}"}) == (
        f"{prompt} {{{{prompt}}}}",
        [],
    )


@pytest.mark.parametrize(
    ("arguments", "code", "value"),
    [({}, "missing_placeholder", "-p TEXT"), ({"aera": "x"}, "unknown_placeholder", "area")],
)
def test_invalid_arguments_are_rejected(arguments, code, value):
    with raises_code(code, mentioning=value):
        fill_preset(BUG_PRESET, "", arguments)


def test_user_presets_override_project_presets(source):
    source.write_file(".nonet/prompts/Bug.MD", b"\xef\xbb\xbf---\r\ntitle: x\r\n---\r\nFind\r\nit.\r\n")
    source.write_file(".nonet.toml", "[prompts]\ntidy = 'project'\nship = 'Ship it.'\n")
    (paths.create_private_directory(get_prompts_directory()) / "tidy.md").write_text("user\n")
    assert load_presets(source.path) == {"bug": "Find\nit.", "tidy": "user", "ship": "Ship it."}


def test_misspelt_preset_gets_a_suggestion(tmp_path):
    (tmp_path / ".nonet.toml").write_text("[prompts]\ndebug = 'Find it.'")
    with raises_code("preset_not_found", mentioning="debug"):
        find_preset("debgu", tmp_path)


def test_tasks_are_the_open_items_of_the_outermost_lists():
    text = """\ufeff# Sprint

Some words.

- [ ] Fix the login
  - with a test

  and a changelog line
- [x] Done already
  - so is this
* * *
1) Rename `a`
wrapped lazily

```
- not a task
```
<!--
- nor this
-->
+ [link](x) it
-
""".replace("\n", "\r\n")
    assert [task.text for task in parse_tasks(text, "todo.md")] == [
        "Fix the login\n- with a test\n\nand a changelog line",
        "Rename `a`\nwrapped lazily",
        "[link](x) it",
    ]


def test_list_without_open_tasks_is_rejected():
    with raises_code("no_tasks", mentioning="todo.md"):
        parse_tasks("# Empty\n- [X] done\n", "todo.md")


@given(
    st.lists(st.from_regex(r"[a-zé][a-z é*`#-]{0,12}[a-z]", fullmatch=True), min_size=1, max_size=5),
    st.sampled_from(["- ", "* [ ] ", "1. ", "  +\t", "-\xa0[\xa0]\xa0", "•\t"]),
    st.sampled_from(["\n", "\r\n", "\n\n", "\r"]),
)
def test_any_task_list_round_trips(tasks, marker, line_ending):
    parsed = parse_tasks("".join(marker + task + line_ending for task in tasks), "todo.md")
    assert [task.text for task in parsed] == tasks


def test_a_preset_cannot_multiply_a_prompt_past_the_limit():
    with raises_code("preset_too_large"):
        fill_preset("## Angle: {{prompt}}\n" * 200, "x" * 10_000, {})
