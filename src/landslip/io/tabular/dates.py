"""Parse the text of one date, in lower case."""

import datetime
import re
import unicodedata

import pandas as pd
from dateutil import parser

from landslip.io.tabular.months import find_month_numbers

YEAR_LAST_DATE = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d{2})\b")
YEAR_IN_NAME_PATTERN = r"(?<!\d)(?:19|20)\d\d(?!\d)"
MAX_YEAR = 2300
"""Later years are typing errors, or in another calendar."""
ERA_YEAR_OFFSETS = {"昭和": 1925, "平成": 1988, "令和": 2018, "民國": 1911, "民国": 1911}
ENGLISH_MONTHS = (
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
)

MISSING_DATE_STRINGS = (
    *("0", "9999", "0000-00-00", "00/00/0000", "n.d.", "n/d", "s/d", "undated"),
    *("不详", "不詳", "不明", "未知"),
    *("1899-12-30", "1899-12-30 00:00:00"),  # Day 0, which ArcGIS and Excel write for a null.
)

_EXCEL_EPOCH = pd.Period("1899-12-30", "D")
_UNIX_EPOCH = datetime.datetime(1970, 1, 1)
_YEAR = r"(?:1[89]|2[01])\d\d"
_WORD = r"[^\W\d_]+"
_UNCERTAIN_DATE = re.compile(
    r"[?~<>≤≥±]|\d0'?s\b"
    r"|\b(?:c|ca|circa|about|approx\w*|before|after|prior|pre|post|since|between|to|or|and"
    r"|antes|despu[eé]s|depois|entre|hacia|avant|apr[eè]s|vers|prima|dopo|vor|nach|um"
    r"|early|mid|late|spring|summer|autumn|fall|winter|monsoon|old|recent|historic\w*)\b"
    r"|[约約頃至到〜～]|(?<!午)[前後后]|年代|左右|년대|\d年.*\d年|^[12]\d[\dx]x$"
    rf"|\b{_YEAR}\b.*(?<!:\d\d[-+])\b{_YEAR}\b"  # Two years, but not a year and a time zone.
    rf"|^{_YEAR} ?[-–/] ?(?:1[3-9]|[2-9]\d|00)$"  # 2017-18
    r"|^\d\d? ?[-–] ?\d\d?(?:[/.]\d\d?[/.]| [^\W\d_]+,? )\d+$"  # 14-16/06/2018, 14-16 June 2018
    rf"|^{_WORD} \d\d? ?[-–] ?\d\d?,? {_YEAR}$"  # June 14-16, 2018
    rf"|^{_WORD} ?[-–/] ?{_WORD},? {_YEAR}$"  # June-July 2018
)
_EAST_ASIAN_DATE = re.compile(r"(\D*?)(\d+|元) ?[年년] ?(?:(\d+) ?[月월] ?(?:(\d+) ?[日일号])?)?")


def is_uncertain_date(text: str) -> bool:
    """Return whether `text` is a range or an estimate, such as "2017-2018" or "c. 2018"."""
    return bool(_UNCERTAIN_DATE.search(text))


def translate_dates(texts: list[str]) -> list[str]:
    """Return `texts` with English month names, and with East Asian dates in ISO order."""
    texts = [_translate_east_asian_date(unicodedata.normalize("NFKC", text)) for text in texts]
    texts = [_drop_unknown_components(text) for text in texts]
    # Vietnamese months are numbered: "ngày 14 tháng 6 năm 2020".
    texts = [
        re.sub(r"^(?:ngày )?(\d+) tháng (\d+),? (?:năm )?(\d{4})", r"\3-\2-\1", t) for t in texts
    ]
    words = {word for text in texts for word in re.findall(_WORD, text) if len(word) > 2}
    replacements = {
        word: ENGLISH_MONTHS[number - 1]
        for word, number in find_month_numbers(words - {"del", "utc", "gmt"}).items()
    }
    replacements |= {"de": "", "del": ""}
    return [re.sub(_WORD, lambda word: replacements.get(word[0], word[0]), text) for text in texts]


