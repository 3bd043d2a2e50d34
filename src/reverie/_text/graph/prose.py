"""Extracts relations and aliases from tagged English clauses. A clause that fits no known pattern yields nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reverie._text.graph.names import Mention, Triple, mention, mention_with_hint, role_type
from reverie._text.graph.tagger import NON_FACTUAL_VERBS, VERBS, Tagged, Verb, guess_verb, is_finite, is_label
from reverie._text.terms import listed

# These patterns match strings of tags, which `tagger` defines.
_PHRASE = re.compile(r"[dam]?(?:[Nw9]+s)?[Nw9]+")
_VALUE = re.compile(r"[damNw9](?:[damNw9spo]*[Nw9])?")
_DEFINITE = re.compile(r"N+|(?:[dm]|d?N+s)[Nw]+")  # "Acme", "the billing service"
_TITLED = re.compile(r"[dm]?w*N*w+(N{2,})")  # "the singer Ana Lima"
_NEXT_LIST_ITEM = re.compile(r"(?:,?&|,)(d?N+|dN*w+)(?=[,&pcr(]|$)")
_WORD_LIST = re.compile(r"w(?:,w)*,?&w(?=c|$)")  # "tea, coffee and juice"
_NAME = re.compile("N+")

_LEAD_IN = re.compile(r"(?:r,?|p[dr]?9+,?)*")  # "Recently,", "In 2020,"
_SUBJECT = re.compile(r"[ie]|(?:N+,)*N+,?&N+|[dm]?(?:N+s)?[Nw][Nw9]{0,5}")
_ROLE_FIRST = re.compile(r"d(w{1,3}|N)[op](d?N+|d[Nw]{1,4})br*(?=N+(?:[,c]|$))")  # "The CEO of Acme is"
_PARENTHETICAL = re.compile(r"(?:\([^()]*\)|,(?:rwp|[dam]|w)[Nwsop9]+,)?r*")  # ", our supplier,"
_ROLE_OF = re.compile(r"[da]?([wN]{1,4}?)[op](d?N+w*|dw+)(?=[,&pcr(]|$)")  # "the CEO of Acme"
_OWNED_ROLE = re.compile(r"(m|d?N+s)(w{1,3}|N)(?=[,&c]|$)")  # "Acme's CEO", "my dentist"
_STATE = re.compile(r"(p?w|pdw|)[po](?=d?N|dw)")  # "responsible for"
_CLASS = re.compile(r"a([Nw9]*w|N+)(?=[,&pcro(]|$)")  # "a small town"
_QUALITY = re.compile(r"9[9Nw]*(?=c|$)|w{1,2}(?=c|$)")  # "slow", "40 years old"
_USE_FOR = re.compile(r"b?r*(w)(d?N+)p(d[Nw]+|N+w*)(?=[,c]|$)")  # "use Redis for the cache"
_FURTHER_VERB = re.compile(r"&r?(?=w[Ndp])")  # "and uses"
_LATER_VERB = re.compile(r"[^c&,]*[bh]")
_OBJECT_AND_PREPOSITION = re.compile(r"w{1,2}p(?=(?:d?N+|d[Nw]w)(?:[,c&]|$))")

_MOST_SUBJECT_WORDS = 10
#: On their own these nouns refer back to something else. As entities they would link unrelated records.
_VAGUE = listed(
    """thing things way problem issue reason result idea point question answer rest same other former latter time fact
    lot bit part kind sort name song film album series show book band company city town team one first second people
    life world day year story title term group species episode game school population movie novel single customer
    user"""
)
#: Adjectives that make a description untrue, as in "a former pilot".
_NEGATING_ADJECTIVES = listed("former fake potential possible prospective future ex would-be likely unlikely candidate")
_MOVES = listed("migrates moves switches relocates upgrades renames")
_ROLE_VERBS = listed("lead head chair coach partner host mentor")
_PERSONAL = listed("works_at works_for lives_in reports_to born_in married_to married studies_at studied_at speaks")
_OBJECT_TYPES = {
    **dict.fromkeys(listed("works_at works_for worked_at worked_for studies_at studied_at"), "organization"),
    **dict.fromkeys(listed("ceo_of cto_of cfo_of coo_of founder_of"), "organization"),
    **dict.fromkeys(listed("lives_in lived_in born_in based_in located_in headquartered_in died_in"), "place"),
    **dict.fromkeys(listed("reports_to married_to married founded_by directed_by written_by led_by"), "person"),
}

_ALIAS_LINK = re.compile(
    r"(?:[,(] )?(?:is )?(?:(?:also|better|commonly) known as|also called|aka|a\.k\.a\.?|short for|stands for)(?: the)?"
    r"|[,(] known as(?: the)?"
)
#: A name or an opening phrase, the words after it, and the next name.
_ALIAS_PAIR = re.compile(r"(?<!N)(N+|(?<=\Ad)w{1,3})(?=([,(]?[brwpd]{0,5})(N+)(?:[,)cbhr]|$|(w)))")


def triples(line: Tagged, speaker: Mention | None) -> Iterator[Triple]:
    """Yield the relations that the tagged clause `line` states. `speaker` is the person that "I" refers to."""
    return map(_infer_types, _Clause(line, speaker).triples())


def aliases(line: Tagged) -> Iterator[tuple[Mention, Mention]]:
    """Yield the pairs of names that `line` gives for one thing, by a phrase like "also known as" or an abbreviation."""
    for found in _ALIAS_PAIR.finditer(line.tags):
        if not found[2]:
            continue
        first, second = line.span_text(*found.span(1)), line.span_text(*found.span(3))
        is_bracketed = found[2] == "(" and line.tags.startswith(")", found.end(3))
        # In "Ana of Acme, also known as Annie" the other name could be either's.
        is_clear = line.tags[: found.start()] in ("", "d") or line.tags[found.start() - 1] not in "pos"
        is_stated = is_clear and not found[4] and _ALIAS_LINK.fullmatch(" ".join(line.words[slice(*found.span(2))]))
        if is_stated or (is_bracketed and (_abbreviates(first, second) or _abbreviates(second, first))):
            yield mention(first), mention(second)


@dataclass(frozen=True, slots=True)
class _NounPhrases:
    """Reads the noun phrases of a tagged clause as entities or values. `speaker` is the person that "I" refers to."""

    line: Tagged
    speaker: Mention | None

    def entity(self, start: int, end: int) -> Mention | None:
        """Return the entity that the words from `start` to `end` name, or None if they refer to no specific thing."""
        line = self.line
        tags = line.tags[start:end]
        if tags == "i":
            return self.speaker
        if tags[-1] == "N" and is_label(line.word(end - 1)):
            return mention(line.word(end - 1))  # "ticket INC-7"
        if tags[0] == "m":
            return mention(f"{self.speaker.name}'s {line.span_text(start + 1, end)}") if self.speaker else None
        if tags[0] in "ae9" or (tags in ("w", "dw", "N") and line.word(end - 1).lower() in _VAGUE):
            return None
        return mention(line.span_text(start + (tags[0] == "d"), end))

    def subjects(self, start: int, end: int) -> list[Mention]:
        """Return the entities in the subject from `start` to `end`, which may be a list such as "Ana and Ben"."""
        if titled := _TITLED.fullmatch(self.line.tags, start, end):
            start = titled.start(1)
        is_list = "&" in self.line.tags[start:end]
        spans = [run.span() for run in _NAME.finditer(self.line.tags, start, end)] if is_list else [(start, end)]
        return [entity for span in spans if (entity := self.entity(*span))]

    def objects(self, index: int, limit: int | None = None) -> Iterator[Mention | str]:
        """Yield the entities in the object that starts at word `index`, or else the whole object as one value."""
        line, tags = self.line, self.line.tags[:limit]
        if not (phrase := _PHRASE.match(tags, index)):
            return
        end = phrase.end()
        if line.tag(end) in "bhie" or line.word(end) == "or" or self._has_verb(index, end):
            return
        if titled := _TITLED.fullmatch(tags, index, end):
            index = titled.start(1)
        is_definite = _DEFINITE.fullmatch(tags, index, end) or is_label(line.word(end - 1))
        if is_definite and line.tag(end) not in "oda" and (entity := self.entity(index, end)):
            yield entity
            yield from self._rest_of_list(end)
        elif (value := _VALUE.match(tags, index)) and (limit or line.tag(value.end()) not in "pbhs"):
            both = _WORD_LIST.match(tags, index)
            yield line.span_text(*(both or value).span())

    def _has_verb(self, start: int, end: int) -> bool:
        """Return whether the words from `start` to `end` form a clause, as "Acme uses Redis" does after "knows"."""
        line = self.line
        verbs = (at for at in range(start + 1, end) if is_finite(line.word(at)))
        return line.tag(start) in "Nd" and any(line.tag(at + 1) in "Ndap" for at in verbs)

    def _rest_of_list(self, index: int) -> Iterator[Mention]:
        """Yield the remaining entities of a list such as "A, B and C". "Paris, France" has no "and", so is no list."""
        items = []
        while found := _NEXT_LIST_ITEM.match(self.line.tags, index):
            items.append(found.span(1))
            index = found.end()
            if "&" in found[0]:
                if not any(map(is_finite, self.line.words[found.start(1) + 1 : index])):
                    yield from (entity for span in items if (entity := self.entity(*span)))
                return


class _Clause(_NounPhrases):
    """Finds the subject and verb of a tagged clause, and matches the rest against the patterns of relations."""

    def triples(self) -> Iterator[Triple]:
        line, tags = self.line, self.line.tags
        start = found.end() if (found := _LEAD_IN.match(tags)) else 0
        if (found := _ROLE_FIRST.match(tags, start)) and (owner := self.entity(*found.span(2))):
            yield from self._attribute(owner, found.span(1), found.end(), line.word(found.end(2)))
            return
        for end in range(start + 1, min(len(tags), start + _MOST_SUBJECT_WORDS)):
            if line.word(end - 1) in NON_FACTUAL_VERBS:
                return
            if not _SUBJECT.fullmatch(tags, start, end):
                continue
            verb = inserted.end() if (inserted := _PARENTHETICAL.match(tags, end)) else end
            if self._is_verb(verb, start, end):
                yield from self._statement(start, end, verb)
                return
            if is_finite(line.word(end)) and line.word(end) not in VERBS and tags[end - 1] == "N":
                return

    def _verb(self, index: int) -> Verb | None:
        """Return the verb form at `index`, or None. An unlisted word counts as a verb only just before an object."""
        word = self.line.word(index)
        has_object = self.line.tags[index : index + 2] in ("wd", "wa", "wN")
        return VERBS.get(word) or (guess_verb(word) if has_object else None)

    def _is_verb(self, index: int, start: int, end: int) -> bool:
        """Return whether the word at `index` can be the main verb for the subject from `start` to `end`."""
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
        """Yield the relations for the subject from `start` to `end`, whose verb is at index `verb`."""
        line = self.line
        owned = _OWNED_ROLE.fullmatch(line.tags, start, end)
        after = line.skip_adverbs(verb + 1)
        if line.tag(start) == "e":
            yield from self._we_use(verb)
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

    def _we_use(self, verb: int) -> Iterator[Triple]:
        """Yield "Y uses X" for "we use X for Y". Other statements about "we" have no specific subject."""
        line, found = self.line, _USE_FOR.match(self.line.tags, verb)
        if not found or line.word(verb) == "were" or line.word(found.start(1)) not in ("use", "using", "chose"):
            return
        user, used = self.entity(*found.span(3)), self.entity(*found.span(2))
        if user and used and line.word(found.end(2)) == "for":
            yield Triple(user, "uses", used)

    def _owner(self, found: re.Match[str]) -> Mention | None:
        return self.speaker if found[1] == "m" else self.entity(found.start(1), found.end(1) - 1)

    def _attribute(self, owner: Mention, span: tuple[int, int], index: int, verb: str) -> Iterator[Triple]:
        """Yield the relation in "Acme's CEO is Dana", in the same form as for "Dana is the CEO of Acme"."""
        role = ("was_" if verb in ("was", "were") else "") + self.line.snake_case(*span)
        if self.line.tag(index) == "p":
            yield from self._related(owner, f"{role}_{self.line.word(index)}", index + 1)
        for target in self.objects(index):
            yield Triple(target, f"{role}_of", owner) if isinstance(target, Mention) else Triple(owner, role, target)

    def _predicate(self, subject: Mention, first: int) -> Iterator[Triple]:
        """Yield the relations of `subject` in the verb phrase that starts at word `first`."""
        line, index = self.line, first
        while line.tag(index) in "bhr":
            index += 1
        auxiliaries, was = line.tags[first:index], line.word(first) in ("was", "were", "had")
        word, verb = line.word(index), self._verb(index)
        if verb and not auxiliaries:
            yield from self._complements(subject, word if verb.form == "past" else verb.present, index + 1)
        elif verb and verb.form == "ing" and "b" in auxiliaries:
            if not was and verb.present not in _MOVES:  # "Is moving to" is a plan.
                yield from self._complements(subject, verb.present, index + 1)
        elif verb and (verb.form == "past" or word in ("run", "read")):
            if "b" not in auxiliaries or line.tag(index + 1) in "pr":
                yield from self._complements(subject, word, index + 1)
        elif "b" in auxiliaries:
            yield from self._description(subject, index, "was_" if was else "")
        elif line.tag(index) in "a9Nd":
            yield from self._complements(subject, "had" if was else "has", index)

    def _description(self, subject: Mention, index: int, tense: str) -> Iterator[Triple]:
        """Yield the relations in what follows "is" or "was": a role, a class, a state or a quality."""
        line, tags, word = self.line, self.line.tags, self.line.word(index)
        is_negated = _NEGATING_ADJECTIVES & {word, line.word(index + 1)}
        if is_negated or word in NON_FACTUAL_VERBS or word.endswith("ing") or word == "short":
            return
        if (found := _OWNED_ROLE.match(tags, index)) and (owner := self._owner(found)):
            yield Triple(subject, f"{tense}{line.snake_case(*found.span(2))}_of", owner)
        elif tags[index:][:1] in "daN" and (found := _ROLE_OF.match(tags, index)) and self._is_role(found):
            role = line.snake_case(found.start(1), found.end(1) + 1)
            yield from self._related(subject, tense + role, found.start(2))
        elif found := _CLASS.match(tags, index):
            end = found.end()
            if end - index > 2 and line.tag(end) in "p&," and _is_participle(line.word(end - 1)):
                end -= 1
            noun = line.span_text(index + 1, end)
            # Before a comma it may be the first of several adjectives.
            if line.tag(end) != "o" and (line.tag(end) != "," or role_type(noun) or line.tag(end + 1) not in "wN"):
                yield Triple(mention_with_hint(subject.name, role_type(noun)), "was_a" if tense else "is_a", noun)
            if line.word(end) in VERBS and line.tag(end + 1) == "p":
                yield from self._complements(subject, line.word(end), end + 1)
        elif found := _STATE.match(tags, index):
            lead = tense or ("" if found[1] else "is_")
            yield from self._related(subject, lead + line.snake_case(index, found.end()), found.end())
        elif word == "allergic" and line.word(index + 1) == "to":
            yield from self._related(subject, f"{tense}allergic_to", index + 2)
        elif not tense and subject.name != subject.name.lower() and (found := _QUALITY.match(tags, index)):
            yield Triple(subject, "is", line.span_text(*found.span()))

    def _is_role(self, found: re.Match[str]) -> bool:
        """Return whether the noun is a role, as in "the CEO of Acme", and not a class, as in "a town in Peru"."""
        link, last = self.line.word(found.end(1)), self.line.word(found.end(1) - 1)
        is_open = link in ("of", "at") or (link == "for" and self.line.tag(found.start()) == "d")
        return is_open and not _is_participle(last) and (last not in VERBS or last in _ROLE_VERBS)

    def _complements(self, subject: Mention, verb: str, index: int) -> Iterator[Triple]:
        """Yield the relations for the object and the prepositional phrases that follow `verb`, from word `index`."""
        line = self.line
        index = line.skip_adverbs(index)
        if found := _OBJECT_AND_PREPOSITION.match(line.tags, index):  # "stores data in S3"
            yield from self._related(subject, f"{verb}_{line.snake_case(*found.span())}", found.end())
        elif line.tag(index) != "p":
            yield from self._related(subject, verb, index)
        is_move = verb in VERBS and VERBS[verb].present in _MOVES
        while line.tag(index) == "p" and (phrase := _PHRASE.match(line.tags, index + 1)):
            link, end = line.word(index), phrase.end()
            if link == "to" and line.tag(index + 1) == "w":  # An infinitive, as in "used to live".
                return
            following = line.word(end)
            continues = (
                (link == "by" and following in ("in", "on") and line.tag(end + 1) == "9")
                or (is_move and following in ("from", "to"))
                or (verb in ("works", "worked") and {link, following} in ({"as", "at"}, {"as", "for"}))
                or (verb in ("founded", "born") and line.tag(end) == "p" and following in ("in", "on", "by"))
            )
            yield from self._related(subject, f"{verb}_{link}", index + 1, end if continues else None)
            if not continues:
                return
            index = end

    def _related(self, subject: Mention, predicate: str, index: int, limit: int | None = None) -> Iterator[Triple]:
        return (Triple(subject, predicate, target) for target in self.objects(index, limit))


def _is_participle(word: str) -> bool:
    return word.endswith(("ed", "ing")) or (word in VERBS and VERBS[word].form == "past")


def _infer_types(triple: Triple) -> Triple:
    """Return `triple` with untyped entities given the types that its predicate implies, such as "person"."""
    subject, predicate, target = triple.subject, triple.predicate, triple.object
    role = role_type(predicate[:-3]) if predicate.endswith(("_of", "_at")) else None
    if subject.type == "thing" and not subject.name[:1].islower():
        subject = mention(subject.name, "person" if predicate in _PERSONAL else role)
    if isinstance(target, Mention) and target.type == "thing" and not target.name[:1].islower():
        target = mention(target.name, _OBJECT_TYPES.get(predicate))
    return Triple(subject, predicate, target)


def _abbreviates(short: str, name: str) -> bool:
    words = re.split(r"[ -]", name)
    initials = ("".join(word[:1] for word in words).upper(), "".join(word[0] for word in words if word[:1].isupper()))
    return len(words) > 1 and short.replace(".", "") in initials
