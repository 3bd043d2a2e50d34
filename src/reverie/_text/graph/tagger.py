"""A rule-based part-of-speech tagger. Each word gets a one-letter tag, so that regular expressions can match grammar.

N name, w other word, 9 number or date, d "the", a "a", s possessive, p preposition, o "of", b "be", h "have", r adverb,
i "I", m "my", e "we", & "and", c start of another clause, x other function word. Commas and parentheses are their own
tags.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from reverie._text.dates import MONTHS, WEEKDAYS
from reverie._text.graph.names import LEGAL_FORMS
from reverie._text.sentences import AUXILIARIES
from reverie._text.terms import STOP_WORDS, listed

#: Verbs that state a relation. Verbs of wishing, planning and reporting are left out.
_REGULAR = """use work live depend rely own manage maintain report belong like love hate prefer dislike enjoy need
    require support handle store host serve contain include provide offer call replace supersede migrate move switch
    relocate upgrade join found create develop design direct produce publish release acquire hire marry mentor coach
    study play attend visit deploy connect integrate implement import extend block cause fix affect cover approve
    review sign supply operate locate base headquarter assign name record compose establish launch power employ
    partner graduate adopt monitor process accept charge expire open close start listen talk export track trigger
    order book schedule star feature die form situate invent head chair train volunteer collaborate consume expose
    cache rename back subscribe represent return ship rent lease fund sponsor inherit wrap query fetch log route
    forward commute specialize specialise focus consist originate premiere border advise supervise succeed resolve
    sync"""
_IRREGULAR = """run ran run, lead led led, build built built, write wrote written, make made made, buy bought bought,
    sell sold sold, pay paid paid, keep kept kept, hold held held, send sent sent, speak spoke spoken,
    teach taught taught, drive drove driven, meet met met, choose chose chosen, win won won, leave left left,
    know knew known, cost cost cost, read read read, bear bore born, eat ate eaten,
    drink drank drunk, become became become"""
_DOUBLING = listed("prefer star ship wrap log")
_SHORTEST_GUESS = 5
#: A sentence that starts with one of these is a command or a heading, so its first word is not a name.
_IMPERATIVES = listed(
    """restart run use add remove delete check set send ship call ask tell make keep let see read write install update
    upgrade deploy start stop open close avoid try ensure remember note contact email ping create fix move put give
    take get go look find follow enable disable review test prefer switch migrate replace rotate book pay meet visit
    escalate notify configure verify choose pick bring leave buy cancel retry reboot click select edit import return
    dear good confirm explain describe show list search compare investigate inspect consider try always welcome gave
    got told great nice glad love congrats added fixed removed updated used decided met called moved switched chose
    using"""
)

_NON_FACTUAL_STEMS = listed(
    """want plan say think hope seem expect intend consider propose suggest recommend evaluate try ask wonder claim deny
    promise pretend fear mention tell feel assume imagine predict stop quit discuss explore agree decide aim appear look
    go suppose argue insist"""
)
#: What follows these verbs is wished, planned, reported or over. The three forms left out are more often nouns.
NON_FACTUAL_VERBS = {
    form
    for base in _NON_FACTUAL_STEMS
    for form in (base, f"{base}s", f"{base}es", f"{base.removesuffix('e')}ed", f"{base[:-1]}ies", f"{base[:-1]}ied")
} - {"plan", "claim", "stop"} | listed("said told thought felt planned stopped went meant")
_AUXILIARIES = listed(AUXILIARIES)

_LETTER = r"[\w\u0300-\u036f\u0900-\u0963\u0981-\u0df3]"
_TOKEN = re.compile(
    r"`[^`\n]{1,100}`|[\"“][A-Z][^\"“”\n]{0,60}[\"”]|[a-z]{2,8}://[^\s<>\"]*[\w/]|a\.k\.a\.?|(?:[A-Z]\.)+(?!\w)"
    rf"|(?:Dr|Mrs?|Ms|Prof|St|Inc|Ltd|Corp|Co|Jr)\.|['’]s\b|(?<=s)['’](?!\w)|['’](?:m|re|ve)\b"
    rf"|(?:[$€£#]|~?/|\.{{1,2}}/?)?{_LETTER}+(?:(?:[-./:@&+]|['’](?!(?:s|m|re|ve)\b)|(?<=\d),(?=\d{{3}})){_LETTER}+)*"
    r"(?:\+\+|[#%])?|\S"
)
_CODE = re.compile(r"\A[`\"“].|\A[~./]+\w|_|@|://|[a-z][A-Z]|\w\w\.[a-z]{2}|\A[a-z]+-?\d|\A[a-z-]+-\d+\Z|/.*[./]")
_LABEL = re.compile(r"[_@]|-\d+\Z|/\w+[./]|[a-z]\.[a-z]{2,4}\Z|-(?:service|svc|api|db|worker|server|app)\Z")
#: An unlisted adverb may negate its verb, as "rarely" does.
_ADVERB = re.compile(r"(?!\w*(?:family|assembly|supply|reply|anomaly|monthly|nightly|quarterly))[a-z]{4,}ly")
_UNITS = listed("KB MB GB TB PB AM PM UTC USD EUR GBP")
_TAGS = {
    word: tag
    for tag, words in {
        "x": STOP_WORDS
        | listed(
            """every everyone everybody everything someone somebody something anyone anything nobody nothing none one
            many several few much another either neither yes hi hey hello oh wow thanks thank please okay ok sure sorry
            may might must shall cannot never yeah yep bye fyi lots
            almost seldom sometimes maybe e.g i.e etc"""
        ),
        "9": {*MONTHS, *WEEKDAYS, *(f"{day}s" for day in WEEKDAYS)}
        | listed("two three four five six seven eight nine ten eleven twelve twenty thirty hundred half"),
        "p": listed(
            """of in at on for to with by as from into onto inside via through under behind beside near above below
            outside opposite over before after until since within between during than about against except across per"""
        ),
        "r": listed(
            """also now still currently already just always mainly mostly primarily recently originally actually
            really however today yesterday later then finally often usually too again here there meanwhile instead
            therefore moreover anyway last next daily weekly officially heavily directly twice together internally
            extensively exclusively successfully happily definitely absolutely totally actively jointly early late
            earlier abroad"""
        ),
        "c": listed("because but so which who that where while although though when whose ; : — – - . !"),
        "d": listed("the our"),
        "a": listed("a an"),
        "s": listed("'s '"),
        "o": listed("of"),
        "b": listed("is are am was were been 'm 're"),
        "h": listed("has have had 've"),
        "i": listed("i"),
        "m": listed("my"),
        "e": listed("we"),
        "&": listed("and &"),
        **{mark: {mark} for mark in ",()"},
    }.items()
    for word in words
}
_APPOSITION_STARTS = ("also known", "also called", "aka", "a.k.a", "our ", "known as")
_PARTICLES = listed("of de del la le du da van von der bin &")


class Verb(NamedTuple):
    """One form of a verb. `present` is the third person singular, such as "uses", and is the name of the relation."""

    form: Literal["base", "present", "past", "ing"]
    present: str


@dataclass(frozen=True, slots=True)
class Tagged:
    """A tagged sentence. `tags` has one character for each of `words`, and `spans` has their offsets in `text`."""

    text: str
    words: list[str]
    spans: list[tuple[int, int]]
    tags: str

    def word(self, index: int) -> str:
        return self.words[index] if index < len(self.words) else ""

    def tag(self, index: int) -> str:
        return self.tags[index : index + 1] or "$"

    def skip_adverbs(self, index: int) -> int:
        while self.tag(index) == "r":
            index += 1
        return index

    def snake_case(self, start: int, end: int) -> str:
        return re.sub(r"\W+", "_", " ".join(self.words[start:end]).lower()).strip("_")

    def span_text(self, start: int, end: int) -> str:
        return self.text[self.spans[start][0] : self.spans[end - 1][1]]


def tag_sentence(sentence: str) -> Tagged:
    """Split `sentence` into words and tag each one, first on its own and then by its neighbours."""
    found = list(_TOKEN.finditer(sentence))
    words = [token[0] for token in found]
    tags = [*map(_tag, words), "$", "$"]
    is_english = not sentence.isascii() and any(word in VERBS or word == "is" for word in words)
    for index, word in enumerate(words):
        before, after = tags[index - 1], tags[index + 1]
        is_inside = before == after == "N"
        if is_inside and (word in _PARTICLES or (word == "," and words[index + 1].lower().rstrip(".") in LEGAL_FORMS)):
            tags[index] = "N" if word != "of" or not words[index - 1].isupper() else "o"  # Not in "CTO of Acme".
        elif word.istitle() and tags[index] in "9xr" and word.isalpha() and index and before == "N" and after != "9":
            tags[index] = "N" if word.lower() not in WEEKDAYS else "9"  # "Theresa May"
        elif word.lower() in (*MONTHS, "will") and word.istitle() and after == "N":
            tags[index] = "N"
        elif before == "9" and word in _UNITS:
            tags[index] = "w"
        elif is_english and tags[index] == "w" and word.lower() == word.upper():
            tags[index] = "N"  # A word of a script without capitals, among English ones.
        elif tags[index] == "9" and before == "N" and word[0].isdigit() and _is_version(words, tags, index):
            tags[index] = "N"
    if tags[0] == "N" and not is_code(words[0]):
        tags[0] = _first_word_tag(words, tags)
    return Tagged(sentence, [word.replace("’", "'") for word in words], [t.span() for t in found], "".join(tags[:-2]))


def is_code(word: str) -> bool:
    """Return whether the spelling of `word` shows that it is a name, as with `retry_limit`, GitHub and INC-7."""
    return bool(_CODE.search(word)) or (len(word) > 1 and word[0].isupper() and word[1:] != word[1:].lower())


def is_label(word: str) -> bool:
    """Return whether `word` is an identifier that names a thing by itself, such as INC-7."""
    return word[:1].isalpha() and bool(_LABEL.search(word))


def is_finite(word: str) -> bool:
    """Return whether `word` could be the main verb after a name, including verbs that state no relation."""
    if word in VERBS and VERBS[word].form in ("present", "past"):
        return True
    if word in NON_FACTUAL_VERBS:
        return word.endswith(("s", "d", "t"))
    return word in _AUXILIARIES or word.endswith(("n't", "n’t")) or (len(word) >= _SHORTEST_GUESS and word[-2:] == "ed")


def guess_verb(word: str) -> Verb | None:
    """Guess from its ending which verb form `word` is, for a word not in `VERBS`. Return None if it looks like none."""
    if len(word) < _SHORTEST_GUESS or not word.isalpha() or word in NON_FACTUAL_VERBS:
        return None
    if word.endswith("ed"):
        return Verb("past", word)
    return Verb("present", word) if word[-1] == "s" and word[-2] not in "siu" else None


def _forms(base: str, *pasts: str) -> dict[str, Verb]:
    """Map each form of the verb `base` to its `Verb`. `pasts` are its past forms, if they are irregular."""
    has_y = base[-1] == "y" and base[-2] not in "aeiou"
    present = f"{base[:-1]}ies" if has_y else f"{base}es" if base.endswith(("s", "ch", "sh", "x")) else f"{base}s"
    root = base + base[-1] if base in _DOUBLING or base in ("run", "win") else base.removesuffix("e")
    return {
        f"{root}ing": Verb("ing", present),
        **dict.fromkeys(pasts or [f"{base[:-1]}ied" if has_y else f"{root}ed"], Verb("past", present)),
        present: Verb("present", present),
        base: Verb("base", present),
    }


VERBS = {
    word: verb for entry in [*_REGULAR.split(), *_IRREGULAR.split(",")] for word, verb in _forms(*entry.split()).items()
}


@lru_cache(maxsize=50_000)
def _tag(word: str) -> str:
    lower = word.lower().replace("’", "'")
    if lower in _TAGS and word not in ("US", "IT", "WHO"):
        return _TAGS[lower]
    if word.lstrip("$€£#.")[:1].isdigit():
        return "9"
    if not any(map(str.isalpha, word)) or lower.endswith(("n't", "'ll", "'d")) or _ADVERB.fullmatch(word):
        return "x"
    return "N" if is_code(word) or is_label(word) or word[0].isupper() else "w"


def _is_version(words: list[str], tags: list[str], index: int) -> bool:
    """Return whether the number at `index` is part of a name, as in "Python 3.12" but not "paid Acme 12 dollars"."""
    return tags[index + 1] not in "w9N" or is_finite(words[index + 1])


def _first_word_tag(words: list[str], tags: list[str]) -> str:
    """Tag a sentence's first word. It is capitalised anyway, so only the words after it can show that it is a name."""
    first = words[0].lower()
    if first in _IMPERATIVES:
        return "w" if tags[1] in "bh" else "x"
    if tags[1] == "N":
        after = next((index for index, tag in enumerate(tags) if tag != "N"), 0)
        is_subject = tags[after] in "s(" or is_finite("".join(words[after : after + 1]))
        return "x" if first.endswith(("ing", "ed")) and len(first) > 5 and not is_subject else "N"
    if tags[1] in "s(" or any(map(str.isdigit, first)) or first.endswith(("+", "#")):
        return "N"
    if tags[1] in "&,":
        is_listed = tags[2] == "N" and (tags[1] == "&" or "".join(tags[3:5]) in ("&N", ",N", ",&"))
        is_explained = " ".join(words[2:4]).startswith(_APPOSITION_STARTS)
        return "N" if is_listed or is_explained else "r" if tags[1] == "," else "w"
    following = next((word for word, tag in zip(words[1:4], tags[1:], strict=False) if tag != "r"), "")
    if tags[1] == "x" and words[1].endswith("ly"):
        following = "".join(words[2:3])
    has_verb = is_finite(following) or following in ("no", "never") or (guess_verb(following) and tags[2] in "daN")
    return "N" if has_verb else "w"
