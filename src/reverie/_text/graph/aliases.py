"""The other names that a sentence gives for a thing."""

import re
from collections.abc import Iterator

from reverie._text.graph.names import mention
from reverie._text.graph.statements import Mention
from reverie._text.graph.tagger import Tagged

_LINK = re.compile(
    r"(?:[,(] )?(?:is )?(?:(?:also|better|commonly) known as|also called|aka|a\.k\.a\.?|short for|stands for)(?: the)?"
    r"|[,(] known as(?: the)?"
)
#: A name or an opening phrase, the words after it, and the next name.
_PAIR = re.compile(r"(?<!N)(N+|(?<=\Ad)w{1,3})(?=([,(]?[brwpd]{0,5})(N+)(?:[,)cbhr]|$|(w)))")


def aliases(line: Tagged) -> Iterator[tuple[Mention, Mention]]:
    for found in _PAIR.finditer(line.tags):
        if not found[2]:
            continue
        first, second = line.written(*found.span(1)), line.written(*found.span(3))
        is_bracketed = found[2] == "(" and line.tags.startswith(")", found.end(3))
        # In "Ana of Acme, also known as Annie" the other name could be either's.
        is_clear = line.tags[: found.start()] in ("", "d") or line.tags[found.start() - 1] not in "pos"
        is_said = is_clear and not found[4] and _LINK.fullmatch(" ".join(line.words[slice(*found.span(2))]))
        if is_said or (is_bracketed and (_abbreviates(first, second) or _abbreviates(second, first))):
            yield mention(first), mention(second)


def _abbreviates(short: str, name: str) -> bool:
    words = re.split(r"[ -]", name)
    initials = ("".join(word[:1] for word in words).upper(), "".join(word[0] for word in words if word[:1].isupper()))
    return len(words) > 1 and short.replace(".", "") in initials
