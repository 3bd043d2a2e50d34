"""Replaces pronouns with the names that they refer to, where that is unambiguous."""

import re

from reverie._text.dates import MONTHS, WEEKDAYS
from reverie._text.sentences import AUXILIARIES, masked, verb_position
from reverie._text.terms import STOP_WORDS

_ADVERBS = (
    r"(?:(?:[a-z]+(?<!p)(?<!\bre)(?<!\bf)ly|simply|deeply|also|still|never|always|often|just|now|already|sometimes"
    r"|even|no longer|kind of|too|first|almost|once|seldom|last|then|very much|sort of) ){0,3}"
)
_FIRST_PERSON = re.compile(
    rf"(?<![\w/.-])(?:[Ii](?P<short>['’](?:m|ve|ll|d))\b|[Ii] (?P<adverbs>{_ADVERBS})(?P<verb>[a-z]+(?:['’]t)?)\b"
    r"|(?P<other>[Mm]y|me|myself)(?![\w/-]|\.\w))"
)
_BEFORE_NUMERAL = re.compile(r"\b(?:War|Phase|Part|Type|Level|Class|Chapter|Tier|Stage|Gate|variable|index) $")
_JOINT_SUBJECT = re.compile(r"(?:^|, |that )(?:[A-Z]\w+|[Mm]y \w+)(?: [A-Z]\w+)? and $")  # "Ben and I"
_FURTHER_VERB = re.compile(
    rf" (?:and|but) {_ADVERBS}(am|have|do|don['’]t|live|work|like|love|hate|prefer|use|own|need|want|enjoy|speak|play)"
    r"(?= (?!is\b|are\b|of\b)\w)"
)
_BEFORE_INFINITIVE = re.compile(r"\b(?:to|will|can|would|should|must|not)\b|n['’]t|'ll")
_CONTRACTIONS = {"m": " is", "ve": " has", "ll": " will", "d": "'d"}
_IRREGULAR = {"am": "is", "have": "has", "haven't": "hasn't", "don't": "doesn't"}
_UNINFLECTED_VERBS = frozenset(
    """was wasn't had hadn't did didn't will won't would wouldn't can can't cannot could couldn't should shouldn't must
    mustn't may might shall went got took made left said wrote built bought sold met ran kept paid sent chose became
    began broke found won lost saw ate drank drove flew gave grew heard held knew led put quit read set slept spent
    spoke stood swam taught thought told understood woke wore felt fell forgot came brought caught cut hit hurt let
    meant rode sang sat threw drew fed learnt is has does""".split()  # noqa: SIM905
)
_THIRD_PERSON = re.compile(r"(?i:(he|she|it|they)(['’](?:s|re|ve|ll))?|(his|her|its|their))(?= )")
#: "It" refers to nothing in "it is raining" and "it seems that".
_DUMMY_IT = re.compile(
    r"it(?:['’]s| \w+)? (?:\w+ ){0,3}?(?:that|whether|if|rain\w*|snow\w*|sunny|cold|hot|late|time|like|out|been)\b"
    r"|it(?:['’]s| is| was| would be| will be| takes| took| helps) (?:\w+ ){0,4}?to\b|it (?:seems|depends\W*$)",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?:(?:Dr|Mr|Mrs|Ms|Prof)\. )?[^\W\d_a-z][\w-]*(?: [^\W\d_a-z][\w-]*){0,3}")
_NOT_NAMES = STOP_WORDS | {*MONTHS, *WEEKDAYS, "yesterday", "today", "tomorrow", "everyone", "someone", "nobody"}
_BEFORE_THINGS = (" in ", " at ", " on ", " the ", "moved to ", "speaks ", "uses ", "joined ", "founded ", "runs ")
_DETERMINERS = ("the", "our", "my")
_PERSON = re.compile(
    r"\b(?:sister|brother|mother|father|mom|mum|dad|wife|husband|son|daughter|friend|boss|manager|colleague|doctor"
    r"|partner|customer|client|user|teacher|neighbou?r|aunt|uncle|cousin|engineer|landlord|man|woman|dog|cat)\b"
)
_TRAILING_ADVERBS = re.compile(
    r"(?: (?:no longer|also|still|never|always|now|just|already|[a-z]{4,}(?<!ami)(?<!pp)ly))+$"
)
#: A phrase that ends in a person, as "my friend" and "my friend Tomas" do, but not "my friend's car".
_PERSON_PHRASE = re.compile(rf"{_PERSON.pattern}(?: {_NAME.pattern})?$")
_PERSONAL_PRONOUN = re.compile(r"\b(?:he|him|his|she|her)\b")
_LONGEST_SUBJECT = 6
_LONGEST_STATEMENT = 1000


