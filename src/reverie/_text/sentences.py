"""Splits prose into sentences, and sentences into independent clauses."""

import re
from collections.abc import Iterator

#: A single quote opens a quotation only before a word, and not before a shortened one such as '90s or 'em.
_OPENING_QUOTE = r"(?<![^\s(\[:,*—–-])['‘](?=\S)(?!\d\ds?\b(?!['’])|(?:em|n|till?|cause|cos|bout|tis|twas)\b)"
_QUOTED_TEXT = rf"(?:(?!{_OPENING_QUOTE})[\s\S]){{1,2000}}?(?<=\S)"
#: The mark in "the kids' school" closes a quotation only if no later one does.
_SINGLE_QUOTED = rf"{_OPENING_QUOTE}(?:{_QUOTED_TEXT}(?!(?<=s). \w)|{_QUOTED_TEXT})['’](?!\w)"
#: Wrapped lines may have been joined, which leaves the marker in mid-line. Before a number it means "more than".
_BLOCK_QUOTE = r"(?:(?m:^)|(?<=[.!?,:] )|(?<= )(?=> (?:I|[Mm]y)\b))>(?! ?[\d=$]).+"
#: Spans that are never cut or rewritten. Their lengths are bounded, so that an unclosed one costs little.
_PROTECTED = re.compile(
    r'```[^`]{1,2000}```|`[^`\n]{1,300}`|(?<!\d)"[^"]{1,2000}"|“[^“”]{1,2000}”|「[^「」\n]{1,300}」'
    rf"|{_SINGLE_QUOTED}|{_BLOCK_QUOTE}"
    r"|\([^()\n]{1,300}\)|://\w(?:\S*\w)?"
)
_END = re.compile(r"""(?<![.!?…])[.!?…]++["'”’)\]*]*+(?=\s|$)|[。！？]++[」』”）]*+""")
_TITLES = "mr mrs ms dr prof st mt sr jr gen capt lt sgt rev e.g i.e vs cf approx fig vol ca incl dept est"
_ABBREVIATIONS = frozenset(_TITLES.split())
#: These abbreviations can also end a sentence, so the next word decides.
_SHORT_FORM = re.compile(
    r"(?:[a-z]\.)+[a-z]|ph\.d|etc|inc|ltd|co|corp|ave|rd|no|al|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|[a-z]"
)
_OPENER = re.compile(r"(?:The|A|An|It|He|She|They|We|I|You|This|That|There|Our|My|His|Her|Its|Their|But|Then)\b(?!\.)")
_LAST_WORD = re.compile(r"(?<![\w.'’/-])[\w.]+\Z")
_NEXT = re.compile(r"\s*(\S{0,12})")
_CLAUSE_BREAK = re.compile(r"; (?:(?:and|but|however,) )?|；|,? (?:and|but) (?=\w)")
AUXILIARIES = "is are was were am has have had will would can could should must may might does do did cannot won't"
_VERBS = """use run live work like love hate prefer own need want lead manage cost take make go get keep start end open
    close require support handle store hold report teach speak play drive eat drink pay send expire depend belong
    recommend think know say write read build maintain serve stay contain return fail feel enjoy meet"""
_PAST = "went got took made left said wrote built bought sold met ran kept paid sent chose became began broke found won"
_FINITE = re.compile(
    rf"(?:{'|'.join(AUXILIARIES.split())})(?:n['’]t)?|(?:{'|'.join(_VERBS.split())})e?s|{'|'.join(_PAST.split())}"
    r"|[a-z]{2,}[^e\W]ed|\w+['’](?:m|re|ve|ll)"
)
_SUBJECT = re.compile(r"(?:I|we|he|she|they|it)\b")
_OPENING_ADVERBS = re.compile(r"^(?:(?:\w{4,}ly|now|still|also|just|always|never|often|no longer),? )+", re.IGNORECASE)
_NOUN_PHRASE = re.compile(r"[A-Z]|(?:the|our|my|his|her|their|its) ")
#: These words make what follows conditional, doubtful or reported. Splitting after one would lose that.
_QUALIFYING_WORD = re.compile(
    r"\b(?:if|unless|when|whenever|until|once|whether|that|who|which|because|either|between|both|maybe|perhaps|probably"
    r"|possibly|apparently|reportedly|allegedly|suppose|assuming|according|(?:think|believe|say|claim|hope|doubt|guess"
    r"|suspect|seem|wish)s?|thought|said|claimed|heard|told)\b",
    re.IGNORECASE,
)
#: A subject is a few words long, so a verb that comes later belongs to something else.
_LONGEST_SUBJECT = 5
_LONGEST_CLAUSE = 400


