"""Reads dates and numbers in their usual spellings. Every function takes folded text."""

import functools
import re

# English, French, German, Spanish, Portuguese, Italian and Dutch, by the shortest start that is not ambiguous.
_MONTH_STARTS = (
    "jan ene gen",
    "feb fev",
    "mar maa mrz mrt",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aou ago",
    "sep set",
    "oct okt out ott",
    "nov",
    "dec dez dic",
)
_MONTHS = {start: month for month, starts in enumerate(_MONTH_STARTS, 1) for start in starts.split()}
_TIME = re.compile(r"[t ,]+\d{1,2}:\d\d.*$")
_PART = re.compile(r"\d+|[^\W\d]+")
_FILLERS = {"st", "nd", "rd", "th", "de", "del", "of", "er", "年", "月", "日", "년", "월", "일"}
_CURRENCIES = "usd|eur|gbp|chf|brl|cad|aud|jpy|cny|inr|sek|nok|dkk|pln"
_NUMBER = re.compile(
    rf"(?:[a-z]{{0,3}} ?[$€£¥₹]|{_CURRENCIES})? ?([-+]?)(\d[\d.,' ]*|[.,]\d+) ?(?:[$€£¥₹%]|{_CURRENCIES})?"
)
_GROUPED = re.compile(r"\d*|\d{1,3}(,\d\d)*([.,]\d{3})+")


@functools.lru_cache(1 << 16)
def read_date(text: str, month_first: bool = False) -> str | None:
    """YYYYMMDD. `month_first` decides only what could be read both ways."""
    text = _TIME.sub("", text[:60]) if ":" in text else text[:60]
    parts = [part for part in _PART.findall(text) if part not in _FILLERS]
    if len(parts) == 1 and re.fullmatch(r"(1[5-9]|20)\d{6}", parts[0]):
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    numbers = [part for part in parts if part.isdecimal()]
    if len(parts) != 3 or len(numbers) < 2:
        return None
    if len(numbers) == 2:
        word = next(part for part in parts if not part.isdecimal())
        month = _MONTHS.get(word[:4]) or _MONTHS.get(word[:3], 0)
        year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    elif len(numbers[0]) == 4:
        year, month, day = numbers[0], int(numbers[1]), numbers[2]
    else:
        day, other, year = numbers
        if int(other) > 12 or (month_first and int(day) <= 12):
            day, other = other, day
        month = int(other)
    if len(year) == 2:
        year = ("20" if int(year) < 35 else "19") + year
    return f"{year}{month:02}{int(day):02}" if len(year) == 4 and 1 <= month <= 12 and 1 <= int(day) <= 31 else None


def is_month_first(texts: list[str]) -> bool:
    """Whether more of the dates can only be read month first than day first."""
    starts = [(int(found[1]), int(found[2])) for text in texts if (found := re.match(r"(\d\d?)\D(\d\d?)\D\d", text))]
    return sum(first <= 12 < second for first, second in starts) > sum(second <= 12 < first for first, second in starts)


def read_number(text: str, decimal_comma: bool = False) -> str | None:
    """Plain digits and a point, without currency, grouping or idle zeros. `decimal_comma` decides only 1,234."""
    found = _NUMBER.fullmatch(text)
    if not found:
        return None
    digits = re.sub("[' ]", "", found[2])
    whole, fraction = digits, ""
    if last := re.search(r"([.,])(\d*)$", digits):
        grouping = len(last[2]) == 3 and (last[1] == ",") != decimal_comma and not digits.startswith("0")
        if len(set(digits) & set(".,")) == 2 or (digits.count(last[1]) == 1 and not grouping):
            whole, fraction = digits[: last.start()], last[2].rstrip("0")
    if not _GROUPED.fullmatch(whole):  # a version or a network address
        return None
    whole = re.sub("[.,]", "", whole).lstrip("0") or "0"
    return found[1].strip("+") + whole + ("." + fraction if fraction else "")


def has_decimal_comma(texts: list[str]) -> bool:
    marks = [found[1] for text in texts if (found := re.search(r"([.,])(\d\d?|\d{4,})\D*$", text))]
    return marks.count(",") > marks.count(".")
