"""Check that the figures' fonts can draw a text. Latin text is checked without Matplotlib."""

import re

LATIN_PATTERN = re.compile(r"[\u0000-\u02af\u1e00-\u1efb]")
"""The Latin blocks, Vietnamese included. The font that Matplotlib bundles has all their letters."""


def find_missing_glyphs(text: str) -> str:
    """Return the distinct letters of `text` that none of the figures' fonts can draw."""
    letters = "".join(filter(str.isalpha, LATIN_PATTERN.sub("", text)))
    if not letters:
        return ""
    from landslip.report.fonts import find_unsupported_characters

    return "".join(find_unsupported_characters(letters))
