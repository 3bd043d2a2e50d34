"""Parses an English fact into classified words, and those into a subject, a verb and the rest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from reverie._text.dates import MONTHS, WEEKDAYS
from reverie._text.judge import vocabulary
from reverie._text.judge.vocabulary import IRREGULAR_PASTS, MULTIPLES, NUMBERS, ORDINALS, PHRASES, key
from reverie._text.terms import fold, stem

_TOKEN = re.compile(
    r"[ap]\.m\.|(?:[A-Z]\.)+|(?:Dr|Mrs?|Ms|St)\.|[-/.]?\w+(?:(?:[-./:@'+]|(?<=\d),(?=\d{3}))\w+)*[+#]*|\S"
)
_NUMBER = re.compile(r"-?\d{1,15}(?:,\d{3}){0,4}(?:\.\d+)*")
_CLOCK = re.compile(r"\d\d?:\d\d")
_NUMERIC_DATE = re.compile(r"\d{4}-\d\d-\d\d\S*|\d\d?/\d\d?/\d{2,4}")
_YEAR = re.compile(r"(?:1[5-9]|20)\d\d")
_ORDINAL = re.compile(r"(\d+)(?:st|nd|rd|th)")
_WITH_UNIT = re.compile(r"(\d[\d.,:]*|[a-z]+(?=-))-?([A-Za-z]+)")
_CLITICS = {"n't": "not", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}
_PHRASE_STARTS = frozenset(phrase[0] for phrase in PHRASES)
_LONGEST_PHRASE = max(map(len, PHRASES))
_HALVES_OF_DAY = {"am": 0, "a.m.": 0, "pm": 12, "p.m.": 12}

#: A longer text says several things, and one of them changing does not end the others.
_LONGEST = 400
_CODE = re.compile(r"[{}\[\]<>=|\\\n]|\w\(|^\s*(?:#|//|\$ )")
_SERIAL = re.compile(r"\s*(\d+)[.):]\s+")
_FILLERS = vocabulary.FILLERS | vocabulary.PRESENT_MARKERS | {"actually", "also", "too", "currently", "still"}
_ADVERBS = frozenset({"always", "usually", "only", "often", "normally", "all", "both", "finally", "since", "then"})
_CLAUSE_STARTS = frozenset({";", ".", ",", "—", "–", "but", "so", "because", "when", "while", "though", "although"})
#: Verbs whose past participle is spelled like their stem.
_UNCHANGING = frozenset({"set", "cut", "put", "run", "reset", "shut"})
_CHANGE_VERBS = vocabulary.ALTERING | vocabulary.ENDING | vocabulary.COMPLETING
_CHANGE_CUES = vocabulary.listed("since again back finally longer former formerly previously anymore onwards effective")
_CHANGING = _CHANGE_VERBS | vocabulary.keyed("start go come get put give take")
_LAST_HOUR = 12


class Kind(IntEnum):
    """The class of a word. The classes up to `DATE` are content words, and the rest are function words."""

    WORD = auto()
    NAME = auto()
    #: An identifier, version, path or address.
    CODE = auto()
    NUMBER = auto()
    TIME = auto()
    WEEKDAY = auto()
    DATE = auto()
    ARTICLE = auto()
    POSSESSIVE = auto()
    PREPOSITION = auto()
    AUXILIARY = auto()
    NEGATION = auto()
    CONJUNCTION = auto()
    PUNCTUATION = auto()


FIGURES = frozenset({Kind.NUMBER, Kind.TIME, Kind.WEEKDAY, Kind.DATE})
LABELS = frozenset({Kind.CODE, Kind.NUMBER})
_GRAMMAR = {
    word: kind
    for kind, members in {
        Kind.ARTICLE: vocabulary.ARTICLES,
        Kind.POSSESSIVE: {"'s"},
        Kind.PREPOSITION: vocabulary.PREPOSITIONS,
        Kind.AUXILIARY: vocabulary.AUXILIARIES,
        Kind.NEGATION: vocabulary.NEGATIONS,
        Kind.CONJUNCTION: vocabulary.CONJUNCTIONS | {"&"},
        Kind.PUNCTUATION: set(".,;:!?()—–-"),
    }.items()
    for word in members
}


class Word(NamedTuple):
    """One word of a statement. `text` is in lower case, and `key` is the normalised form used for comparison."""

    text: str
    key: str
    kind: Kind
    capital: bool = False

    @property
    def is_content(self) -> bool:
        return self.kind <= Kind.DATE

    @property
    def is_past(self) -> bool:
        regular = self.text.endswith("ed") and not self.text.endswith(("need", "feed", "speed")) and len(self.text) > 3
        return self.kind is not Kind.NAME and (regular or self.text in IRREGULAR_PASTS)


Words = tuple[Word, ...]
_FULL_STOP = Word(".", ".", Kind.PUNCTUATION)


@dataclass(frozen=True, slots=True)
class Statement:
    """A parsed sentence.

    `words` consists of `lead` (an opening phrase), `subject`, the verb with its auxiliaries, `rest` (the remainder of
    the main clause) and `tail` (later clauses). The main verb is `words[verb_at]`, and `keys` has the content words'
    keys.
    """

    words: Words
    keys: frozenset[str]
    #: The text of every word but names, including the fillers that `words` leaves out.
    said: frozenset[str]
    #: The statement's number, if it is an item of a numbered list.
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
    #: Whether it is a question, a hedge, a plan or hearsay.
    unsure: bool
    #: Whether the statement says that something has changed.
    changed: bool

    @property
    def adds(self) -> bool:
        return not self.said.isdisjoint(vocabulary.ADDITIONS)

    @property
    def corrects(self) -> bool:
        return not self.said.isdisjoint(vocabulary.CORRECTIONS)

    @property
    def is_dated_event(self) -> bool:
        """Return whether the statement describes one occasion, which stays true whatever happens later."""
        if not self.said.isdisjoint(vocabulary.RELATIVE_TIMES):
            return True
        timed = (Kind.DATE, Kind.WEEKDAY, Kind.TIME)
        if any(word.kind in (Kind.DATE, Kind.TIME) for word in self.lead):
            return True
        return self.past and ("last" in self.said or any(word.kind in timed for word in self.words))

    @property
    def is_compound(self) -> bool:
        """Return whether the statement makes a second claim, which may stay true when the first does not."""
        return bool(self.tail) or any(word.text == "and" for word in self.rest)


def parse(text: str) -> Statement | None:
    """Parse `text` as one statement. Return None for code, long texts and languages other than English."""
    return None if len(text) > _LONGEST or _CODE.search(text) else _parse(text)


def announces_change(text: str) -> bool:
    """Return whether `text` says that something has changed. The fact that it replaces may share no word with it."""
    statement = parse(text)
    return statement is not None and hints_at_change(statement) and not is_tentative(statement)


def hints_at_change(statement: Statement) -> bool:
    """Return whether `statement` has a word or a tense that contrasts the present with the past."""
    if statement.changed or not statement.said.isdisjoint(_CHANGE_CUES) or _is_perfect(statement.words):
        return True
    if statement.words[0].text in ("after", "from", "following", "starting"):
        return True
    is_a_state = statement.passive and not statement.past  # "is married to"
    return not is_a_state and any(word.is_past and word.key in _CHANGING for word in statement.words)


def is_tentative(statement: Statement) -> bool:
    """Return whether the main claim of `statement` is uncertain.

    A hedge in a later clause does not count, and neither does "will" in a statement of change, which has been decided.
    """
    if not statement.unsure:
        return False
    hedges = statement.said & (vocabulary.HEDGES | {"will"})
    if statement.asks or not hedges or not statement.changed:
        return True
    return not hedges <= {"will", *(word.text for word in statement.tail)} - {"if", "unless"}


def content(words: Iterable[Word]) -> frozenset[str]:
    """Return the normalised forms of the content words (nouns, verbs, names, numbers and so on) in `words`."""
    return frozenset(word.key for word in words if word.kind <= Kind.DATE)


def figures(words: Words) -> dict[str, set[str]]:
    """Group the numbers, times and dates in `words` by what they measure, such as "time", "date" or a counted noun."""
    found: dict[str, set[str]] = {}
    for index, word in enumerate(words):
        if word.kind is Kind.NUMBER:
            figure_type = _number_type(words, index)
            unit = words[index + 1].key if figure_type in vocabulary.DIMENSIONS.values() else ""
            found.setdefault(figure_type, set()).add(word.key + unit)
        elif word.kind in FIGURES:
            found.setdefault(word.kind.name.lower(), set()).add(word.key)
        elif word.text == "every" and index + 1 < len(words) and words[index + 1].key in vocabulary.DIMENSIONS:
            found.setdefault("frequency", set()).add(words[index + 1].key)
    return found


def figure_types(words: Words) -> frozenset[str]:
    """Return what the numbers, times and dates in `words` measure. A value can replace only one of the same type."""
    return frozenset(figures(words))


def _read_words(text: str) -> Words:
    """Split `text` into classified words, dropping its final full stop. A number, a time or a date is one word."""
    tokens = _TOKEN.findall(text.replace("’", "'").rstrip(" .!"))
    pieces = _simplify([piece for token in tokens for piece in _split(token)])
    words: list[Word] = []
    for index, piece in enumerate(pieces):
        word = _classify(piece)
        if word.kind is Kind.NAME and (not words or words[-1].text in ".:!"):
            word = _first_word(piece, "".join(pieces[index + 1 : index + 2]))
        elif word.kind is Kind.NAME and len(piece) > 2 and words[-1].text in MONTHS and not piece.isupper():
            words[-1] = words[-1]._replace(kind=Kind.NAME, capital=True)  # "August Strindberg"
        if words and (words[-1].kind in FIGURES or word.kind in FIGURES):
            _join(words, word)
        else:
            words.append(word)
    return tuple(words)


@lru_cache(maxsize=20_000)
def _split(token: str) -> tuple[str, ...]:
    """Split a contraction or a unit off `token`: "Ana's" gives "Ana" and "'s", and "5kg" gives "5" and "kg"."""
    lower = token.lower()
    if token in ('"', "'", "“", "”", "‘"):
        return ()
    if (lower,) in PHRASES:
        return (token,)
    if lower.endswith("'s"):
        return token[:-2], "'s"
    for clitic, full in _CLITICS.items():
        if lower.endswith(clitic) and lower != clitic:
            return token.removesuffix(clitic), full
    if (found := _WITH_UNIT.fullmatch(token)) and (found[1][0].isdigit() or found[1] in NUMBERS):
        unit = found[2].lower()
        if unit in _HALVES_OF_DAY or (key(unit) in vocabulary.UNITS and len(found[2].strip("GHS")) > 0):
            return found[1], unit
    return (token,)


def _simplify(pieces: list[str]) -> list[str]:
    """Rewrite set phrases in `pieces` as plainer words, and move a currency sign after its amount like other units."""
    plain: list[str] = []
    index = 0
    while index < len(pieces):
        piece, length = pieces[index], 1
        rewritten = [piece]
        first = piece.lower() if index == 0 or pieces[index - 1] == "." else piece
        if piece in "$€£¥" and index + 1 < len(pieces):
            rewritten, length = [pieces[index + 1], piece], 2
        elif first in _PHRASE_STARTS or piece == "I'm":
            ahead = (first.lower(), *pieces[index + 1 : index + _LONGEST_PHRASE])
            for size in range(1, len(ahead) + 1):  # The longest phrase wins.
                if ahead[:size] in PHRASES:
                    rewritten, length = PHRASES[ahead[:size]], size
            if rewritten == ["used-to"] and plain and plain[-1] in vocabulary.AUXILIARIES:  # "is used to open"
                rewritten = ["used", "to"]
            if piece == "up" and any(word.endswith("ed") for word in plain):
                rewritten, length = [piece], 1  # "turned it up to 9" sets no maximum.
        plain += rewritten
        index += length
    return plain


@lru_cache(maxsize=50_000)
def _classify(piece: str) -> Word:
    text = fold(piece)
    capital = piece != piece.lower()
    if text.removesuffix("s") in WEEKDAYS:
        return Word(text, text.removesuffix("s"), Kind.WEEKDAY)
    if capital and text in MONTHS:
        return Word(text, text, Kind.DATE)
    if figure := _parse_figure(text, capital):
        return figure
    if not text.replace("-", "").replace("'", "").rstrip(".").isalpha() and len(text) > 1 and text != "'s":
        return Word(text, text, Kind.CODE)
    if capital and text != "i":
        return Word(text, key(text) if key(text) in vocabulary.UNITS else stem(text), Kind.NAME, capital=True)
    kind = _GRAMMAR.get(text, Kind.WORD)
    return Word(text, key(text) if kind in (Kind.WORD, Kind.AUXILIARY) else text, kind)


def _parse_figure(text: str, capital: bool) -> Word | None:
    if text in NUMBERS and not capital:
        return Word(text, str(NUMBERS[text]), Kind.NUMBER)
    if text in ORDINALS and text != "second" and not capital:
        return Word(text, f"{ORDINALS[text]}th", Kind.NUMBER)
    if _NUMBER.fullmatch(text):
        return Word(text, text.replace(",", ""), Kind.NUMBER)
    if ordinal := _ORDINAL.fullmatch(text):
        return Word(text, f"{ordinal[1]}th", Kind.NUMBER)
    if _CLOCK.fullmatch(text):
        return Word(text, text.zfill(5), Kind.TIME)
    return Word(text, text, Kind.DATE) if _NUMERIC_DATE.fullmatch(text) else None


def _first_word(piece: str, following: str) -> Word:
    """Classify the first word of a sentence, whose capital letter does not show that it is a name."""
    lowered = _classify(piece.lower())
    if lowered.text == "will" or (len(piece) > 1 and not piece[1:].islower()):
        return _classify(piece)
    if not lowered.is_content:
        return lowered
    is_verb = lowered.is_past and lowered.key in vocabulary.VERBS
    precedes_a_name = following[:1].isupper() and following != "I"
    starts_a_name = precedes_a_name and not is_verb and lowered.text not in vocabulary.HEDGES
    return _classify(piece) if starts_a_name else lowered._replace(capital=True)


def _join(words: list[Word], word: Word) -> None:
    """Append `word` to `words`, or merge it with the last word if the two form a time, a date or a number."""
    last = words[-1]
    day = last.key.removesuffix("th")
    if word.text in _HALVES_OF_DAY and (last.kind is Kind.TIME or last.key.isdecimal()):
        hour, _, minute = last.key.partition(":")
        clock = f"{int(hour) % 12 + _HALVES_OF_DAY[word.text]:02}:{minute or '00'}"
        words[-1] = Word(clock, clock, Kind.TIME)
    elif word.text == "o'clock" and last.key.isdecimal():
        words[-1] = Word(last.text, f"{int(last.key):02}:00", Kind.TIME)
    elif word.text in MULTIPLES and last.key.isdecimal():
        words[-1] = Word(last.text, str(int(last.key) * MULTIPLES[word.text]), Kind.NUMBER)
    elif word.key in MONTHS and word.kind is Kind.DATE and (day.isdecimal() or last.text == "of"):
        _join_day(words, word)
    elif last.kind is Kind.DATE and word.kind is Kind.NUMBER:
        number = word.key.removesuffix("th")
        date = f"{last.key} {number}" if _YEAR.fullmatch(number) else f"{number} {last.key}"
        words[-1] = Word(date, date, Kind.DATE)
    elif last.text in ("in", "since", "until") and _YEAR.fullmatch(word.text):
        words.append(word._replace(kind=Kind.DATE))
    else:
        words.append(word)


def _join_day(words: list[Word], month: Word) -> None:
    """Merge `month` with the day at the end of `words`, as in "3 May" and "the 3rd of May", or else append it."""
    start = len(words) - (2 if words[-1].text == "of" else 1)
    if start < 0 or words[start].kind is not Kind.NUMBER:
        words.append(month)
        return
    date = f"{words[start].key.removesuffix('th')} {month.key}"
    if start and words[start - 1].text == "the":
        start -= 1
    words[start:] = [Word(date, date, Kind.DATE)]


_BEFORE_NOUNS = frozenset({Kind.ARTICLE, Kind.POSSESSIVE, Kind.PREPOSITION})
_AFTER_VERBS = frozenset(Kind) - {Kind.WORD, Kind.AUXILIARY, Kind.POSSESSIVE, Kind.CONJUNCTION, Kind.PUNCTUATION}


@lru_cache(maxsize=20_000)
def _parse(text: str) -> Statement | None:
    serial = _SERIAL.match(text)
    written = _read_words(text[serial.end() :] if serial else text)
    said = frozenset(word.text for word in written if word.kind is not Kind.NAME)
    words = tuple(word for word in written if word.text not in _FILLERS or word.kind is Kind.NAME)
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
    is_unmarked_past = (
        verb is not None and verb.text in ("cut", "reset") and (len(group) == 1 or group[0].key == "have")
    )
    past = past or is_unmarked_past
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
        changed=not said.isdisjoint(vocabulary.CHANGE_MARKERS) or _has_verb_of_change(words, main, past),
    )


def _is_unsure(words: Words, said: frozenset[str]) -> bool:
    if "will" in said or not said.isdisjoint(vocabulary.HEDGES):
        return True
    return "to" in said and any(
        word.key in vocabulary.INTENTIONS and after.text == "to" and before.kind is not Kind.ARTICLE
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
        if not before.capital or word.text != "plan"
    )


def _has_verb_of_change(words: Words, main: int, past: bool) -> bool:
    if past and words[main].key in _CHANGE_VERBS and (words[main].is_past or words[main].text in _UNCHANGING):
        return True
    return any(word.key in vocabulary.ALTERING and word.is_past for word in words[main + 1 :] if not word.capital)


def _subject_start(words: Words) -> int:
    """Return the index at which the subject starts, after any opening such as "After the audit," or "Reminder:"."""
    opens = words[0].kind in (Kind.PREPOSITION, Kind.CONJUNCTION) or words[0].text in ("last", "yesterday", "today")
    for index, word in enumerate(words[:-1]):
        if word.text == ":" and index <= 2 and words[index + 1].kind is not Kind.NAME:
            return index + 1
        if opens and index and (word.text == "," or word.text in ("i", "we")):
            return index + (word.text == ",")
    return 0


def _first_verb(words: Words, start: int) -> int:
    """Return the index of the likeliest verb outside a relative clause, which is where the subject ends."""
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
    """Return the index of an unknown word that looks like the verb, as in "The mill burns coal", or `len(words)`."""
    if words[start].kind is Kind.ARTICLE:
        for index in range(start + 2, len(words) - 1):
            if _is_inflected(words[index]) and words[index - 1].is_content and words[index + 1].is_content:
                return index
    return len(words)


def _is_inflected(word: Word) -> bool:
    ends_in_s = word.text.endswith("s") and not word.text.endswith(("ss", "us"))
    return word.kind is Kind.WORD and (word.is_past or ends_in_s)


def _verb_score(words: Words, index: int, start: int) -> int:
    """Score the word at `index` as a verb: 3 if certain, 2 if a known verb in a fitting form, 1 if a guess, else 0."""
    word, after = words[index], words[index + 1] if index + 1 < len(words) else _FULL_STOP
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
    """Return the index of the last word in the verb group that starts at `first`, as "moved" is in "has been moved"."""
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
        following = words[index + 1] if index + 1 < len(words) else _FULL_STOP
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
    is_pronoun = word.text in vocabulary.UNRESOLVED | vocabulary.OWNERS | {"i", "we"}
    return is_verb or word.kind is Kind.AUXILIARY or is_pronoun


def _is_perfect(words: Words) -> bool:
    verbs = [word for word in words if word.kind is not Kind.NEGATION]
    return any(first.text in ("has", "have") and second.is_past for first, second in pairwise(verbs))


def _number_type(words: Words, index: int) -> str:
    """Return what the number at `index` measures: a dimension, the noun after it, "time" or just "number"."""
    following = words[index + 1] if index + 1 < len(words) else None
    if following is not None and (following.kind is Kind.WORD or following.key in vocabulary.UNITS):
        return vocabulary.DIMENSIONS.get(following.key, following.key)
    number = words[index].key
    is_hour = index > 0 and words[index - 1].text == "at" and number.isdecimal() and int(number) <= _LAST_HOUR
    return "time" if is_hour and (following is None or not following.capital) else "number"
