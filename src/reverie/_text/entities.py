"""The names, identifiers and paths that a text mentions, found by their shape."""

import html
import re
from collections.abc import Iterator

from reverie._text.dates import MONTHS, WEEKDAYS
from reverie._text.terms import STOP_WORDS, fold

_CAPITAL = "[A-ZÀ-ÖØ-ÞĀ-ĮİĲ-ŽΑ-ΩА-ЯЁ]"
_WORD = rf"(?:{_CAPITAL}\.|{_CAPITAL}\w*(?:['’&-]\w+)*)"
_CONNECTOR = r" (?:(?:of|the|and|for|in|on|de|del|la|le|du|da|van|von|der|&) ){1,2}"
_NAME = re.compile(rf"(?<![\w./-]){_WORD}(?:(?: |{_CONNECTOR}){_WORD}){{0,7}}(?: \d{{1,4}}(?![\w.:,]\w))?")
_CONNECTORS = re.compile(_CONNECTOR)
_COMPOUND = re.compile(r"(?<![\w./:@-])\w+(?:[-./:@]\w+)+|\b[a-z]+(?:_|[A-Z])\w+")
_POSSESSIVE = re.compile(r"['’](?:s|m|d|ll|re|ve)\b")
_QUALIFIER = re.compile(r"\s*\([^()]*\)\s*$")
_LETTERS = re.compile(r"\w+")
_NOT_NAMES = STOP_WORDS | {*MONTHS, *WEEKDAYS, "yes", "hi", "hey", "hello", "oh", "wow", "thanks", "please", "okay"}


def canonical(name: str) -> str:
    """One spelling for "The Acme", "ACME" and "Acme's"."""
    words = _LETTERS.findall(fold(_POSSESSIVE.sub("", name)))
    return " ".join(words[1:] if len(words) > 1 and words[0] in ("the", "a", "an") else words)


def title_name(title: str) -> str:
    """What other texts would call the subject of "Mercury (planet)"."""
    return canonical(_QUALIFIER.sub("", html.unescape(title)) or title)


def is_identifier(entity: str) -> bool:
    """Whether it is a code, a path or an address, for which nearly the same is something else."""
    return " " not in entity and bool(re.search(r"[\d_/:@]|\w\w\.\w", entity)) and any(map(str.isalpha, entity))


def _trimmed(name: str) -> str:
    """Without the ordinary words that a sentence's capital drew in, as in "Does Acme" or "Paris I"."""
    words = _POSSESSIVE.sub("", name).split(" ")
    while words and words[0].lower() in _NOT_NAMES:
        del words[0]
    while words and words[-1] == "I":
        del words[-1]
    return " ".join(words)


def _names(text: str) -> Iterator[str]:
    for run in _NAME.findall(text):
        yield _trimmed(run)
        parts = _CONNECTORS.split(run)  # "Bank of Ireland" is one name, but "Ana and Ben" is two.
        if len(parts) > 1:
            yield from map(_trimmed, parts)


def entities(text: str) -> dict[str, str]:
    """Each entity's canonical name, with the way the text first wrote it."""
    compounds = (found for found in _COMPOUND.findall(text) if any(map(str.isalpha, found)))
    found: dict[str, str] = {}
    for written in dict.fromkeys([*compounds, *_names(text)]):
        if len(name := canonical(written)) > 1:
            found.setdefault(name, written)
    return found
