"""Rewriting relative dates as the dates that they meant when they were said."""

import re
from datetime import date, timedelta

from reverie._text.dates import MONTHS, WEEKDAYS, periods
from reverie._text.sentences import masked

_COUNT = r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
_RELATIVE = re.compile(
    rf"""(?<![\w/.-])(?:(?P<before>on|in|by|since|until|till|from|to|for|of|before|after|than|during|through|about|around
      |is|was|the|our|my|his|her|their|its|every|half|[\w-]+ty|hundred|or)[ ])?
    (?P<phrase>(?:the[ ]day[ ](?:before[ ]yesterday|after[ ]tomorrow))|yesterday|today|tomorrow|tonight|last[ ]night
      |this[ ](?:morning|afternoon|evening)
      |(?:last|this|next)[ ](?:weekend|week|month|year|{"|".join(WEEKDAYS)})(?![ ]of\b)
      |{_COUNT}[ ](?:day|week|month|year)s?[ ]ago)
    (?:[ ](?P<part>morning|afternoon|evening|night))?(?P<owns>['’]s)?(?![\w/-]|\.\w)""",
    re.IGNORECASE | re.VERBOSE,
)
_CUE = re.compile("day|morrow|night|this |last |next | ago")
#: After these the words are not a date, as in "the next week", or are only a part of one, as in "twenty one days ago".
_NOT_A_DATE = re.compile(
    r"the|our|my|his|her|their|its|every|half|hundred|or|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_PREPOSITIONS = frozenset("on in by since until till from to for of before after than during through around".split())  # noqa: SIM905
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


def anchored(text: str, said: date) -> str:
    """Exact words become a day; "last month" stays a month. Vague words, quotations and code are left alone."""
    if not _CUE.search(text.lower()):
        return text
    parts, done = [], 0
    for found in _RELATIVE.finditer(masked(text)):
        before, phrase = (found["before"] or "").lower(), found["phrase"]
        is_name = phrase[0].isupper() and found.start("phrase") > 0  # "USA Today"
        if is_name or _NOT_A_DATE.fullmatch(before):
            continue
        try:
            preposition, when = _meaning(phrase.lower(), said)
        except (ValueError, OverflowError):  # Outside the calendar.
            continue
        part = found["part"] or next(iter(re.findall("morning|afternoon|evening|night", phrase.lower())), None)
        when = f"the {part} of {when}" if part and preposition == "on" else when
        is_subject = not found.start() and text.startswith((" is ", " was "), found.end())
        is_bare = found["owns"] or before in _PREPOSITIONS or is_subject
        parts += [text[done : found.start("phrase")], when if is_bare else f"{preposition} {when}", found["owns"] or ""]
        done = found.end()
    return "".join([*parts, text[done:]])


def _month(day: date) -> str:
    return f"{MONTHS[day.month - 1].title()} {day.year}"


def _day(day: date) -> str:
    return f"{day.day} {_month(day)}"


def _meaning(phrase: str, said: date) -> tuple[str, str]:
    """The preposition that the date takes, and the date."""
    if phrase == "the day after tomorrow":
        return "on", _day(said + timedelta(2))
    if phrase.endswith(" ago"):
        number, unit, _ = phrase.split()
        count = int(number) if number.isdigit() else _NUMBERS.index(number) + 1 if number in _NUMBERS else 1
        if unit.startswith("day"):
            return "on", _day(said - timedelta(count))
        if unit.startswith("week"):
            return "around", _day(said - timedelta(weeks=count))
        if unit.startswith("year"):
            return "in", str(said.year - count)
        year, month = divmod(said.year * 12 + said.month - 1 - count, 12)
        return "in", _month(date(year, month + 1, 1))
    (period,) = periods(phrase, said)
    first = date.fromordinal(period.first)
    spans = {
        "weekend": ("on", f"the weekend of {_day(first)}"),
        "week": ("in", f"the week of {_day(first)}"),
        "month": ("in", _month(first)),
        "year": ("in", str(first.year)),
    }
    return spans.get(phrase.rpartition(" ")[2], ("on", _day(first)))
