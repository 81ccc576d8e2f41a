"""Draws a terminal's cells as an image."""

import subprocess
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from nonet.model.terminal import Colours, Rgb
from nonet.terminal.rows import Cell

WIDTH, HEIGHT, MARGIN = 9, 19, 10
_SIZE = 15
_FAMILIES = ("JetBrains Mono", "DejaVu Sans Mono", "Menlo", "DejaVu Sans", "Symbola")
# Which of left, right, up and down each line character reaches.
_LINES = {"─": "lr", "│": "ud", "┬": "lrd", "┴": "lru", "┼": "lrud", "├": "rud", "┤": "lud"} | dict(
    zip("┌┐└┘╭╮╰╯", ["rd", "ld", "ru", "lu"] * 2, strict=True)
)


def _parse_palette(colours: str) -> dict[int, Rgb]:
    return {index: tuple(bytes.fromhex(colour)) for index, colour in enumerate(colours.split() * 2)}


DARK = Colours(
    (213, 218, 227), (18, 21, 28), _parse_palette("394253 f4777f 7fd08b f2b950 7cb0ff c79bf5 62c5e6 d5dae3")
)
LIGHT = Colours(
    (36, 41, 47), (252, 252, 250), _parse_palette("24292f c4262e 1a7f37 9a6700 0b62d6 8250df 12798a 8c959f")
)


@cache
def _find_font(character: str, bold: bool) -> ImageFont.FreeTypeFont:
    pattern = f"{','.join(_FAMILIES)}:charset={ord(character):x}:color=false{':bold' if bold else ''}"
    return _load_font(subprocess.check_output(["fc-match", "--format=%{file}", pattern], text=True))


@cache
def _load_font(path: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, _SIZE)


def _get_indexed_colour(index: int, colours: Colours) -> Rgb:
    if index < 16:
        return colours.palette[index]
    if index >= 232:
        return (8 + 10 * (index - 232),) * 3
    return tuple(
        step and 55 + 40 * step for step in ((index - 16) // 36, (index - 16) // 6 % 6, (index - 16) % 6)
    )


def _parse_style(style: str, colours: Colours) -> tuple[Rgb, Rgb, set[int]]:
    colour_by_layer, attributes = {3: colours.foreground, 4: colours.background}, set()
    codes = (int(code.partition(":")[0] or 0) for code in style[2:-1].split(";"))
    for code in codes:
        if code in (38, 48):
            is_rgb = next(codes) == 2
            colour_by_layer[code // 10] = (
                (next(codes), next(codes), next(codes))
                if is_rgb
                else _get_indexed_colour(next(codes), colours)
            )
        elif 30 <= code < 48 or 90 <= code < 108:
            colour_by_layer[code // 10 % 6] = _get_indexed_colour(code % 10, colours)
        else:
            attributes.add(code)
    foreground, background = (
        (colour_by_layer[4], colour_by_layer[3])
        if 7 in attributes
        else (colour_by_layer[3], colour_by_layer[4])
    )
    if 2 in attributes:
        foreground = tuple((a * 3 + b * 2) // 5 for a, b in zip(foreground, background, strict=True))
    return foreground, background, attributes


def render_image(cells: list[list[Cell]], colours: Colours = DARK) -> Image.Image:
    size = (len(cells[0]) * WIDTH + 2 * MARGIN, len(cells) * HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, colours.background)
    draw = ImageDraw.Draw(image)
    positioned_cells = [
        (MARGIN + x * WIDTH, MARGIN + y * HEIGHT, cell.text, *_parse_style(cell.style, colours))
        for y, line in enumerate(cells)
        for x, cell in enumerate(line)
    ]
    for left, top, _, _, background, _ in positioned_cells:
        draw.rectangle((left, top, left + WIDTH - 1, top + HEIGHT - 1), background)
    for left, top, text, foreground, _, attributes in positioned_cells:
        x, y = left + WIDTH // 2, top + HEIGHT // 2
        ends = {"l": (left, y), "r": (left + WIDTH - 1, y), "u": (x, top), "d": (x, top + HEIGHT - 1)}
        for side in _LINES.get(text, ""):
            draw.line(((x, y), ends[side]), foreground)
        if text.strip() and text not in _LINES:
            font = _find_font("a" if text.isascii() else text[0], 1 in attributes)
            draw.text((left, top + HEIGHT - 5), text, foreground, font, anchor="ls")
        if 4 in attributes:
            draw.line((left, top + HEIGHT - 2, left + WIDTH, top + HEIGHT - 2), foreground)
    return image
