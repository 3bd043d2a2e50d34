"""The noun phrases of a clause, as entities or as values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reverie._text.graph.names import mention
from reverie._text.graph.statements import Mention
from reverie._text.graph.tagger import Tagged, is_label
from reverie._text.graph.verbs import is_finite
from reverie._text.judge.spelling import listed

#: Patterns over the tags of `tagging`.
PHRASE = re.compile(r"[dam]?(?:[Nw9]+s)?[Nw9]+")
_VALUE = re.compile(r"[damNw9](?:[damNw9spo]*[Nw9])?")
_DEFINITE = re.compile(r"N+|(?:[dm]|d?N+s)[Nw]+")
_TITLED = re.compile(r"[dm]?w*N*w+(N{2,})")
_FURTHER = re.compile(r"(?:,?&|,)(d?N+|dN*w+)(?=[,&pcr(]|$)")
_BARE_PAIR = re.compile(r"w(?:,w)*,?&w(?=c|$)")
_NAME = re.compile("N+")
#: Alone, these point back at something else, and would join records that have nothing in common.
_VAGUE = listed(
    """thing things way problem issue reason result idea point question answer rest same other former latter time fact
    lot bit part kind sort name song film album series show book band company city town team one first second people
    life world day year story title term group species episode game school population movie novel single customer
    user"""
)


@dataclass(frozen=True, slots=True)
class Phrases:
    """`speaker` is who "I" is."""

    line: Tagged
    speaker: Mention | None

    def entity(self, start: int, end: int) -> Mention | None:
        """A name, or a phrase that points at one thing."""
        line = self.line
        tags = line.tags[start:end]
        if tags == "i":
            return self.speaker
        if tags[-1] == "N" and is_label(line.word(end - 1)):
            return mention(line.word(end - 1))  # "ticket INC-7"
        if tags[0] == "m":
            return mention(f"{self.speaker.name}'s {line.written(start + 1, end)}") if self.speaker else None
        if tags[0] in "ae9" or (tags in ("w", "dw", "N") and line.word(end - 1).lower() in _VAGUE):
            return None
        return mention(line.written(start + (tags[0] == "d"), end))

    def subjects(self, start: int, end: int) -> list[Mention]:
        if titled := _TITLED.fullmatch(self.line.tags, start, end):
            start = titled.start(1)
        is_list = "&" in self.line.tags[start:end]
        spans = [run.span() for run in _NAME.finditer(self.line.tags, start, end)] if is_list else [(start, end)]
        return [entity for span in spans if (entity := self.entity(*span))]

    def objects(self, index: int, limit: int | None = None) -> Iterator[Mention | str]:
        """Entities, or else one value that keeps the words that qualify it."""
        line, tags = self.line, self.line.tags[:limit]
        if not (phrase := PHRASE.match(tags, index)):
            return
        end = phrase.end()
        if line.tag(end) in "bhie" or line.word(end) == "or" or self._has_verb(index, end):
            return
        if titled := _TITLED.fullmatch(tags, index, end):
            index = titled.start(1)  # "the singer Ana Lima"
        is_definite = _DEFINITE.fullmatch(tags, index, end) or is_label(line.word(end - 1))
        if is_definite and line.tag(end) not in "oda" and (entity := self.entity(index, end)):
            yield entity
            yield from self._further(end)
        elif (value := _VALUE.match(tags, index)) and (limit or line.tag(value.end()) not in "pbhs"):
            both = _BARE_PAIR.match(tags, index)
            yield line.written(*(both or value).span())

    def _has_verb(self, start: int, end: int) -> bool:
        """Whether it is a clause, as what follows "knows" is in "Ana knows Acme uses Redis"."""
        line = self.line
        return any(is_finite(line.word(at)) and line.tag(at + 1) in "Ndap" for at in range(start + 1, end)) and (
            line.tag(start) in "Nd"
        )

    def _further(self, index: int) -> Iterator[Mention]:
        """The rest of a list. Without an "and", a comma starts an explanation, as in "Paris, France"."""
        items = []
        while found := _FURTHER.match(self.line.tags, index):
            items.append(found.span(1))
            index = found.end()
            if "&" in found[0]:
                if not any(map(is_finite, self.line.words[found.start(1) + 1 : index])):
                    yield from (entity for span in items if (entity := self.entity(*span)))
                return
