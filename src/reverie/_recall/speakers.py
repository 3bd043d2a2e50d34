"""Putting a question about a speaker as they would ask it: "What is my dog called?" for "What is Ana's dog called?".

People say "I" of themselves. Their name stands in the greetings of others, and a vector of it would find those.
"""

import re
from collections.abc import Sequence
from itertools import islice

from reverie._recall.question import Question
from reverie._recall.signals import name_terms
from reverie._store import keywords
from reverie._store.records import UNRESTRICTED
from reverie._store.selection import Search, Selection

#: Each takes a query.
_MOST_NAMES = 3
#: A name is a speaker's if they said a quarter of the latest records that have it. With fewer, it is mostly told of.
_LATEST, _SPOKEN_SHARE = 16, 0.25


def speakers(question: Question, searches: Sequence[Search], reach: Selection = UNRESTRICTED) -> list[str]:
    """The names in a question that are those of speakers, as it wrote them."""
    return [name for name in islice(question.entities.values(), _MOST_NAMES) if _speaks(name, searches, reach)]


def _speaks(name: str, searches: Sequence[Search], reach: Selection) -> bool:
    if not (own := name_terms(name)):
        return False
    latest = [who for search in searches for who in keywords.latest_speakers(search, reach, min(own), _LATEST)]
    spoken = sum(own <= name_terms(speaker) for speaker in latest if speaker)
    return spoken > 0 and spoken >= _SPOKEN_SHARE * len(latest)


def wordings(text: str, names: Sequence[str]) -> list[str]:
    """The text, and its first-person form if that differs. Alone, that one would miss facts told of the speaker."""
    voiced = text
    for name in sorted(names, key=len, reverse=True):
        voiced = re.sub(rf"(?<!\w){re.escape(name)}(['’]s)?(?!\w)", lambda found: "my" if found[1] else "I", voiced)
    return list(dict.fromkeys([text, voiced]))
