"""The relations that a plain sentence states. One that does not fit a known pattern states none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reverie.text.graphing.names import mention, role_type, suggested
from reverie.text.graphing.statements import Mention, Triple
from reverie.text.graphing.tagging import Tagged
from reverie.text.graphing.verbs import VERBS, is_finite
from reverie.text.judging.spelling import listed

#: Patterns over the tags of `tagging`.
_LEAD_IN = re.compile(r"(?:r,?|p[dr]?9+,?|w,)*")
_SUBJECT = re.compile(r"[ie]|(?:N+,)*N+,?&N+|[dm]?(?:N+s)?[Nw][Nw9]{0,5}")
_ASIDE = re.compile(r"(?:\([^()]*\)|,(?:rwp|[dam]|w)[Nwsop9]+,)?")
_PHRASE = re.compile(r"[dam]?(?:[Nw9]+s)?[Nw9]+")
_FURTHER = re.compile(r"(?:,?&|,)(d?N+|dN*w+)(?=[,&pcr(]|$)")
_VALUE = re.compile(r"[damNw9](?:[damNw9spo]*[Nw9])?")
_ROLE_OF = re.compile(r"[da]?([wN]{1,3}?)[op](d?N+w*|dw+)(?=[,&pcr(]|$)")
_ROLE_AFTER = re.compile(r"(m|d?N+s)(w{1,3}|N)(?=[,&c]|$)")
_STATE = re.compile(r"(p?w|pdw|)([po])(?=d?N|dw)")
_CLASS = re.compile(r"a([Nw9]*w|N+)(?=[,&pcro(]|$)")
_WHOLE_NAME = re.compile("d?N+")
_MOST_SUBJECT_WORDS = 10
_VAGUE = listed(
    """thing things way problem issue reason result idea point question answer rest same other former latter time fact
    lot bit part kind sort name song film album series show book band company city town team one first second"""
)
#: Nouns that say the thing is not so, or not any more.
_UNREAL = listed("former fake potential possible prospective future ex would-be")
_TAKES_BOTH = listed("migrates moves switches relocates upgrades renames")
_PERSONAL = listed("works_at works_for lives_in reports_to born_in married_to married studies_at studied_at speaks")
_OBJECT_TYPES = {
    **dict.fromkeys(listed("works_at works_for worked_at worked_for studies_at studied_at acquired"), "organization"),
    **dict.fromkeys(listed("lives_in lived_in born_in based_in located_in headquartered_in died_in"), "place"),
    **dict.fromkeys(listed("reports_to married_to married founded_by directed_by written_by led_by"), "person"),
}
_OFFICES = listed("ceo_of cto_of cfo_of coo_of founder_of")


@dataclass(frozen=True, slots=True)
class Clause:
    """Reads one clause. `speaker` is who "I" is."""

    line: Tagged
    speaker: Mention | None

    def triples(self) -> Iterator[Triple]:
        tags = self.line.tags
        start = found.end() if (found := _LEAD_IN.match(tags)) else 0
        for end in range(start + 1, min(len(tags), start + _MOST_SUBJECT_WORDS)):
            if not _SUBJECT.fullmatch(tags, start, end):
                continue
            verb = aside.end() if (aside := _ASIDE.match(tags, end)) else end
            verb = self._past_adverbs(verb)
            if self._is_verb(verb, start, end):
                yield from map(_typed, self._statement(start, end, verb))
                return
            if is_finite(self._word(end)) and self._word(end) not in VERBS and tags[end - 1] == "N":
                return

    def _word(self, index: int) -> str:
        return self.line.words[index] if index < len(self.line.words) else ""

    def _tag(self, index: int) -> str:
        return self.line.tags[index : index + 1] or "$"

    def _past_adverbs(self, index: int) -> int:
        while self._tag(index) == "r":
            index += 1
        return index

    def _joined(self, start: int, end: int) -> str:
        return "_".join(self.line.words[start:end]).lower().replace("-", "_")

    def _is_verb(self, index: int, start: int, end: int) -> bool:
        if self._tag(index) in "bh":
            return True
        verb, following = VERBS.get(self._word(index)), self._word(index + 1)
        if verb is None or verb.form == "ing" or self._tag(index + 1) in "bho":
            return False
        if is_finite(following) and (following in VERBS or self._tag(index + 1) == "x"):
            return False  # A noun, as in "the sales reports contain".
        tags = self.line.tags[start:end]
        is_plural = tags in "ie" or "&" in tags or (tags[-1] == "w" and self._word(end - 1).endswith("s"))
        if verb.form == "base":
            return is_plural
        # "The files stored in S3 are large" has its verb later.
        return not re.match(r"[^c&,]*[bh]", self.line.tags[index:])

    def _entity(self, start: int, end: int) -> Mention | None:
        """A name, or a phrase that points at one thing."""
        tags, text = self.line.tags[start:end], self.line.written(start, end)
        if tags == "i":
            return self.speaker
        if tags[0] == "m":
            return mention(f"{self.speaker.name}'s {text[3:]}") if self.speaker else None
        if tags[0] in "ae9" or (tags in ("w", "dw") and self._word(end - 1).lower() in _VAGUE):
            return None
        return mention(text)

    def _subjects(self, start: int, end: int) -> list[Mention]:
        if "&" in self.line.tags[start:end]:
            spans = [run.span() for run in re.compile("N+").finditer(self.line.tags, start, end)]
        else:
            spans = [(start, end)]
        return [entity for span in spans if (entity := self._entity(*span))]

    def _statement(self, start: int, end: int, verb: int) -> Iterator[Triple]:
        if self._tag(start) == "e":
            yield from self._our_choice(verb)
            return
        owned = _ROLE_AFTER.fullmatch(self.line.tags, start, end)
        if (
            owned
            and self._word(verb) in ("is", "are")
            and self._word(verb + 1) not in VERBS
            and self._tag(verb + 1) != "a"
        ):
            yield from self._attribute(owned, self._past_adverbs(verb + 1))
            return
        for subject in self._subjects(start, end):
            yield from self._predicate(subject, verb)
            for joint in re.compile("&r?(?=[wbh])").finditer(self.line.tags, verb):
                further = VERBS.get(self._word(joint.end()))
                is_same_clause = not re.search("[cx]", self.line.tags[verb : joint.start()])
                if is_same_clause and further and further.form == "present" and self._tag(joint.end() + 1) in "Ndp":
                    yield from self._predicate(subject, joint.end())

    def _our_choice(self, verb: int) -> Iterator[Triple]:
        """ "We" is nobody in particular, but "we use X for Y" says that Y uses X."""
        verb = self._past_adverbs(verb + (self._tag(verb) == "b"))
        found = re.compile(r"w(d?N+)p(d[Nw]+|N+w*)(?=[,c]|$)").match(self.line.tags, verb)
        if found and self._word(verb) in ("use", "using", "chose") and self._word(found.end(1)) in ("for", "in"):
            user, used = self._entity(*found.span(2)), self._entity(*found.span(1))
            if user and used:
                yield Triple(user, "uses", used)

    def _owner(self, found: re.Match[str]) -> Mention | None:
        return self.speaker if found[1] == "m" else self._entity(found.start(1), found.end(1) - 1)

    def _attribute(self, owned: re.Match[str], index: int) -> Iterator[Triple]:
        """ "Acme's CEO is Dana" is stored as "Dana is the CEO of Acme" is."""
        if not (owner := self._owner(owned)):
            return
        role = self._joined(*owned.span(2))
        if self._tag(index) == "p" and (value := _VALUE.match(self.line.tags, index + 1)):
            yield Triple(owner, role, self.line.written(index, value.end()))
        for target in self._objects(index):
            yield Triple(target, f"{role}_of", owner) if isinstance(target, Mention) else Triple(owner, role, target)

    def _predicate(self, subject: Mention, index: int) -> Iterator[Triple]:
        first = index
        while self._tag(index) in "bhr":
            index += 1
        helpers = self.line.tags[first:index]
        was = self._word(first) in ("was", "were", "had")
        word, verb = self._word(index), VERBS.get(self._word(index))
        if verb and not helpers:
            yield from self._complements(subject, word if verb.form == "past" else verb.present, index + 1)
        elif verb and verb.form == "ing" and "b" in helpers:
            yield from () if was else self._complements(subject, verb.present, index + 1)
        elif verb and (verb.form == "past" or word in ("run", "read")):
            if "b" not in helpers or self._tag(index + 1) == "p":
                yield from self._complements(subject, word, index + 1)
        elif "b" in helpers:
            yield from self._description(subject, index, "was_" if was else "")
        elif self._tag(index) in "a9Nd":
            yield from self._complements(subject, "had" if was else "has", index)

    def _description(self, subject: Mention, index: int, tense: str) -> Iterator[Triple]:
        tags = self.line.tags
        if self._word(index + 1) in _UNREAL or self._word(index) == "short":
            return
        if (found := _ROLE_AFTER.match(tags, index)) and (owner := self._owner(found)):
            yield Triple(subject, f"{tense}{self._joined(*found.span(2))}_of", owner)
        elif self._tag(index) in "da" and (found := _ROLE_OF.match(tags, index)) and self._is_role(found):
            role = self._joined(found.start(1), found.end(1) + 1)
            yield from (Triple(subject, tense + role, target) for target in self._objects(found.start(2)))
        elif found := _CLASS.match(tags, index):
            end = next(
                (at for at in range(index + 2, found.end()) if self._is_participle(at, found.end())), found.end()
            )
            if self._tag(end) == "o" and (value := _VALUE.match(tags, index)):
                end = value.end()
            noun = self.line.written(index + 1, end)
            yield Triple(suggested(subject.name, role_type(noun)), "was_a" if tense else "is_a", noun)
            if self._word(end) in VERBS and self._tag(end + 1) == "p":
                yield from self._complements(subject, self._word(end), end + 1)
        elif found := _STATE.match(tags, index):
            state = self._joined(index, found.end())
            predicate = tense + (state if found[1] else f"is_{state}" if not tense else state)
            yield from (Triple(subject, predicate, target) for target in self._objects(found.end()))
        elif not tense and (found := re.compile(r"9[9Nw]*(?=[,c]|$)|w{1,2}(?=c|$)").match(tags, index)):
            yield Triple(subject, "is", self.line.written(*found.span()))

    def _is_role(self, found: re.Match[str]) -> bool:
        """In "a film directed by Ana" and "a town in Peru" the noun is a class, not a role."""
        link, last = self._word(found.end(1)), self._word(found.end(1) - 1)
        is_open = link in ("of", "at") or (link == "for" and self._tag(found.start()) == "d")
        return (
            is_open and not is_finite(last) and last not in VERBS.keys() - {"lead", "head", "chair", "coach", "partner"}
        )

    def _is_participle(self, index: int, end: int) -> bool:
        word = self._word(index)
        is_past = word.endswith(("ed", "ing")) or (word in VERBS and VERBS[word].form == "past")
        return self._tag(index) == "w" and is_past and index == end - 1 and self._tag(end) in "p&"

    def _complements(self, subject: Mention, verb: str, index: int) -> Iterator[Triple]:
        index = self._past_adverbs(index)
        if self._tag(index) != "p":
            yield from (Triple(subject, verb, target) for target in self._objects(index))
            return
        is_move = verb in VERBS and VERBS[verb].present in _TAKES_BOTH
        while self._tag(index) == "p" and (phrase := _PHRASE.match(self.line.tags, index + 1)):
            link = self._word(index)
            if link == "to" and self._tag(index + 1) == "w":  # An infinitive, as in "used to live".
                return
            following = self._word(phrase.end())
            is_date = following in ("in", "on") and self._tag(phrase.end() + 1) == "9" and link == "by"
            goes_on = is_date or (is_move and following in ("from", "to"))
            for target in self._objects(index + 1, phrase.end() if goes_on else None):
                yield Triple(subject, f"{verb}_{link}", target)
            if not goes_on:
                return
            index = phrase.end()

    def _objects(self, index: int, limit: int | None = None) -> Iterator[Mention | str]:
        """Entities, or else one value that keeps the words that qualify it."""
        tags = self.line.tags[:limit]
        if not (phrase := _PHRASE.match(tags, index)):
            return
        end = phrase.end()
        if self._tag(end) in "bhie" or self._word(end) == "or":
            return
        if titled := re.compile(r"[dw]w*N*w+(N{2,})").fullmatch(tags, index, end):
            index = titled.start(1)  # "the singer Ana Lima"
        is_definite = (tags[index] in "dmN" and "9" not in phrase[0]) or bool(_WHOLE_NAME.fullmatch(tags, index, end))
        if is_definite and self._tag(end) not in "oda" and (entity := self._entity(index, end)):
            yield entity
            yield from self._further(end)
        elif (value := _VALUE.match(tags, index)) and self._tag(value.end()) not in "pbh":
            yield self.line.written(*value.span())

    def _further(self, index: int) -> Iterator[Mention]:
        """The rest of a list. Without an "and", a comma starts an explanation, as in "Paris, France"."""
        items = []
        while found := _FURTHER.match(self.line.tags, index):
            items.append(found.span(1))
            index = found.end()
            if "&" in found[0]:
                if not any(map(is_finite, self.line.words[found.start(1) + 1 : index])):
                    yield from (entity for span in items if (entity := self._entity(*span)))
                return


def _typed(triple: Triple) -> Triple:
    """With the types that the predicate implies for names that show none."""
    subject, predicate, target = triple.subject, triple.predicate, triple.object
    role = role_type(predicate[:-3]) if predicate.endswith(("_of", "_at")) else None
    if subject.type == "thing" and subject.name[0].isupper():
        subject = mention(subject.name, "person" if predicate in _PERSONAL else role)
    if isinstance(target, Mention) and target.type == "thing" and target.name[0].isupper():
        target = mention(target.name, "organization" if predicate in _OFFICES else _OBJECT_TYPES.get(predicate))
    return Triple(subject, predicate, target)
