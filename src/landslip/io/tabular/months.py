"""Month names in the languages of the Unicode CLDR that users' tables are likely to be in."""

from collections.abc import Iterable
from functools import cache

from landslip.io.tabular.names import normalise_column_name, remove_accents

LANGUAGES = (
    *("en", "es", "pt", "fr", "de", "it", "nl", "ro", "tr", "pl", "cs", "sk", "hr", "sl", "no"),
    *("el", "ru", "uk", "id", "ms", "fil", "vi", "th", "zh", "ja", "ko", "hi", "ne", "fa", "ar"),
)
ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
NUMBER_PREFIXES = ("", "m", "t", "th", "month")
"""As in "M01", and the Vietnamese "T1"."""


def find_month_numbers(words: Iterable[str], *, numbered: bool = False) -> dict[str, int]:
    """Return 1 to 12 for those of `words` that are month names in the best-matching language.

    With `numbered`, a full set of twelve Arabic or Roman numerals also counts as a language.
    """
    keys = {word: _normalise_word(word) for word in words}
    best: dict[str, int] = {}
    if numbered:
        for months in _list_numberings():
            matches = {word: months[key] for word, key in keys.items() if key in months}
            if len(matches) == len(set(matches.values())) == 12:
                return matches
    for language in LANGUAGES:
        months = _load_month_numbers(language)
        matches = {word: months[key] for word, key in keys.items() if key in months}
        if len(matches) > len(best):
            best = matches
        if len(best) == len(keys) or len(set(best.values())) == 12:
            break
    return best


def _normalise_word(word: str) -> str:
    return normalise_column_name(remove_accents(word))


def _list_numberings() -> list[dict[str, int]]:
    numberings = [{numeral: number for number, numeral in enumerate(ROMAN_NUMERALS, 1)}]
    for prefix in NUMBER_PREFIXES:
        numberings.append(
            {f"{prefix}{number:0{width}}": number for number in range(1, 13) for width in (1, 2)}
        )
    return numberings


@cache
def _load_month_numbers(language: str) -> dict[str, int]:
    from babel.dates import get_month_names  # Slow to import, and seldom needed.

    names = [
        (_normalise_word(name), number)
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, language).items()  # type: ignore[arg-type]
    ]
    numbers_by_prefix: dict[str, set[int]] = {}
    for name, number in names:
        for length in (3, 4):
            numbers_by_prefix.setdefault(name[:length], set()).add(number)
    unique_prefixes = {
        prefix: min(numbers) for prefix, numbers in numbers_by_prefix.items() if len(numbers) == 1
    }
    months = unique_prefixes | dict(names)
    if language == "es":
        months |= {"set": 9, "setiembre": 9}  # Peru and Uruguay.
    if language == "id":
        months |= {"peb": 2, "pebruari": 2, "ags": 8, "agt": 8, "nop": 11, "nopember": 11}
    return {name: number for name, number in months.items() if not name.isdigit()}
