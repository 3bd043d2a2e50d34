"""Parses the dates and periods in English text, and rewrites relative dates such as "yesterday" as absolute ones.

The grammar is narrow on purpose: general date parsers read "may", "second" and "sat" as dates.
"""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from reverie._text.sentences import masked

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_VAGUE_NUMBERS = {"a": 1, "an": 1, "a couple of": 2, "a couple": 2, "a few": 3, "few": 3, "several": 4}
_DAYS_IN = {"day": 1, "week": 7, "weekend": 7, "month": 30, "year": 365}
#: The first month of each season, in the northern hemisphere.
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_NEARBY = {"yesterday": -1, "last night": -1, "tomorrow": 1, "the day before yesterday": -2}
_STEPS = {"last": -1, "this past": -1, "this": 0, "next": 1}

_Days = tuple[date, date]
_Parser = Callable[[re.Match[str], date], _Days]

_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?)"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join([*_NUMBERS, *sorted(_VAGUE_NUMBERS, key=len, reverse=True)])})"
_UNIT = r"(?P<unit>day|weekend|week|month|year)s?"
_STEP = r"(?P<step>last|this past|this|next)"

_rules: list[tuple[re.Pattern[str], _Parser]] = []
#: A prefilter: every rule needs one of these, and most texts have none.
_PERIOD_CUES = re.compile(rf"\d|day|night|week|month|year|this |tomorrow|{'|'.join([*MONTHS, *_SEASONS])}")