def sentences(line: str) -> Iterator[str]:
    """Yield the sentences in `line`. Quotations, code spans and parentheses are never split."""
    mask, start = masked(line), 0
    for end in _END.finditer(mask):
        if _ends_sentence(mask, end):
            yield line[start : end.end()].strip()
            start = end.end()
    if rest := line[start:].strip():
        yield rest


def clauses(sentence: str) -> Iterator[str]:
    """Yield the independent clauses of `sentence`: the parts that have a subject and a verb and are true alone."""
    mask, start = masked(sentence), 0
    qualified_from = found.start() if (found := _QUALIFYING_WORD.search(mask)) else len(mask)
    for joint in _CLAUSE_BREAK.finditer(mask):
        if joint.start() > qualified_from or joint.start() - start > _LONGEST_CLAUSE:
            break
        left, right = mask[start : joint.start()], mask[joint.end() : joint.end() + _LONGEST_CLAUSE]
        if joint[0] == "；" or (_is_clause(left) and _starts_clause(right, joint[0])):
            yield sentence[start : joint.start()]
            start = joint.end()
    yield sentence[start:]


def masked(text: str) -> str:
    """Replace the contents of code, quotations, block quotes, parentheses and URLs with as many underscores."""

    def blank(found: re.Match[str]) -> str:
        kept = 2 if found[0][-1] in "\"”'’" and found[0][-2] in ".!?" else 1
        return found[0][0] + "_" * (len(found[0]) - 1 - kept) + found[0][-kept:]

    return _PROTECTED.sub(blank, text)


def verb_position(words: list[str]) -> int | None:
    """Return the index in `words` of the first word after the subject that looks like a finite verb, if any."""
    for index, word in enumerate(words[1:], 1):
        if _FINITE.fullmatch(word) and words[index - 1].lower() not in ("the", "a", "an", "to", "of", "our", "my"):
            return index
    return None


def lacks_subject(sentence: str) -> bool:
    """Return whether `sentence` is like "Lives in Leeds" or "Answer in French": no finite verb follows a subject."""
    words = _OPENING_ADVERBS.sub("", sentence).split(maxsplit=2 * _LONGEST_SUBJECT)[: 2 * _LONGEST_SUBJECT]
    if not words or (first := words[0].lower()) in ("the", "a", "an", "our", "we"):
        return False
    has_unlisted_verb = not first.endswith("s") and any(re.fullmatch(r"[a-z]{2,}[^s]s", word) for word in words[1:3])
    return bool(_FINITE.fullmatch(first)) or not (verb_position(words) or has_unlisted_verb)


def is_past(sentence: str) -> bool:
    """Return whether the first finite verb in `sentence` is in the past tense."""
    words = (word.strip(",.!") for word in sentence.lower().split())
    verb = next((word for word in words if _FINITE.fullmatch(word)), "")
    return verb.endswith("ed") or verb in ("was", "were", "had", "did", *_PAST.split())


def _ends_sentence(mask: str, end: re.Match[str]) -> bool:
    if end[0][0] in "。！？":
        return True
    following = found[1] if (found := _NEXT.match(mask, end.end())) else ""
    if end[0] != ".":
        return not following[:1].islower() or end[0][-1] in "!?"
    found = _LAST_WORD.search(mask[max(0, end.start() - 24) : end.start()])
    word = found[0].lower() if found else ""
    if word in _ABBREVIATIONS:
        return word in ("ms", "st", "est") and bool(_OPENER.match(following))
    if len(word) == 1 and re.search(r"\d ?°?\Z", mask[max(0, end.start() - 4) : end.start() - 1]):
        return True  # A unit, not an initial.
    return not _SHORT_FORM.fullmatch(word) or bool(_OPENER.match(following))


def _is_clause(text: str) -> bool:
    words = text.split()
    if len(words) < 3:
        return False
    return verb_position(words) is not None or bool(_SUBJECT.match(text[0].lower() + text[1:])) or words[0] == "I"


def _starts_clause(text: str, joint: str) -> bool:
    words = text.split(maxsplit=_LONGEST_SUBJECT + 1)[: _LONGEST_SUBJECT + 1]
    if len(words) < 3:
        return False
    if _SUBJECT.match(text):
        return True
    verb = verb_position(words)
    if verb is None or _QUALIFYING_WORD.search(" ".join(words[:verb])) or "and" in words[:verb]:
        return False
    if joint[0] == " " and words[verb].endswith("ed"):  # "the logs and the files stored there" is one phrase.
        return False
    return joint[0] == ";" or bool(_NOUN_PHRASE.match(text))
