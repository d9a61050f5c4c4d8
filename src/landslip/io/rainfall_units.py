"""Rainfall units, from a NetCDF attribute or from the free text of a heading."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np

DAYS_PER_YEAR = 365.25
MIN_MONTH_COVERAGE = 0.8
"""The fraction of a month's time steps that must have values for its total to be used."""
MM_PER_DEPTH_UNIT = {
    r"kg\W*m\W*2|mm|millimet(?:er|re)s?|mil[ií]metros|мм|毫米": 1.0,
    r"cm|centimet(?:er|re)s?|厘米": 10.0,
    r"inch(?:es)?|in|pulgadas|polegadas|pouces|英寸": 25.4,
    r"m|met(?:er|re)s?": 1000.0,
}
PERIOD_PATTERNS = {
    "second": "s|sec|second",
    "hour": "h|hrs?|hours?|hora|小时|時間",
    "day": "d|days?|24 ?h(?:rs?|ours?)?|d[ií]a|jour|tag|ngày|天|日",
    "week": "wk|week",
    "month": "mo|mon|month|mes|mois|monat|tháng|月",
    "year": "a|an|annum|y|yr|year|año|ano|jahr|năm|年",
}
DAYS_PER_PERIOD = {
    "second": 1 / 86400,
    "hour": 1 / 24,
    "day": 1.0,
    "week": 7.0,
    "year": DAYS_PER_YEAR,
}

_UNIT = re.compile(
    r"(?<![^\W\d])(?:(?:(?P<tenths>0[.,]1|1/10|tenths?)|(?P<hundredths>0[.,]01|1/100|hundredths?))"
    r"(?: of)?(?: an?)? ?)?"
    rf"(?P<depth>{'|'.join(MM_PER_DEPTH_UNIT)})"
    r"(?P<times_ten> ?[*x×] ?10(?!\d))?"
    rf"(?:(?: ?/ ?| per |[ .·*])?(?P<period>{'|'.join(PERIOD_PATTERNS.values())})(?:[*^]*-1)?"
    r"|(?: ?/ ?| per )(?P<interval>[1-9]\d*)[ -]?"
    rf"(?:(?P<minutes>min(?:ute)?s?)|{PERIOD_PATTERNS['hour']}))?"
    r"(?![^\W\d])"
)
_DATE_FORMAT = re.compile(r"(?:yy|dd|hh)\W?mm\b|\bmm\W?(?:dd|yy|ss)")


@dataclass(frozen=True)
class RainfallUnit:
    """A depth of `depth_mm`, per `period` (a key of PERIOD_PATTERNS) if it is a rate."""

    depth_mm: float = 1.0
    period: str | None = None

    def to_mm(self, days: Any) -> Any:
        """Return the factor from a value to the total in mm over a time step of `days`."""
        if self.period is None:
            return self.depth_mm
        if self.period == "month":
            is_monthly = (days > 27) & (days < 32)
            return self.depth_mm * np.where(is_monthly, 1, days * 12 / DAYS_PER_YEAR)
        return self.depth_mm * days / DAYS_PER_PERIOD[self.period]

    def __str__(self) -> str:
        depth = {1.0: "mm", 10.0: "cm", 25.4: "inches", 1000.0: "m"}.get(self.depth_mm)
        depth = depth or f"{self.depth_mm:g} mm"
        return f"{depth}/{self.period}" if self.period else depth


def parse_rainfall_unit(text: str) -> RainfallUnit | None:
    """Return the unit that all of `text` spells, such as "kg m-2 s-1", or None."""
    match = _UNIT.fullmatch(_normalise_text(text).replace("**", "").strip("()[] "))
    return _build_unit(match) if match else None


def find_rainfall_units(text: str) -> set[RainfallUnit]:
    """Return the units in a heading or title, such as "Rainfall (inches)" or "precip_mm_day"."""
    text = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", text)  # "RainInches" is two words.
    text = re.sub(r"""\(["″]\)""", "(in)", text)
    text = _DATE_FORMAT.sub("", _normalise_text(text))
    units = set()
    for match in _UNIT.finditer(text):
        before, after = text[: match.start()], text[match.end() :]
        # "in" and "m" are also ordinary words, so they count only at the end of a phrase.
        is_ambiguous_word = match["depth"] in ("in", "m")
        is_delimited = re.match(r"\.?\s*([)\]]|$)", after) and not re.search(r"\d\s*$", before)
        if is_delimited or not is_ambiguous_word:
            units.add(_build_unit(match))
    return units


def _normalise_text(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("_", " ")
    return re.sub(r" +", " ", text.lower())


def _build_unit(match: re.Match[str]) -> RainfallUnit:
    depth_mm = next(
        mm for pattern, mm in MM_PER_DEPTH_UNIT.items() if re.fullmatch(pattern, match["depth"])
    )
    period = next(
        (
            name
            for name, pattern in PERIOD_PATTERNS.items()
            if re.fullmatch(pattern, match["period"] or "")
        ),
        None,
    )
    if match["hundredths"]:
        depth_mm /= 100
    elif match["tenths"] or match["times_ten"]:
        depth_mm /= 10
    if match["interval"]:
        interval_hours = int(match["interval"]) / (60 if match["minutes"] else 1)
        return RainfallUnit(depth_mm / interval_hours, "hour")
    return RainfallUnit(depth_mm, period)
