"""Telling when two texts say the same thing in nearly the same words."""

import re

# Likeness is no test: one word can turn "approved" into "rejected". Only these, which never do, may differ.
_FILLERS = frozenset({"a", "an", "the", "our", "is", "are", "also", "just", "really", "actually", "please"})
# Words, numbers with their sign and separators, and symbols. Punctuation that only ends a clause is skipped.
_PART = re.compile(r"""-?[.,]?\d+(?:[.,:]\d+)*|\w+|!(?=[=\w])|[^\w\s.,;:!"'“”‘’…。，、！–—-]""")
_SENTENCE_END = (".", "!", "?")
# Past this, texts must be identical, which keeps the cost for a very long one small.
_COMPARED_CHARACTERS = 4000


def gist(text: str) -> tuple[str, ...]:
    """A key that ignores case, spacing, punctuation and filler words, and keeps every other word in its order."""
    head = text[:_COMPARED_CHARACTERS]
    parts = [
        part[0].casefold()
        for part in _PART.finditer(head)
        if part[0].casefold() not in _FILLERS or _may_be_a_name(part[0], head[: part.start()])
    ]
    return (*parts, text[_COMPARED_CHARACTERS:]) if parts else (text,)


def _may_be_a_name(word: str, before: str) -> bool:
    """As in "Gate A" or "Dr An"."""
    return not word.islower() and bool(before.strip()) and not before.rstrip().endswith(_SENTENCE_END)
