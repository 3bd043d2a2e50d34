"""A fact as a subject, a verb and the rest, with what kind of sentence it is.

The sorts of value in a phrase. Only a value of the same sort can take another's place.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from reverie._text.judge import vocabulary
from reverie._text.judge.words import FIGURES, Kind, Word, Words, content, read

#: A longer text says several things, and one of them changing does not end the others.
_LONGEST = 400
_CODE = re.compile(r"[{}\[\]<>=|\\\n]|\w\(|^\s*(?:#|//|\$ )")
_SERIAL = re.compile(r"\s*(\d+)[.):]\s+")
_UNSAID = vocabulary.FILLERS | vocabulary.PRESENT_MARKERS | {"actually", "also", "too", "currently", "still"}
_ADVERBS = frozenset({"always", "usually", "only", "often", "normally", "all", "both", "finally", "since", "then"})
_CLAUSE_STARTS = frozenset({";", ".", ",", "—", "–", "but", "so", "because", "when", "while", "though", "although"})
_BEFORE_NOUNS = frozenset({Kind.ARTICLE, Kind.POSSESSIVE, Kind.PREPOSITION})
_AFTER_VERBS = frozenset(Kind) - {Kind.WORD, Kind.AUXILIARY, Kind.POSSESSIVE, Kind.CONJUNCTION, Kind.PUNCTUATION}
#: Their participle is spelt like their stem.
_UNCHANGING = frozenset({"set", "cut", "put", "run", "reset", "shut"})
_END = Word(".", ".", Kind.PUNCTUATION)
_CHANGE_VERBS = vocabulary.ALTERING | vocabulary.ENDING | vocabulary.COMPLETING
_CHANGE_CUES = vocabulary.listed("since again back finally longer former formerly previously anymore onwards effective")
_CHANGING = (
    vocabulary.ALTERING
    | vocabulary.ENDING
    | vocabulary.COMPLETING
    | vocabulary.keyed("start go come get put give take")
)


@dataclass(frozen=True, slots=True)
class Statement:
    """`words` is `lead`, `subject`, the verb with its auxiliaries, `rest` and `tail`. The verb is `words[verb_at]`."""

    words: Words
    keys: frozenset[str]
    #: Every word as it was written, with those that `words` leaves out.
    said: frozenset[str]
    #: Its number in a list.
    serial: str | None
    lead: Words
    subject: Words
    verb_at: int
    rest: Words
    tail: Words
    #: The key of the main verb, or "" if none was found.
    verb: str
    passive: bool
    past: bool
    negated: bool
    asks: bool
    #: A question, a hedge, a plan or hearsay.
    unsure: bool
    #: It says that something has changed.
    changed: bool

    @property
    def adds(self) -> bool:
        return not self.said.isdisjoint(vocabulary.ADDITIONS)

    @property
    def corrects(self) -> bool:
        return not self.said.isdisjoint(vocabulary.CORRECTIONS)

    @property
    def is_dated_event(self) -> bool:
        """It tells of one occasion, which stays true whatever happens later."""
        if not self.said.isdisjoint(vocabulary.RELATIVE_TIMES):
            return True
        timed = (Kind.DATE, Kind.WEEKDAY, Kind.TIME)
        if any(word.kind in (Kind.DATE, Kind.TIME) for word in self.lead):
            return True
        return self.past and ("last" in self.said or any(word.kind in timed for word in self.words))

    @property
    def is_compound(self) -> bool:
        """It makes a second claim, which may outlive the first."""
        return bool(self.tail) or any(word.text == "and" for word in self.rest)


@lru_cache(maxsize=20_000)
def _parse(text: str) -> Statement | None:
    serial = _SERIAL.match(text)
    written = read(text[serial.end() :] if serial else text)
    said = frozenset(word.text for word in written if word.kind is not Kind.NAME)
    words = tuple(word for word in written if word.text not in _UNSAID or word.kind is Kind.NAME)
    if len(words) > 2 and words[0].text in vocabulary.CORRECTIONS and words[1].kind is Kind.PUNCTUATION:
        words = words[2:]
    while words and words[0].kind is Kind.PUNCTUATION:
        words = words[1:]
    if len(words) < 2 or (words[0].text in vocabulary.FOREIGN_OPENERS and words[1].kind is Kind.WORD):
        return None
    start = _subject_start(words)
    first = _first_verb(words, start)
    main = _main_verb(words, first)
    end = _clause_end(words, main + 1)
    group = words[first : main + 1]
    verb = words[main] if group else None
    passive = verb is not None and verb.is_past and any(word.key in ("be", "get") for word in group[:-1])
    past = verb is not None and (group[0].is_past or (verb.is_past and group[0].key == "have"))
    rest = words[main + 1 : end]
    is_bare_past = verb is not None and verb.text in ("cut", "reset") and (len(group) == 1 or group[0].key == "have")
    past = past or is_bare_past
    asks = text.rstrip().endswith("?")
    return Statement(
        words=words,
        keys=content(words),
        said=said,
        serial=serial[1] if serial else None,
        lead=words[:start],
        subject=words[start:first],
        verb_at=main,
        rest=rest,
        tail=words[end:],
        verb=verb.key if verb else "",
        passive=passive,
        past=past,
        negated=any(word.kind is Kind.NEGATION for word in (*group, *rest[:1])),
        asks=asks,
        unsure=asks or _is_unsure(words, said),
        changed=not said.isdisjoint(vocabulary.CHANGE_MARKERS) or _tells_of_change(words, main, past),
    )


def parse(text: str) -> Statement | None:
    """None for what these rules cannot read: code, long texts and other languages."""
    return None if len(text) > _LONGEST or _CODE.search(text) else _parse(text)


def _is_unsure(words: Words, said: frozenset[str]) -> bool:
    if "will" in said or not said.isdisjoint(vocabulary.HEDGES):
        return True
    return "to" in said and any(
        word.key in vocabulary.INTENTIONS and after.text == "to" and before.kind is not Kind.ARTICLE
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
        if not before.capital or word.text != "plan"
    )


def _tells_of_change(words: Words, main: int, past: bool) -> bool:
    if (
        main < len(words)
        and words[main].key in _CHANGE_VERBS
        and (words[main].is_past or words[main].text in _UNCHANGING)
        and past
    ):
        return True
    return any(word.key in vocabulary.ALTERING and word.is_past for word in words[main + 1 :] if not word.capital)


def _subject_start(words: Words) -> int:
    """Past an opening such as "After the audit," or "Reminder:"."""
    opens = words[0].kind in (Kind.PREPOSITION, Kind.CONJUNCTION) or words[0].text in ("last", "yesterday", "today")
    for index, word in enumerate(words[:-1]):
        if word.text == ":" and index <= 2 and words[index + 1].kind is not Kind.NAME:
            return index + 1
        if opens and index and (word.text == "," or word.text in ("i", "we")):
            return index + (word.text == ",")
    return 0


def _first_verb(words: Words, start: int) -> int:
    """Where the subject ends: at the likeliest verb that is not in a relative clause."""
    best, best_score, in_relative = len(words), 0, False
    for index in range(start, len(words)):
        word = words[index]
        if best_score and (word.kind is Kind.CONJUNCTION or word.text in _CLAUSE_STARTS or word.text == ":"):
            break
        if in_relative and word.kind is Kind.AUXILIARY and _is_inflected(words[index - 1]):
            return index  # "the song that she sang is"
        if word.text in vocabulary.RELATIVES and word.kind is Kind.CONJUNCTION and index > start:
            in_relative = True
        elif (score := _verb_score(words, index, start)) and in_relative:
            in_relative = word.kind is Kind.AUXILIARY and _main_verb(words, index) > index
        elif score > best_score:
            best, best_score = index, score
            if score >= 3:
                break
    return best if best_score else _guessed_verb(words, start)


def _guessed_verb(words: Words, start: int) -> int:
    """An unknown word with a verb's ending, between "the" with its noun and an object: "The mill burns coal"."""
    if words[start].kind is Kind.ARTICLE:
        for index in range(start + 2, len(words) - 1):
            if _is_inflected(words[index]) and words[index - 1].is_content and words[index + 1].is_content:
                return index
    return len(words)


