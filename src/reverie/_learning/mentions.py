"""Where the values of arguments turn up: in other calls, in results and in goals."""

import json
import re
from collections.abc import Iterable, Iterator

from reverie._learning.episodes import Step
from reverie._text.terms import STOP_WORDS, fold, stem, tokens

#: A value of more words than this is prose, whose words say nothing by recurring elsewhere.
_NAME_WORDS = 4
#: Shorter values, such as 1 or "no", turn up everywhere by chance.
_DISTINCTIVE_LENGTH = 3


def leaves(value: object) -> Iterator[str]:
    """The strings and numbers in a JSON value, in lower case."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool) and (text := str(value).strip().lower()):
        yield text


def distinctive(value: object) -> set[str]:
    return {leaf for leaf in leaves(value) if len(leaf) >= _DISTINCTIVE_LENGTH}


def is_prose(value: str) -> bool:
    return len(value.split()) > _NAME_WORDS


def as_text(result: object) -> str:
    return result if isinstance(result, str) else "" if result is None else json.dumps(result, ensure_ascii=False)


def holds(text: str, value: str) -> bool:
    """Whether a text in lower case holds a value whole."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            return True
        start = text.find(value, end)
    return False


def name_words(name: str) -> list[str]:
    """The words of a name in snake case or camel case."""
    return [fold(word) for word in re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])", name)]


def stems(text: str) -> set[str]:
    return {stem(word) for word in tokens(text) if word.lower() not in STOP_WORDS and not word.isdigit()}


def is_named(value: str, goal: set[str]) -> bool:
    """Whether a goal's stems name a value. "The printer" names "printer 2"."""
    own = set() if is_prose(value) else stems(value)
    return bool(own) and own <= goal


def masked(text: str, steps: Iterable[Step]) -> str:
    """A text with a slot for each argument's value, and "…" for whatever else looks like a name or a number."""
    slots: dict[str, str] = {}
    text = " ".join(text.split())
    lowered = text.lower()
    quoted: dict[str, str] = {}
    for step in steps:
        for name, value in step.args.items():
            for leaf in leaves(value):
                if not is_prose(leaf):
                    slots |= dict.fromkeys(stems(leaf) - slots.keys(), name)
                # A goal that is passed on whole, as to a search, would have no words left to be known by.
                if leaf in lowered and _DISTINCTIVE_LENGTH <= len(leaf) < 0.8 * len(lowered):
                    quoted.setdefault(leaf, name)

    def hidden(found: re.Match[str]) -> str:
        word = found[0]
        if slot := quoted.get(word.lower()) or slots.get(stem(word)):
            return f"{{{slot}}}"
        starts_sentence = text[: found.start()].rstrip(" \"'{[")[-1:] in ("", ".", "!", "?", ":")
        is_name = word[0].isupper() and not starts_sentence and word != "I"
        return "…" if is_name or re.search(r"[\d@/\\]", word) else word

    whole = [rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])" for value in sorted(quoted, key=len, reverse=True)]
    with_slots = re.sub("|".join([*whole, r"\w+(?:[-.@/\\]\w+)*"]), hidden, text, flags=re.IGNORECASE)
    return re.sub(r"(\{[^{}]*\}|…)(?: (?:\1|…))+", r"\1", with_slots)
