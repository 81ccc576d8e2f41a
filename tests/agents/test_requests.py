"""Describing a tool call, and telling which call a dialog is about."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nonet.agents.detection.screen_patterns import matches_screen
from nonet.agents.requests.content import describe_call, format_hunks
from nonet.agents.requests.hook import HOOK_COMMAND, build_hook_arguments
from nonet.agents.requests.tools import identify_call
from nonet.config.profiles import load_profiles
from nonet.diff.blocks import highlight_blocks
from nonet.model.approval import MAX_REQUEST_BYTES, Block, ToolCall
from tests.agents.recordings import load_recordings

PROFILES = load_profiles({})
TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "-- c\n", "@@ d\n", "\n"]), max_size=30).map("".join)


def describe_request(directory, name, **arguments):
    return describe_call(ToolCall("1", name, arguments), directory, directory)


def create_command_calls(*commands):
    return [ToolCall(command, "bash", {"command": command}) for command in commands]


def test_edit_is_a_diff_of_the_file_with_a_relative_path(tmp_path):
    (tmp_path / "cart.py").write_text("".join(f"line {number}\n" for number in range(1, 21)))

    content = describe_request(
        tmp_path, "Edit", file_path=f"{tmp_path}/cart.py", old_string="e 10", new_string="e X"
    )

    assert content.summary == "Edit cart.py +1 -1"
    assert content.blocks[0].text.split("\n")[::4] == ["@@ -7,7 +7,7 @@", "-line 10", " line 13"]


def test_edit_that_does_not_apply_is_not_exact(tmp_path):
    (tmp_path / "cart.py").write_text("a a\n")
    assert not describe_request(
        tmp_path, "replace", file_path="cart.py", old_string="a", new_string="b"
    ).is_exact


def test_link_out_of_the_clone_is_shown_as_its_target(tmp_path):
    (clone := tmp_path / "clone").mkdir()
    (clone / "notes").symlink_to(tmp_path / "outside")
    assert (
        describe_request(clone, "Write", file_path="notes", content="x").summary
        == f"Create {tmp_path}/outside +1"
    )


def test_patch_has_a_diff_for_each_file(tmp_path):
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** Delete File: b.py\n*** End Patch\n"
    content = describe_request(tmp_path, "apply_patch", command=patch)
    assert [(block.title, block.text) for block in content.blocks] == [
        ("Edit a.py", "@@\n-x\n+y"),
        ("Delete b.py", ""),
    ]


@pytest.mark.parametrize("name", ["Bash", "Edit", "apply_patch", "AskUserQuestion", "mcp__db__query"])
def test_no_argument_is_hidden(tmp_path, name):
    content = describe_request(
        tmp_path, name, command="first", questions=["second"], unknown={"key": "third"}
    )
    text = "\n".join(block.text for block in content.blocks)
    assert all(word in text for word in ("first", "second", "third"))


def test_call_over_the_limit_is_not_described(tmp_path):
    assert describe_request(tmp_path, "Bash", command="x" * MAX_REQUEST_BYTES) is None


@settings(max_examples=50)
@given(TEXTS, TEXTS)
def test_numbered_diff_lines_are_those_of_the_two_files(old, new):
    (block,) = highlight_blocks([Block("diff", format_hunks(old, new))])

    lines = [(line.sign, line.number, "".join(span.text for span in line.spans)) for line in block.lines]
    removed, added = ({number - 1 for sign, number, _ in lines if sign == side} for side in "-+")
    for sign, number, text in lines:
        assert sign == "@" or (old if sign == "-" else new).split("\n")[number - 1] == text
    assert [line for index, line in enumerate(old.split("\n")) if index not in removed] == [
        line for index, line in enumerate(new.split("\n")) if index not in added
    ]


def test_control_characters_in_a_command_are_visible():
    (block,) = highlight_blocks([Block("code", "rm -r /\r\x1b[Kls \u202e", file_name="command.sh")])
    assert "".join(span.text for span in block.lines[0].spans) == "rm -r /␍␛[Kls <U+202E>"


@pytest.mark.parametrize(
    ("commands", "question", "expected"),
    [
        (["make a", "make b"], "Shell make b 2 of 2", "make b"),
        (["make a", "make a && rm -r ~"], "Shell make a …", None),
        (["make a", "make b"], "Allow once", None),
    ],
)
def test_dialog_names_a_call_only_by_text_that_no_other_has(commands, question, expected):
    call = identify_call(create_command_calls(*commands), question)
    assert (call and call.id) == expected


def test_only_a_permission_dialog_takes_an_answer_key():
    for agent, columns, scenario, observation in load_recordings():
        if pattern := PROFILES[agent].request_dialog:
            assert matches_screen(observation, pattern) == (scenario == "permission"), (
                agent,
                columns,
                scenario,
            )


def test_hook_without_its_directory_leaves_the_dialog_to_the_agent(tmp_path):
    result = subprocess.run(
        HOOK_COMMAND, shell=True, input=b"{}", capture_output=True, cwd=tmp_path, timeout=20
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_hooks_that_the_user_passes_to_codex_are_not_replaced():
    assert build_hook_arguments(PROFILES["codex"], ["codex", "-c", "hooks.PermissionRequest=[]"]) == []
