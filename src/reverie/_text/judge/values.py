"""The sorts of value in a phrase. Only a value of the same sort can take another's place."""

from reverie._text.judge import vocabulary
from reverie._text.judge.words import FIGURES, Kind, Words

_LAST_HOUR = 12


def figures(words: Words) -> dict[str, set[str]]:
    """The figures of a phrase by sort: "time", "weekday", "date", a dimension, a counted noun or "number"."""
    found: dict[str, set[str]] = {}
    for index, word in enumerate(words):
        if word.kind is Kind.NUMBER:
            sort = _counted(words, index)
            unit = words[index + 1].key if sort in vocabulary.DIMENSIONS.values() else ""
            found.setdefault(sort, set()).add(word.key + unit)
        elif word.kind in FIGURES:
            found.setdefault(word.kind.name.lower(), set()).add(word.key)
        elif word.text == "every" and index + 1 < len(words) and words[index + 1].key in vocabulary.DIMENSIONS:
            found.setdefault("frequency", set()).add(words[index + 1].key)
    return found


def sorts(words: Words) -> frozenset[str]:
    return frozenset(figures(words))


def _counted(words: Words, index: int) -> str:
    following = words[index + 1] if index + 1 < len(words) else None
    if following is not None and (following.kind is Kind.WORD or following.key in vocabulary.UNITS):
        return vocabulary.DIMENSIONS.get(following.key, following.key)
    number = words[index].key
    is_hour = index > 0 and words[index - 1].text == "at" and number.isdecimal() and int(number) <= _LAST_HOUR
    return "time" if is_hour and (following is None or not following.capital) else "number"