_EXACT_COUNT = rf"(?:\d{{1,3}}|an?|{'|'.join(_NUMBERS)})"
_RELATIVE = re.compile(
    rf"""(?<![\w/.-])(?:(?P<before>on|in|by|since|until|till|from|to|for|of|before|after|than|during|through|about|around
      |is|was|the|our|my|his|her|their|its|every|half|[\w-]+ty|hundred|or)[ ])?
    (?P<phrase>(?:the[ ]day[ ](?:before[ ]yesterday|after[ ]tomorrow))|yesterday|today|tomorrow|tonight|last[ ]night
      |this[ ](?:morning|afternoon|evening)
      |(?:last|this|next)[ ](?:weekend|week|month|year|{"|".join(WEEKDAYS)})(?![ ]of\b)
      |{_EXACT_COUNT}[ ](?:day|week|month|year)s?[ ]ago)
    (?:[ ](?P<part>morning|afternoon|evening|night))?(?P<possessive>['’]s)?(?![\w/-]|\.\w)""",
    re.IGNORECASE | re.VERBOSE,
)
_RELATIVE_CUES = re.compile("day|morrow|night|this |last |next | ago")
#: After these words a phrase is not a date ("the next week"), or is only part of one ("twenty one days ago").
_NOT_A_DATE = re.compile(
    r"the|our|my|his|her|their|its|every|half|hundred|or|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_PREPOSITIONS = frozenset("on in by since until till from to for of before after than during through around".split())  # noqa: SIM905

#: Relative times that `periods` does not parse: vague ones, and "today", "yesterday" and "tomorrow" in other languages.
#: A false match only means that a repeated text is stored twice.
_OTHER_RELATIVE_TIMES = re.compile(
    r"\b(?:ago|earlier|just now|right now|tonite|tmrw?|2day|yday|in (?:\w+|a few) (?:minute|hour|day|week|month|year)s?"
    r"|(?:this|last|next) (?:quarter|sprint|term|semester|season|time)"
    r"|heute|(?:vor)?gestern|(?:über)?morgen|vandaag|gisteren|aujourd|hier|demain|hoy|(?:ante)?ayer|anoche|mañana|hoje"
    r"|ontem|amanhã|oggi|ieri|domani|i ?(?:dag|går|morgon)|tänään|eilen|huomenna|dzi(?:ś|siaj)|wczoraj|jutro|dnes|včera"
    r"|zítra|bugün|dün|yarın|сегодня|вчера|завтра|сьогодні|вчора|σήμερα|χθες|αύριο|hari ini|kemarin|besok|hôm nay"
    r"|hôm qua|ngày mai|اليوم|أمس|غدا|היום|אתמול|מחר|आज|कल)\b|[今昨]|明[天日晚]|오늘|어제|내일|วันนี้|เมื่อวาน|พรุ่งนี้"
)


class Period(NamedTuple):
    """A range of whole days, `first` to `last` inclusive as date ordinals, and the `words` in the text that name it."""

    first: int
    last: int
    words: str


def periods(text: str, today: date) -> list[Period]:
    """Return the periods that `text` names, resolving relative ones against `today`."""
    lowered = text.lower()
    if not _PERIOD_CUES.search(lowered):
        return []
    words = text if len(text) == len(lowered) else lowered
    taken = bytearray(len(lowered))
    found = []
    for pattern, parser in _rules:
        for match in pattern.finditer(lowered):
            start, end = match.span()
            if any(taken[start:end]):
                continue
            taken[start:end] = b"\1" * (end - start)
            try:
                first, last = parser(match, today)
            except (ValueError, OverflowError):  # "31 February" names no period.
                continue
            found.append(Period(first.toordinal(), last.toordinal(), words[start:end]))
    return found


def anchor_dates(text: str, said: date) -> str:
    """Rewrite the relative dates in `text` as the dates that they meant on the day `said`.

    "Yesterday" becomes a day and "last month" a month. Vague phrases, quotations and code are left unchanged.
    """
    if not _RELATIVE_CUES.search(text.lower()):
        return text
    parts, done = [], 0
    for found in _RELATIVE.finditer(masked(text)):
        before, phrase = (found["before"] or "").lower(), found["phrase"]
        is_name = phrase[0].isupper() and found.start("phrase") > 0  # "USA Today"
        if is_name or _NOT_A_DATE.fullmatch(before):
            continue
        try:
            preposition, when = _absolute_date(phrase.lower(), said)
        except (ValueError, OverflowError):  # Outside the calendar.
            continue
        part = found["part"] or next(iter(re.findall("morning|afternoon|evening|night", phrase.lower())), None)
        when = f"the {part} of {when}" if part and preposition == "on" else when
        is_subject = not found.start() and text.startswith((" is ", " was "), found.end())
        if not (found["possessive"] or before in _PREPOSITIONS or is_subject):
            when = f"{preposition} {when}"
        parts += [text[done : found.start("phrase")], when, found["possessive"] or ""]
        done = found.end()
    return "".join([*parts, text[done:]])


def relative_days(text: str, said: date) -> list[int]:
    """Return the days, as ordinals, that relative dates in `text` such as "next week" meant on the day `said`.

    The list is empty if the meaning of the text does not depend on when it was said.
    """
    if _OTHER_RELATIVE_TIMES.search(text.lower()):
        return [said.toordinal()]
    return [period.first for period in periods(text, said) if not re.search(r"\d{4}", period.words)]


def _rule(*patterns: str) -> Callable[[_Parser], _Parser]:
    """Register the decorated function as the parser of `patterns`. Where matches overlap, the earlier rule wins."""

    def register(parser: _Parser) -> _Parser:
        _rules.extend((re.compile(rf"\b{pattern}(?!\w)"), parser) for pattern in patterns)
        return parser

    return register


def _month_number(name: str) -> int:
    return int(name) if name.isdigit() else [month[:3] for month in MONTHS].index(name[:3]) + 1


def _count(words: str) -> int:
    return int(words) if words.isdigit() else _VAGUE_NUMBERS.get(words) or _NUMBERS.index(words) + 1


def _months(year: int, month: int, count: int = 1) -> _Days:
    """Return the first and last day of `count` months starting at `month`, which may be outside 1 to 12."""
    (first_year, first), (last_year, last) = divmod(month - 1, 12), divmod(month + count - 2, 12)
    end = date(year + last_year, last + 1, monthrange(year + last_year, last + 1)[1])
    return date(year + first_year, first + 1, 1), end


def _around(day: date, slack: int = 0) -> _Days:
    return day - timedelta(slack), day + timedelta(slack)


@_rule(
    rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)(?:t[\d:]+z?)?",
    rf"{_DAY} (?:of )?{_MONTH}(?:,? {_YEAR})?",
    rf"{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
)
def _one_day(found: re.Match[str], today: date) -> _Days:
    day = date(int(found["year"] or today.year), _month_number(found["month"]), int(found["day"]))
    # Without a year, a date more than 90 days ahead probably means last year's.
    return _around(day.replace(year=day.year - 1) if not found["year"] and (day - today).days > 90 else day)


@_rule(rf"{_MONTH},? (?:of )?{_YEAR}")
def _month_of_year(found: re.Match[str], today: date) -> _Days:
    return _months(int(found["year"]), _month_number(found["month"]))


@_rule(rf"(?P<step>in|during|since|of|last|this|next|early|late|mid)[ -](?P<month>{'|'.join(MONTHS)})")
def _month_without_year(found: re.Match[str], today: date) -> _Days:
    month = _month_number(found["month"])
    shifts = {"this": 0, "next": month <= today.month, "last": -(month >= today.month)}
    return _months(today.year + shifts.get(found["step"], -(month > today.month)), month)


