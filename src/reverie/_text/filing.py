"""Checks on the scope and categories that a model suggests for a text."""

import re
from collections.abc import Sequence
from functools import cache

from reverie._text.redaction.redact import redact
from reverie._text.terms import stem
from reverie._text.topics import TOPICS

_MOST_CATEGORIES = _MOST_SEGMENTS = 3
#: One or two words. Small models copy longer phrases from their instructions.
_LABEL = re.compile(r"[^\W\d_]\w{1,23}(?:[ -]\w{1,24})?")
_WORD = re.compile(r"[^\W_]+")


def _stems(text: str) -> set[str]:
    return set(map(stem, _WORD.findall(text)))


@cache
def _general() -> set[str]:
    return _stems(" ".join([*TOPICS, *TOPICS.values()]))


def _is_label(label: str) -> bool:
    return bool(_LABEL.fullmatch(label)) and not redact(label)[1]


def checked_scope(path: str, text: str, home: str) -> str | None:
    """A scope below `home`, made of general words and the text's own.

    Any other word may name someone else: their view would then reach the text, or their name outlive their erasure.
    """
    base = home.rstrip("/")
    segments = path.removeprefix(f"{base}/").strip("/").lower().replace(" ", "-").split("/")
    if len(segments) > _MOST_SEGMENTS or not all(map(_is_label, segments)):
        return None
    return "/".join([base, *segments]) if _stems(" ".join(segments)) - _general() <= _stems(text) else None


def checked_categories(labels: Sequence[str], text: str, prompt: str) -> list[str]:
    """Those that take no telling word from another text in the prompt, which may be forgotten before this one."""
    foreign = _stems(prompt) - _stems(text) - _general()
    kept = (label.lower() for label in labels if _is_label(label) and foreign.isdisjoint(_stems(label)))
    return list(dict.fromkeys(kept))[:_MOST_CATEGORIES]
