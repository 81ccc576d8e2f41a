"""Renders an agent's Markdown with a theme's colours. None of the text is hidden, or acts on the terminal."""

from functools import cache, lru_cache
lazy from collections.abc import Iterator

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.segment import Segment
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme as RichTheme
lazy from pygments.token import Token

from nonet.config.themes import Theme, to_rich_colour
from nonet.util.multiline import escape_lines
from nonet.util.text import escape_control_characters

_MAX_MARKDOWN_CHARACTERS = 30_000  # Longer text would delay a frame, so it is shown as it is.
_MAX_HIGHLIGHTED_CHARACTERS = 5_000
_MIN_WIDTH = 10


class _LeftHeading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _ThemedCodeBlock(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        token_types = {
            Token.Keyword: "keyword",
            Token.String: "string",
            Token.Number: "number",
            Token.Comment: "comment",
            Token.Name.Function: "function",
            Token.Name.Class: "type",
            Token.Generic.Inserted: "added",
            Token.Generic.Deleted: "removed",
        }
        theme = ANSISyntaxTheme({token: console.get_style(name) for token, name in token_types.items()})
        lexer = self.lexer_name if len(code) <= _MAX_HIGHLIGHTED_CHARACTERS else "text"
        yield Syntax(code, lexer, theme=theme, word_wrap=True, padding=(0, 0, 0, 2))


class _FoldingTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _AgentMarkdown(Markdown):
    elements = Markdown.elements | {
        "heading_open": _LeftHeading,
        "fence": _ThemedCodeBlock,
        "code_block": _ThemedCodeBlock,
        "table_open": _FoldingTable,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _get_parser().parse(text)


@cache
def _get_parser() -> MarkdownIt:
    """Return a parser without the syntax that rich would hide: HTML such as `Vec<T>`, and definitions."""
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 40})
    return parser.enable(["strikethrough", "table"]).disable(["reference", "image", "entity"])


@lru_cache(maxsize=4)
def _get_console(theme: Theme) -> Console:
    def create_style(colour: str, effects: str = "") -> Style:
        return Style.parse(f"{effects} {to_rich_colour(getattr(theme, colour))}")

    syntax_colours = ("keyword", "string", "number", "comment", "function", "type", "added", "removed")
    styles = {name: create_style(name) for name in syntax_colours}
    styles |= {f"markdown.h{level}": create_style("accent", "bold") for level in range(1, 7)}
    styles |= dict.fromkeys(
        (f"markdown.{name}" for name in "hr item.bullet item.number link_url table.border".split()),
        create_style("muted"),
    )
    styles |= {
        "markdown.code": create_style("string"),
        "markdown.code_block": Style(),
        "markdown.list": Style(),
        "markdown.block_quote": Style(),
        "markdown.link": create_style("accent"),
        "markdown.table.header": Style(bold=True),
    }
    return Console(
        theme=RichTheme(styles), color_system="truecolor", force_terminal=True, legacy_windows=False
    )


def render_text(text: str, width: int, theme: Theme) -> list[list[Segment]]:
    """Return the lines of the plain `text`, wrapped to `width` cells."""
    return _render_lines(Text(escape_lines(text), overflow="fold"), width, theme)


def render_markdown(text: str, width: int, theme: Theme) -> list[list[Segment]]:
    """Return the lines of the Markdown `text`, wrapped to `width` cells. They have no background."""
    if len(text) > _MAX_MARKDOWN_CHARACTERS:
        return render_text(text, width, theme)
    lines = _render_lines(_AgentMarkdown(escape_lines(text)), width, theme)
    is_filled = [any(segment.text.strip() for segment in line) for line in lines]
    return [line for index, line in enumerate(lines) if is_filled[index] or (index and is_filled[index - 1])]


def _render_lines(renderable: Text | Markdown, width: int, theme: Theme) -> list[list[Segment]]:
    console = _get_console(theme)
    options = console.options.update(width=max(width, _MIN_WIDTH), height=None)
    return [
        [Segment(escape_control_characters(segment.text), segment.style) for segment in line]
        for line in console.render_lines(renderable, options, pad=False)
    ]


class SafeMarkdown:
    """A rich renderable of `render_markdown`, for a widget such as `Static`."""

    def __init__(self, text: str, theme: Theme) -> None:
        self._render = lru_cache(maxsize=2)(lambda width: render_markdown(text, width, theme))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for line in self._render(options.max_width):
            yield from (*line, Segment.line())
