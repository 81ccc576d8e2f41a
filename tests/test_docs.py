import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest
from msgspec import structs

from docs.generate import DOCS_DIRECTORY, PAGES
from nonet.cli.main import nonet
from nonet.config.user import Config

ALL_PAGES = [DOCS_DIRECTORY.parent / "README.md", *sorted(DOCS_DIRECTORY.glob("*.md"))]


@pytest.mark.parametrize("name", PAGES)
def test_generated_pages_are_current(name):
    assert (DOCS_DIRECTORY / name).read_text() == PAGES[name](), "Run `make docs`."


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / Path(target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_toml_examples_parse(page):
    for example in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL):
        assert tomllib.loads(example)


def test_example_commands_parse():
    blocks = [
        block for page in ALL_PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    lines = re.findall(r"(?:^|&& )nonet ([^|&<\n]*)", re.sub(r"\$\(.*\)", "x", "".join(blocks)), re.MULTILINE)
    assert len(lines) > 40
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        nonet.get_command(click.Context(nonet), name).make_context(name, arguments)


def test_every_setting_is_documented():
    text = (DOCS_DIRECTORY / "configuration.md").read_text()
    assert [
        field.name for field in structs.fields(Config) if not re.search(rf"`\[?{field.name}\b", text)
    ] == []