@_rule(rf"(?P<season>{'|'.join(_SEASONS)}),? (?:of )?{_YEAR}")
def _season_of_year(found: re.Match[str], today: date) -> _Days:
    return _months(int(found["year"]), _SEASONS[found["season"]], 3)


@_rule(rf"(?P<step>last|this|next|in the|during the|over the) (?P<season>{'|'.join(_SEASONS)})")
def _season(found: re.Match[str], today: date) -> _Days:
    around = [_months(today.year + shift, _SEASONS[found["season"]], 3) for shift in range(-2, 2)]
    if found["step"] == "next":
        return next(days for days in around if days[0] > today)
    if found["step"] == "this":
        return min(around, key=lambda days: abs((days[0] - today).days + 45))
    return max(days for days in around if days[found["step"] == "last"] < today)


@_rule(rf"(?:in|during|since|of) {_YEAR}")
def _year(found: re.Match[str], today: date) -> _Days:
    return _months(int(found["year"]), 1, 12)


@_rule(rf"{_COUNT} {_UNIT} (?:ago|back)")
def _ago(found: re.Match[str], today: date) -> _Days:
    unit = _DAYS_IN[found["unit"]]
    vague = found["count"] in _VAGUE_NUMBERS and _count(found["count"]) > 1
    return _around(today - timedelta(unit * _count(found["count"])), unit * vague + unit // 2)


@_rule(rf"(?:the (?:past|last)) (?:{_COUNT} )?{_UNIT}(?! of)", rf"(?:past|last) {_COUNT} {_UNIT}")
def _past_span(found: re.Match[str], today: date) -> _Days:
    return today - timedelta(_DAYS_IN[found["unit"]] * _count(found["count"] or "one")), today


@_rule(rf"{_STEP} (?P<unit>weekend|week|month|year)(?! of)")
def _last_this_or_next(found: re.Match[str], today: date) -> _Days:
    step = _STEPS[found["step"]]
    if found["unit"] == "year":
        return _months(today.year + step, 1, 12)
    if found["unit"] == "month":
        return _months(today.year, today.month + step)
    monday = today + timedelta(7 * step - today.weekday())
    return monday + timedelta(5 if found["unit"] == "weekend" else 0), monday + timedelta(6)


@_rule(rf"(?P<step>last|this past|this|next|on) (?P<weekday>{'|'.join(WEEKDAYS)}|tues|thurs|fri)")
def _weekday(found: re.Match[str], today: date) -> _Days:
    ahead = [name[:3] for name in WEEKDAYS].index(found["weekday"][:3]) - today.weekday()
    offsets = {"this": ahead, "next": ahead % 7 or 7, "on": -(-ahead % 7)}
    return _around(today + timedelta(offsets.get(found["step"], -(-ahead % 7 or 7))))


@_rule(rf"(?P<word>{'|'.join(_NEARBY)}|today|tonight|this (?:morning|afternoon|evening))")
def _nearby_day(found: re.Match[str], today: date) -> _Days:
    return _around(today + timedelta(_NEARBY.get(found["word"], 0)))


def _format_month(day: date) -> str:
    return f"{MONTHS[day.month - 1].title()} {day.year}"


def _format_day(day: date) -> str:
    return f"{day.day} {_format_month(day)}"


def _absolute_date(phrase: str, said: date) -> tuple[str, str]:
    """Return the preposition and the date that replace a relative `phrase`, such as ("on", "3 May 2024")."""
    if phrase == "the day after tomorrow":
        return "on", _format_day(said + timedelta(2))
    if phrase.endswith(" ago"):
        number, unit, _ = phrase.split()
        count = _count(number)
        if unit.startswith("day"):
            return "on", _format_day(said - timedelta(count))
        if unit.startswith("week"):
            return "around", _format_day(said - timedelta(weeks=count))
        if unit.startswith("year"):
            return "in", str(said.year - count)
        return "in", _format_month(_months(said.year, said.month - count)[0])
    (period,) = periods(phrase, said)
    first = date.fromordinal(period.first)
    spans = {
        "weekend": ("on", f"the weekend of {_format_day(first)}"),
        "week": ("in", f"the week of {_format_day(first)}"),
        "month": ("in", _format_month(first)),
        "year": ("in", str(first.year)),
    }
    return spans.get(phrase.rpartition(" ")[2], ("on", _format_day(first)))