def _translate_east_asian_date(text: str) -> str:
    match = _EAST_ASIAN_DATE.match(text)
    if not match or match[1].strip() not in ("", *ERA_YEAR_OFFSETS):
        return text
    era, year, month, day = match.groups()
    full_year = int(year.replace("元", "1")) + ERA_YEAR_OFFSETS.get(era.strip(), 0)
    return "-".join([f"{full_year:04}", *(part.zfill(2) for part in (month, day) if part)])


def parse_date(text: str, day_first: bool) -> pd.Period | None:
    """Return `text` as a year, month or day, or None if it is not a date."""
    try:
        period = _parse_numeric_date(text, day_first) or _parse_free_form_date(text)
    except (ValueError, OverflowError):
        return None
    return period if period and 1000 <= period.year <= MAX_YEAR else None


def _drop_unknown_components(text: str) -> str:
    """Remove a day or month that is a placeholder, as in "2018-06-00" or "xx/xx/2018"."""
    text = re.sub(rf"^({_YEAR}(?:[-/.]\d\d?)??)(?:[-/.](?:00|xx))+$", r"\1", text)
    return re.sub(rf"^(?:(?:00|xx)[-/.])+((?:\d\d?[-/.])?{_YEAR})$", r"\1", text)


def _parse_numeric_date(text: str, day_first: bool) -> pd.Period | None:
    if re.fullmatch(r"[12]\d{3}", text):
        return pd.Period(text, "Y")
    if re.fullmatch(r"[1-6]\d{4}([.,]\d+)?", text):  # An Excel serial number.
        return _EXCEL_EPOCH + int(text[:5])
    if match := re.fullmatch(
        rf"({_YEAR})(0[1-9]|1[0-2])([0-3]\d)(?:[0-2]\d(?:[0-5]\d){{0,2}})?", text
    ):
        return _make_day(*match.groups())
    text = re.sub(r"^/date\((-?\d+)\)/$", r"\1", text)  # .NET's JSON notation.
    if re.fullmatch(r"-?\d{9,13}", text):  # Unix time; ArcGIS writes milliseconds.
        seconds = int(text) / 1000 if len(text.lstrip("-")) > 10 else int(text)
        return pd.Period(_UNIX_EPOCH + datetime.timedelta(seconds=seconds), "D")
    if match := re.match(r"([12]\d{3})[-/.] ?(\d\d?)[-/.] ?(\d\d?)(?!\d)", text):
        return _make_day(*match.groups())
    if match := re.fullmatch(r"([12]\d{3})[-/.]?(\d\d)", text):
        return _make_day(match[1], match[2], "1").asfreq("M")
    if match := re.fullmatch(rf"({'|'.join(ENGLISH_MONTHS)})-(\d\d)", text):  # Excel's Jun-19.
        month_number = ENGLISH_MONTHS.index(match[1]) + 1
        return pd.Period(year=_expand_year(int(match[2])), month=month_number, freq="M")
    if match := YEAR_LAST_DATE.match(text):
        first, second, year = match.groups()
        day, month = (first, second) if day_first else (second, first)
        return _make_day(year if len(year) == 4 else str(_expand_year(int(year))), month, day)
    return None


def _make_day(year: str, month: str, day: str) -> pd.Period:
    return pd.Period(datetime.date(int(year), int(month), int(day)), "D")


def _expand_year(two_digit_year: int) -> int:
    """Return the latest year that ends in `two_digit_year` and is not in the future."""
    current_year = datetime.date.today().year
    return current_year - (current_year - two_digit_year) % 100


class _PastYears(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return _expand_year(year) if year < 100 and not century_specified else year


_PARSER = parser.parser(_PastYears())


def _parse_free_form_date(text: str) -> pd.Period | None:
    # dateutil fills omitted components from `default`, so two defaults reveal the omissions.
    date = _PARSER.parse(text, default=datetime.datetime(2000, 1, 1), ignoretz=True)
    control_date = _PARSER.parse(text, default=datetime.datetime(2004, 3, 3), ignoretz=True)
    if date.year != control_date.year or date.month != control_date.month:
        return None
    return pd.Period(date, "D" if date.day == control_date.day else "M")
