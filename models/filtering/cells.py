"""Parse a catalogue's text as numbers, booleans, dates and lists. An unparsable value is NaN."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from graphstore.text.attributes import ELEMENT_SEPARATOR

_CACHE_SIZE = 2**16  # values, which are parsed again whenever one cell of their column changes
# Other units are not removed, because `250 g` and `1 kg` cannot be compared by their numbers.
_CURRENCY = (
    r"(?:[A-Z]{0,2}[$¢£¥₠-⃀円元฿]|kr\.?|zł|Kč|Fr\.|Ft|lei|Rs\.?|USD|EUR|GBP|CHF|CAD|AUD|NZD|JPY|CNY|INR|BRL|MXN|SEK|NOK"
    r"|DKK|PLN|CZK|HUF|RON|TRY|ZAR|KRW|SGD|HKD|AED)"
)
_AMOUNT_PATTERN = re.compile(
    rf"'?(?P<sign>[-−+]?)(?P<prefix>{_CURRENCY} ?)?(?P<inner_sign>-?)(?P<digits>[0-9.,][0-9.,'’ ]*?)"
    rf"(?P<exponent>[eE][-+]?[0-9]+)?(?:[.,]-)? ?(?:(?P<suffix>{_CURRENCY})|%)?"
)
# By decimal separator. Groups of two digits are Indian, as in `1,29,999`.
_DIGITS_PATTERNS = {
    decimal: re.compile(
        rf"(?:[1-9]\d{{0,2}}(?P<group>[{group}'’ ])(?:\d{{2,3}}(?P=group))*\d{{3}}|\d+|(?=[{decimal}]))"
        rf"(?:[{decimal}]\d+)?"
    )
    for decimal, group in (".,", ",.")
}
_BOOLEAN_BY_WORD = {
    word: value
    for value, words in (
        (1.0, "true,yes,t,y,on,instock,in stock,in_stock,wahr,ja,vrai,oui,verdadero,sí,si,vero,sim"),
        (0.0, "false,no,f,n,off,outofstock,out of stock,out_of_stock,falsch,nein,faux,non,falso,não"),
    )
    for word in words.split(",")
}
# `01/02/2024` is not a date here, because its month is ambiguous.
_DATE_PATTERNS = (
    re.compile(r"(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?P<time>.*?)(?: UTC)?"),
    re.compile(r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d{4})(?P<time>.*)"),
)
_COMMA_PATTERN = re.compile(r"(?<!\d),|,(?!\d)")  # not the comma of `49,90`
_NUMBER_LIST_PATTERN = re.compile(r"[\d.]+(?:,[\d.]+){2,}")


def parse_numbers(texts: Sequence[str]) -> list[float]:
    """Parse the values of one column, such as `49.90`, `49,90` and `$1,299.00`.

    `1,299` and `1.299` follow the decimal separator of the other values, which defaults to the point. They are NaN if
    both separators occur.
    """
    readings = [_parse_amount(text) for text in texts]
    separators = {separator for reading in readings if len(reading) == 1 for separator in reading} or {"."}
    column_separator = separators.pop() if len(separators) == 1 else ""
    return [
        next(iter(reading.values())) if len(set(reading.values())) == 1 else reading.get(column_separator, math.nan)
        for reading in readings
    ]


@lru_cache(_CACHE_SIZE)
def _parse_amount(text: str) -> dict[str, float]:
    """Return the value of `text` for each decimal separator with which it is a number."""
    if not (match := _AMOUNT_PATTERN.fullmatch(text)):
        return {}
    digits, sign = match["digits"], "-" if match["sign"] in ("-", "−") or match["inner_sign"] else ""
    reading = {
        separator: float(sign + re.sub(rf"[^\d{separator}]", "", digits).replace(",", ".") + (match["exponent"] or ""))
        for separator, pattern in _DIGITS_PATTERNS.items()
        if pattern.fullmatch(digits)
    }
    if len(set(reading.values())) > 1 and (match["prefix"] or match["suffix"]):  # a price has no three decimals
        return {separator: number for separator, number in reading.items() if separator not in digits}
    return reading


def parse_booleans(texts: Sequence[str], numbers: Sequence[float]) -> list[float]:
    """Parse the values of one column as 1 or 0. `numbers` is the result of `parse_numbers(texts)`.

    The numbers 0 and 1 are booleans unless the column has several other numbers, as a count has.
    """
    is_numeric = len({number for number in numbers if not math.isnan(number)} - {0, 1}) > 1
    return [
        number if number in (0, 1) and not is_numeric else _BOOLEAN_BY_WORD.get(text.casefold(), math.nan)
        for text, number in zip(texts, numbers, strict=True)
    ]


def parse_date(text: str) -> tuple[float, float]:
    """Return the ordinal of the day in `text`, and its Unix time, which assumes UTC by default."""
    if match := _DATE_PATTERNS[0].fullmatch(text) or _DATE_PATTERNS[1].fullmatch(text):
        try:
            value = datetime.fromisoformat("{year}-{month}-{day}{time}".format_map(match.groupdict()))
        except ValueError:
            pass
        else:
            return value.toordinal(), value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    return math.nan, math.nan


def split_elements(line: str) -> list[str]:
    """Return `line` and, if it is a list such as `a|b`, `a; b`, `a, b`, `a > b` or `['a', 'b']`, its elements."""
    if line.startswith("[") and line.endswith("]"):
        elements = [element.strip(" '\"") for element in line[1:-1].split(",")]
    elif ELEMENT_SEPARATOR in line:
        elements = line.split(ELEMENT_SEPARATOR)
    elif ";" in line:
        elements = line.split(";")
    elif "," in line:
        is_number_list = _NUMBER_LIST_PATTERN.fullmatch(line) and not _parse_amount(line)
        elements = line.split(",") if is_number_list else _COMMA_PATTERN.split(line)
    elif " > " in line:
        elements = [line]
    else:
        return [line] if line else []
    parts = (part.strip() for element in elements for part in (element, *element.split(" > ")))
    return list(filter(None, dict.fromkeys((line, *parts))))