def as_speaker(text: str, speaker: str) -> str:
    """Rewrite the first person in `text` with the name `speaker`: "I live here" becomes "Ana lives here"."""
    mask = masked(text)
    edits = []
    for found in _FIRST_PERSON.finditer(mask):
        before = mask[max(0, found.start() - 24) : found.start()]
        if found["other"]:
            new = {"my": f"{speaker}'s", "myself": "themselves"}.get(found["other"].lower(), speaker)
        elif found["short"]:
            new = speaker + _CONTRACTIONS[found["short"][1:]]
        elif _BEFORE_NUMERAL.search(before):
            continue
        elif _JOINT_SUBJECT.search(before) or found["verb"] in ("and", "or"):
            new = speaker + found[0][1:]
        else:
            new = f"{speaker} {found['adverbs']}{_third_person(found['verb'])}"
        edits.append((found.start(), found.end(), new))
    if (opening := _FIRST_PERSON.match(mask)) and not opening["other"] and not _BEFORE_INFINITIVE.search(mask):
        edits += [(*found.span(1), _third_person(found[1])) for found in _FURTHER_VERB.finditer(mask)]
    parts, done = [], 0
    for start, end, new in sorted(edits):
        if start >= done:
            parts += [text[done:start], new]
            done = end
    return "".join([*parts, text[done:]])


def with_antecedent(text: str, previous: str) -> str:
    """Replace the pronoun that starts `text` with the subject of the `previous` statement, if it can only mean that."""
    found = _THIRD_PERSON.match(text)
    if not found or text.startswith("IT "):
        return text
    words = previous[:_LONGEST_STATEMENT].split(maxsplit=_LONGEST_SUBJECT + 1)
    verb = verb_position(words[: _LONGEST_SUBJECT + 1])
    if verb is None:
        return text
    subject, rest = _TRAILING_ADVERBS.sub("", " ".join(words[:verb])), " ".join(words[verb:])
    if not _can_refer_to((found[1] or found[3]).lower(), subject, rest, text) or _DUMMY_IT.match(text):
        return text
    after = text[found.end() :]
    if found[3]:
        return f"{subject}'{'' if re.search('[a-z]s$', subject) and found[3].lower() == 'their' else 's'}{after}"
    short = (found[2] or " ")[1:].lower()
    is_perfect = short == "s" and after.startswith((" been ", " got ", " had "))
    auxiliary = " has" if is_perfect else {"re": " are", "ve": " have", "ll": " will", "": ""}.get(short, " is")
    return subject + auxiliary + after


def _third_person(verb: str) -> str:
    verb = verb.replace("’", "'")
    if verb in _IRREGULAR:
        return _IRREGULAR[verb]
    if verb in _UNINFLECTED_VERBS or (
        verb.endswith("ed") and (not verb.endswith("eed") or verb in ("agreed", "disagreed"))
    ):
        return verb
    if re.search("[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    return f"{verb}es" if verb.endswith(("s", "sh", "ch", "x", "z", "o")) else f"{verb}s"


def _person_names(text: str) -> list[str]:
    """Return the names in `text` that could be a person's, leaving out acronyms and names after words like "in"."""
    return [
        found[0]
        for found in _NAME.finditer(text)
        if found[0].lower() not in _NOT_NAMES
        and found[0].istitle()
        and not text.endswith(_BEFORE_THINGS, 0, found.start())
    ]


def _can_refer_to(pronoun: str, subject: str, rest: str, text: str) -> bool:
    """Return whether the `pronoun` that starts `text` agrees with `subject`, and with nothing else.

    `rest` is what follows `subject` in its own statement.
    """
    first, *others = subject.split()
    is_name = bool(re.fullmatch(rf"{_NAME.pattern}(?: \d+)?", subject)) and first.lower() not in _NOT_NAMES
    is_phrase = bool(others) and (first.lower() in _DETERMINERS or first.endswith(("'s", "’s")))
    if "," in subject or any(word in STOP_WORDS and word != "and" for word in others):
        return False
    verb = rest.split()[0]
    if pronoun in ("they", "their"):
        is_pair = "and" in others and first.lower() not in _NOT_NAMES
        is_plural = is_phrase and bool(re.search(r"[^sui]s$", subject)) and verb not in ("is", "was", "has")
        return (is_pair or is_plural) and not re.search(r" [a-z]{2,}[^sui\W]s\b| and ", rest)
    if "and" in others or verb in ("are", "were", "have"):
        return False
    is_person = bool(_PERSON_PHRASE.search(subject))
    if pronoun in ("it", "its"):
        # In "The team chose a database. It is fast", "it" is as likely to be the object as the subject.
        is_state = verb in AUXILIARIES.split() or verb.endswith("s")
        has_object = bool(re.match(r"\S+ (?:not )?(?:an?|the|[A-Z]\w*)\b", rest))
        is_ambiguous = has_object and not (verb in ("is", "was") or (is_state and verb in ("runs", "costs")))
        # A plain name such as "Tomas" may be a person's. One spelled like "PostgreSQL" or "Python 3" is not.
        is_thing = is_phrase or (is_name and is_state and (not subject.istitle() or subject[-1].isdigit()))
        may_be_person = is_person or _PERSONAL_PRONOUN.search(f"{rest} {text}")
        return is_thing and not may_be_person and not is_ambiguous
    is_role = bool(re.match(r"(?:is|was|works as) (?:an?|the|our) ", rest))
    is_ambiguous = bool(_person_names(rest) or (_PERSON.search(rest) and not is_role))
    # Anything can "be" something, so "Easter is on Sunday" does not show that its subject is a person.
    is_named_person = is_name and (is_role or verb not in ("is", "was"))
    return (is_named_person or (is_phrase and is_person)) and not is_ambiguous