def _is_inflected(word: Word) -> bool:
    ends_in_s = word.text.endswith("s") and not word.text.endswith(("ss", "us"))
    return word.kind is Kind.WORD and (word.is_past or ends_in_s)


def _verb_score(words: Words, index: int, start: int) -> int:
    """3 for what must be a verb, 2 for a known verb in a fitting form, 1 for a guess from its ending, else 0."""
    word, after = words[index], words[index + 1] if index + 1 < len(words) else _END
    if word.kind is Kind.AUXILIARY or word.text in ("no-longer", "never", "used-to"):
        return 3 if index > start else 0
    if word.kind is not Kind.WORD or after.text == "of" or after.kind is Kind.AUXILIARY:
        return 0
    known = word.key in vocabulary.VERBS
    if index == start:  # "Moved the key", with "I" left out.
        return 3 if known and word.is_past and (after.kind is not Kind.WORD or word.key in vocabulary.ALTERING) else 0
    before = words[index - 1]
    if before.kind in _BEFORE_NOUNS or word.text in _ADVERBS or (word.text.endswith("ing") and word.text != word.key):
        return 0
    if before.text in ("i", "we", "they", "he", "she", "it") or (word.key == "get" and after.is_past):
        return 3
    inflected = _is_inflected(word) or (word.text in _UNCHANGING and after.kind is Kind.ARTICLE)
    if known and (inflected or before.text.endswith("s")):
        return 3 if after.kind in (Kind.ARTICLE, Kind.NUMBER) else 2
    if inflected:
        follows_a_name = before.capital and not (index == start + 2 and words[start].kind is Kind.ARTICLE)
        return int(after.kind in _AFTER_VERBS or follows_a_name or _is_inflected(after))
    after_plural = _is_inflected(before) or (known and any(map(_is_inflected, words[start:index])))
    return int(after_plural and after.kind in _AFTER_VERBS)


