"""A spreadsheet's values as a person sees them, except that dates are in ISO 8601, which is not ambiguous."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|[0#?][0#?,.]*|\.[0#?]+|.')
_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')


def shown(value: object, code: str) -> str:
    """`code` is the cell's number format."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, code)
        case datetime() if value.time() == time() or "h" not in _LITERAL.sub("", code).lower():
            return value.date().isoformat()
        case datetime():
            return f"{value.date()} {shown(value.time(), code)}"
        case time():
            return value.isoformat("seconds" if value.second else "minutes")
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).strip()


def shown_number(text: str, code: str) -> str:
    """The same for a number as it is saved, in which a date is a count of days."""
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    try:
        return shown(from_excel(float(text)) if is_date_format(code) else float(text), code)
    except (ValueError, OverflowError):
        return text


def _number(value: float, code: str) -> str:
    # Spreadsheets show 15 digits, which hides the error in 0.1 + 0.2.
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"
    sections = code.split(";")
    negative = value < 0 and len(sections) > 1
    section = sections[negative]
    tokens = _TOKEN.findall(section)
    patterns = [token for token in tokens if re.match(r"\.?[0#?]", token)]
    # Exponents, fractions, conditions and figures in thousands are clearer in full.
    if not patterns or re.search(r"[eE][+-]|/|,(?![0#?])", _LITERAL.sub("", section)) or re.search(r"\[[<>=]", code):
        return plain
    number = abs(Decimal(plain)) * (100 if "%" in tokens else 1)
    if len(patterns) == 1:
        digits = [_digits(number, patterns[0])]
    else:  # A mask, as for a telephone number.
        whole = str(number).zfill(width := len("".join(patterns)))
        if not whole.isdecimal() or len(whole) > width:
            return plain
        rest = iter(whole)
        digits = ["".join(next(rest) for _ in pattern) for pattern in patterns]
    text = "".join(digits.pop(0) if token in patterns else _literal(token) for token in tokens).strip()
    # A negative number that only its colour marks still needs a sign.
    return f"-{text}" if value < 0 and not (negative and re.search(r"[-(]", text)) else text


def _digits(number: Decimal, pattern: str) -> str:
    before, _, after = pattern.partition(".")
    with localcontext(rounding=ROUND_HALF_UP):
        whole, _, fraction = f"{number:{',' * (',' in before)}.{len(after)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(after.count("0"), "0")
    return whole.zfill(before.count("0")) + (f".{fraction}" if fraction else "")


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.strip('"').removeprefix("\\")
