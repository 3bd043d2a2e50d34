"""The verdict on a pair of facts."""

from typing import Literal

from reverie.text.terms import STOP_WORDS, stem, tokens

Verdict = Literal["same", "replaces", "conflicts", "apart"]

_CHANGES = frozenset({"migrated", "moved", "switched", "dropped", "longer", "now", "changed"})
_CLOSE = 0.5


def _words(text: str) -> list[str]:
    return [stem(word) for word in tokens(text) if word.lower() not in STOP_WORDS]


def announces_change(text: str) -> bool:
    """Whether a text says that something has changed."""
    return not _CHANGES.isdisjoint(tokens(text.lower()))


def could_replace(older: str, newer: str) -> bool:
    """Whether the two are about the same thing."""
    return _words(older)[:1] == _words(newer)[:1]


def judge(older: str, newer: str, closeness: float | None = None) -> Verdict:
    """How `newer` bears on `older`."""
    if tokens(older) == tokens(newer):
        return "same"
    if not announces_change(newer):
        return "apart"
    if _words(older)[:1] == _words(newer)[:1] != []:
        return "replaces"
    return "conflicts" if closeness is not None and closeness >= _CLOSE else "apart"