def _main_verb(words: Words, first: int) -> int:
    """The last word of the verb group that starts at `first`."""
    main = first
    for index in range(first + 1, len(words)):
        last, word = words[main], words[index]
        leads_on = last.kind in (Kind.AUXILIARY, Kind.NEGATION) or last.text == "used-to" or last.key == "get"
        if not leads_on:
            break
        if word.text in ("not", "never", "no-longer") or word.text in _ADVERBS:
            continue
        needs_participle = last.key in ("be", "have", "get")
        is_participle = word.is_past or (last.key == "be" and word.text.endswith("ing")) or word.text in _UNCHANGING
        following = words[index + 1] if index + 1 < len(words) else _END
        is_a_state = last.key == "be" and word.text in ("locked", "unlocked", "enabled", "disabled", "left")
        if is_a_state and following.kind is not Kind.PREPOSITION:
            break
        if word.kind not in (Kind.WORD, Kind.AUXILIARY) or (needs_participle and not is_participle):
            break
        main = index
    return main


def _clause_end(words: Words, start: int) -> int:
    for index, (word, after) in enumerate(pairwise(words[start:]), start):
        if word.text == "," and after.kind in (Kind.NAME, Kind.NUMBER):
            continue
        if word.text in _CLAUSE_STARTS or (word.text == "and" and _starts_clause(after)):
            return index
    return len(words)


def _starts_clause(word: Word) -> bool:
    is_verb = word.kind is Kind.WORD and word.key in vocabulary.VERBS and (word.is_past or word.text.endswith("s"))
    return (
        is_verb or word.kind is Kind.AUXILIARY or word.text in vocabulary.UNRESOLVED | vocabulary.OWNERS | {"i", "we"}
    )


def announces_change(text: str) -> bool:
    """Whether a text says that something has changed, so that what it replaces may share no word with it."""
    statement = parse(text)
    return statement is not None and hints_at_change(statement) and not is_tentative(statement)


def hints_at_change(statement: Statement) -> bool:
    """It has a word or a tense that contrasts the present with the past."""
    if statement.changed or not statement.said.isdisjoint(_CHANGE_CUES) or _is_perfect(statement.words):
        return True
    if statement.words[0].text in ("after", "from", "following", "starting"):
        return True
    is_a_state = statement.passive and not statement.past  # "is married to"
    return not is_a_state and any(word.is_past and word.key in _CHANGING for word in statement.words)


def is_tentative(statement: Statement) -> bool:
    """A hedge in a later clause leaves the first one standing, and a change that "will" hold has been decided."""
    if not statement.unsure:
        return False
    hedges = statement.said & (vocabulary.HEDGES | {"will"})
    if statement.asks or not hedges or not statement.changed:
        return True
    return not hedges <= {"will", *(word.text for word in statement.tail)} - {"if", "unless"}


def _is_perfect(words: Words) -> bool:
    verbs = [word for word in words if word.kind is not Kind.NEGATION]
    return any(first.text in ("has", "have") and second.is_past for first, second in pairwise(verbs))


_LAST_HOUR = 12


def figures(words: Words) -> dict[str, set[str]]:
    """The figures of a phrase by sort: "time", "weekday", "date", a dimension, a counted noun or "number"."""
    found: dict[str, set[str]] = {}
    for index, word in enumerate(words):
        if word.kind is Kind.NUMBER:
            sort = _counted(words, index)
            unit = words[index + 1].key if sort in vocabulary.DIMENSIONS.values() else ""
            found.setdefault(sort, set()).add(word.key + unit)
        elif word.kind in FIGURES:
            found.setdefault(word.kind.name.lower(), set()).add(word.key)
        elif word.text == "every" and index + 1 < len(words) and words[index + 1].key in vocabulary.DIMENSIONS:
            found.setdefault("frequency", set()).add(words[index + 1].key)
    return found


def sorts(words: Words) -> frozenset[str]:
    return frozenset(figures(words))


def _counted(words: Words, index: int) -> str:
    following = words[index + 1] if index + 1 < len(words) else None
    if following is not None and (following.kind is Kind.WORD or following.key in vocabulary.UNITS):
        return vocabulary.DIMENSIONS.get(following.key, following.key)
    number = words[index].key
    is_hour = index > 0 and words[index - 1].text == "at" and number.isdecimal() and int(number) <= _LAST_HOUR
    return "time" if is_hour and (following is None or not following.capital) else "number"
