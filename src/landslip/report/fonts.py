"""The fonts of the figures: which characters they have, and how wide a text is."""

import re
import textwrap
from functools import lru_cache

from matplotlib.font_manager import findfont, get_font, get_font_names
from matplotlib.ft2font import FT2Font

FONT_SIZE = 9
POINTS_PER_INCH = 72
MISSING_GLYPH_EMS = 1.15
MAX_LABEL_LINES = 4
FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Noto Sans Bengali",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Leelawadee UI",
)
"""Fonts for the scripts that DejaVu Sans lacks, used if installed."""


def list_fallback_fonts() -> list[str]:
    """Return those of FALLBACK_FONTS that are installed."""
    installed_fonts = get_font_names()
    return [name for name in FALLBACK_FONTS if name in installed_fonts]


def find_unsupported_characters(text: str) -> list[str]:
    """Return the distinct characters of `text` that none of the fonts has."""
    fonts = _load_fonts()
    return [
        character
        for character in dict.fromkeys(text.replace("\n", ""))
        if not any(font.get_char_index(ord(character)) for font in fonts)
    ]


def measure_text(text: str, size: float = FONT_SIZE) -> float:
    """Return the width in inches of the longest line of `text`, at `size` points."""
    ems = max(sum(map(_measure_character, line)) for line in text.split("\n"))
    return ems * size / POINTS_PER_INCH


def wrap_text(label: object, max_width: float, size: float = FONT_SIZE) -> list[str]:
    """Return `label` as up to MAX_LABEL_LINES lines of at most `max_width` inches."""
    # XML forbids control characters.
    text = re.sub(r"[\x00-\x1f]", " ", str(label))
    if measure_text(text, size) <= max_width:
        return [text]
    line_length = int(len(text) * max_width / measure_text(text, size)) + 2
    while True:
        lines = textwrap.wrap(text, line_length, max_lines=MAX_LABEL_LINES, placeholder="…") or [""]
        if line_length <= 2 or measure_text("\n".join(lines), size) <= max_width:
            return lines
        line_length -= 1


def _load_fonts() -> list[FT2Font]:
    return [get_font(findfont(name)) for name in ("DejaVu Sans", *list_fallback_fonts())]


@lru_cache(maxsize=4096)
def _measure_character(character: str) -> float:
    """Return the advance of `character` in ems, which is far cheaper than a text layout."""
    for font in _load_fonts():
        if font.get_char_index(ord(character)):
            font.set_size(100, POINTS_PER_INCH)
            return font.load_char(ord(character)).linearHoriAdvance / 2**16 / 100
    return MISSING_GLYPH_EMS
