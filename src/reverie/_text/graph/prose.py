"""The relations that a plain clause states. One that does not fit a known pattern states none.

The noun phrases of a clause, as entities or as values.

The other names that a sentence gives for a thing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reverie._text.graph.names import Mention, Triple, mention, role_type, suggested
from reverie._text.graph.tagger import ATTITUDES, VERBS, Tagged, Verb, guessed, is_finite, is_label
from reverie._text.judge.vocabulary import listed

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


#: Patterns over the tags of `tagging`.
_LEAD_IN = re.compile(r"(?:r,?|p[dr]?9+,?)*")
_SUBJECT = re.compile(r"[ie]|(?:N+,)*N+,?&N+|[dm]?(?:N+s)?[Nw][Nw9]{0,5}")
_ROLE_FIRST = re.compile(r"d(w{1,3}|N)[op](d?N+|d[Nw]{1,4})br*(?=N+(?:[,c]|$))")
_ASIDE = re.compile(r"(?:\([^()]*\)|,(?:rwp|[dam]|w)[Nwsop9]+,)?r*")
_ROLE_OF = re.compile(r"[da]?([wN]{1,4}?)[op](d?N+w*|dw+)(?=[,&pcr(]|$)")
_ROLE_AFTER = re.compile(r"(m|d?N+s)(w{1,3}|N)(?=[,&c]|$)")
_STATE = re.compile(r"(p?w|pdw|)[po](?=d?N|dw)")
_CLASS = re.compile(r"a([Nw9]*w|N+)(?=[,&pcro(]|$)")
_QUALITY = re.compile(r"9[9Nw]*(?=c|$)|w{1,2}(?=c|$)")
_CHOICE = re.compile(r"b?r*(w)(d?N+)p(d[Nw]+|N+w*)(?=[,c]|$)")
_FURTHER_VERB = re.compile(r"&r?(?=w[Ndp])")
_LATER_VERB = re.compile(r"[^c&,]*[bh]")
_VERB_PHRASE = re.compile(r"w{1,2}p(?=(?:d?N+|d[Nw]w)(?:[,c&]|$))")
_MOST_SUBJECT_WORDS = 10
#: These say that the thing is not so, or not any more.
_UNREAL = listed("former fake potential possible prospective future ex would-be likely unlikely candidate")
_MOVES = listed("migrates moves switches relocates upgrades renames")
_ROLE_VERBS = listed("lead head chair coach partner host mentor")
_PERSONAL = listed("works_at works_for lives_in reports_to born_in married_to married studies_at studied_at speaks")
_OFFICES = "ceo_of cto_of cfo_of coo_of founder_of"
_OBJECT_TYPES = {
    **dict.fromkeys(
        listed(f"works_at works_for worked_at worked_for studies_at studied_at {_OFFICES}"), "organization"
    ),
    **dict.fromkeys(listed("lives_in lived_in born_in based_in located_in headquartered_in died_in"), "place"),
    **dict.fromkeys(listed("reports_to married_to married founded_by directed_by written_by led_by"), "person"),
}


def triples(line: Tagged, speaker: Mention | None) -> Iterator[Triple]:
    return map(_typed, _Clause(line, speaker).triples())


class _Clause(Phrases):
    def triples(self) -> Iterator[Triple]:
        line, tags = self.line, self.line.tags
        start = found.end() if (found := _LEAD_IN.match(tags)) else 0
        if (found := _ROLE_FIRST.match(tags, start)) and (owner := self.entity(*found.span(2))):
            yield from self._attribute(owner, found.span(1), found.end(), line.word(found.end(2)))
            return
        for end in range(start + 1, min(len(tags), start + _MOST_SUBJECT_WORDS)):
            if line.word(end - 1) in ATTITUDES:
                return
            if not _SUBJECT.fullmatch(tags, start, end):
                continue
            verb = aside.end() if (aside := _ASIDE.match(tags, end)) else end
            if self._is_verb(verb, start, end):
                yield from self._statement(start, end, verb)
                return
            if is_finite(line.word(end)) and line.word(end) not in VERBS and tags[end - 1] == "N":
                return

    def _verb(self, index: int) -> Verb | None:
        """An unlisted word passes for a verb only just before an object, where a noun would not stand."""
        word = self.line.word(index)
        return VERBS.get(word) or (guessed(word) if self.line.tags[index : index + 2] in ("wd", "wa", "wN") else None)

    def _is_verb(self, index: int, start: int, end: int) -> bool:
        line, tags = self.line, self.line.tags[start:end]
        if line.tag(index) in "bh":
            return True
        verb, following = self._verb(index), line.word(index + 1)
        if verb is None or verb.form == "ing" or line.tag(index + 1) in "bho":
            return False
        if is_finite(following) and (following in VERBS or line.tag(index + 1) == "x"):
            return False  # A noun, as in "the sales report contains".
        if verb.form == "past" and (following == "by" or line.word(index) in ("based", "located", "known", "born")):
            return False  # With no "is", it only describes the noun before it.
        if _LATER_VERB.match(line.tags, index):  # "The files stored in S3 are large"
            return False
        is_plural = tags in "ie" or "&" in tags or (tags[-1] == "w" and line.word(end - 1).endswith("s"))
        return verb.form != "base" or is_plural

    def _statement(self, start: int, end: int, verb: int) -> Iterator[Triple]:
        line = self.line
        owned = _ROLE_AFTER.fullmatch(line.tags, start, end)
        after = line.past_adverbs(verb + 1)
        if line.tag(start) == "e":
            yield from self._our_choice(verb)
        elif owned and line.tag(verb) == "b" and line.tag(after + (line.tag(after) == "p")) in "N9":
            if owner := self._owner(owned):
                yield from self._attribute(owner, owned.span(2), after, line.word(verb))
        else:
            for subject in self.subjects(start, end):
                stated = list(self._predicate(subject, verb))
                yield from stated
                for joint in _FURTHER_VERB.finditer(line.tags, verb) if stated else ():
                    further = VERBS.get(line.word(joint.end()))
                    agrees = further and further.form == ("base" if line.tag(start) == "i" else "present")
                    if agrees and not {"c", "x"} & set(line.tags[verb : joint.start()]):
                        yield from self._predicate(subject, joint.end())

    def _our_choice(self, verb: int) -> Iterator[Triple]:
        """Nobody in particular is "we", but "we use X for Y" says that Y uses X."""
        line, found = self.line, _CHOICE.match(self.line.tags, verb)
        if not found or line.word(verb) == "were" or line.word(found.start(1)) not in ("use", "using", "chose"):
            return
        user, used = self.entity(*found.span(3)), self.entity(*found.span(2))
        if user and used and line.word(found.end(2)) == "for":
            yield Triple(user, "uses", used)

    def _owner(self, found: re.Match[str]) -> Mention | None:
        return self.speaker if found[1] == "m" else self.entity(found.start(1), found.end(1) - 1)

    def _attribute(self, owner: Mention, span: tuple[int, int], index: int, verb: str) -> Iterator[Triple]:
        """The same relation for "Acme's CEO is Dana" as for "Dana is the CEO of Acme"."""
        role = ("was_" if verb in ("was", "were") else "") + self.line.joined(*span)
        if self.line.tag(index) == "p":
            yield from self._related(owner, f"{role}_{self.line.word(index)}", index + 1)
        for target in self.objects(index):
            yield Triple(target, f"{role}_of", owner) if isinstance(target, Mention) else Triple(owner, role, target)

    def _predicate(self, subject: Mention, first: int) -> Iterator[Triple]:
        line, index = self.line, first
        while line.tag(index) in "bhr":
            index += 1
        helpers, was = line.tags[first:index], line.word(first) in ("was", "were", "had")
        word, verb = line.word(index), self._verb(index)
        if verb and not helpers:
            yield from self._complements(subject, word if verb.form == "past" else verb.present, index + 1)
        elif verb and verb.form == "ing" and "b" in helpers:
            if not was and verb.present not in _MOVES:  # "Is moving to" is a plan.
                yield from self._complements(subject, verb.present, index + 1)
        elif verb and (verb.form == "past" or word in ("run", "read")):
            if "b" not in helpers or line.tag(index + 1) in "pr":
                yield from self._complements(subject, word, index + 1)
        elif "b" in helpers:
            yield from self._description(subject, index, "was_" if was else "")
        elif line.tag(index) in "a9Nd":
            yield from self._complements(subject, "had" if was else "has", index)

    def _description(self, subject: Mention, index: int, tense: str) -> Iterator[Triple]:
        line, tags, word = self.line, self.line.tags, self.line.word(index)
        if _UNREAL & {word, line.word(index + 1)} or word in ATTITUDES or word.endswith("ing") or word == "short":
            return
        if (found := _ROLE_AFTER.match(tags, index)) and (owner := self._owner(found)):
            yield Triple(subject, f"{tense}{line.joined(*found.span(2))}_of", owner)
        elif tags[index:][:1] in "daN" and (found := _ROLE_OF.match(tags, index)) and self._is_role(found):
            role = line.joined(found.start(1), found.end(1) + 1)
            yield from self._related(subject, tense + role, found.start(2))
        elif found := _CLASS.match(tags, index):
            end = found.end()
            if end - index > 2 and line.tag(end) in "p&," and _is_participle(line.word(end - 1)):
                end -= 1
            noun = line.written(index + 1, end)
            # Before a comma it may be the first of several adjectives.
            if line.tag(end) != "o" and (line.tag(end) != "," or role_type(noun) or line.tag(end + 1) not in "wN"):
                yield Triple(suggested(subject.name, role_type(noun)), "was_a" if tense else "is_a", noun)
            if line.word(end) in VERBS and line.tag(end + 1) == "p":
                yield from self._complements(subject, line.word(end), end + 1)
        elif found := _STATE.match(tags, index):
            lead = tense or ("" if found[1] else "is_")
            yield from self._related(subject, lead + line.joined(index, found.end()), found.end())
        elif word == "allergic" and line.word(index + 1) == "to":
            yield from self._related(subject, f"{tense}allergic_to", index + 2)
        elif not tense and subject.name != subject.name.lower() and (found := _QUALITY.match(tags, index)):
            yield Triple(subject, "is", line.written(*found.span()))

    def _is_role(self, found: re.Match[str]) -> bool:
        """In "a firm based at Heathrow" and "a town in Peru" the noun is a class, not a role."""
        link, last = self.line.word(found.end(1)), self.line.word(found.end(1) - 1)
        is_open = link in ("of", "at") or (link == "for" and self.line.tag(found.start()) == "d")
        return is_open and not _is_participle(last) and (last not in VERBS or last in _ROLE_VERBS)

    def _complements(self, subject: Mention, verb: str, index: int) -> Iterator[Triple]:
        line = self.line
        index = line.past_adverbs(index)
        if found := _VERB_PHRASE.match(line.tags, index):  # "stores data in S3"
            yield from self._related(subject, f"{verb}_{line.joined(*found.span())}", found.end())
        elif line.tag(index) != "p":
            yield from self._related(subject, verb, index)
        is_move = verb in VERBS and VERBS[verb].present in _MOVES
        while line.tag(index) == "p" and (phrase := PHRASE.match(line.tags, index + 1)):
            link, end = line.word(index), phrase.end()
            if link == "to" and line.tag(index + 1) == "w":  # An infinitive, as in "used to live".
                return
            following = line.word(end)
            goes_on = (
                (link == "by" and following in ("in", "on") and line.tag(end + 1) == "9")
                or (is_move and following in ("from", "to"))
                or (verb in ("works", "worked") and {link, following} in ({"as", "at"}, {"as", "for"}))
                or (verb in ("founded", "born") and line.tag(end) == "p" and following in ("in", "on", "by"))
            )
            yield from self._related(subject, f"{verb}_{link}", index + 1, end if goes_on else None)
            if not goes_on:
                return
            index = end

    def _related(self, subject: Mention, predicate: str, index: int, limit: int | None = None) -> Iterator[Triple]:
        return (Triple(subject, predicate, target) for target in self.objects(index, limit))


def _is_participle(word: str) -> bool:
    return word.endswith(("ed", "ing")) or (word in VERBS and VERBS[word].form == "past")


def _typed(triple: Triple) -> Triple:
    """With the types that the predicate implies for names that show none."""
    subject, predicate, target = triple.subject, triple.predicate, triple.object
    role = role_type(predicate[:-3]) if predicate.endswith(("_of", "_at")) else None
    if subject.type == "thing" and not subject.name[:1].islower():
        subject = mention(subject.name, "person" if predicate in _PERSONAL else role)
    if isinstance(target, Mention) and target.type == "thing" and not target.name[:1].islower():
        target = mention(target.name, _OBJECT_TYPES.get(predicate))
    return Triple(subject, predicate, target)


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
