"""What one record says about entities, whatever its form.

Episodes and traces, whose lines begin with a label and go on with a capital that shows no name.

Records quoted inside other text: a JSON object in a README, or a Python dict in a script.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from reverie._text import facts
from reverie._text.facts import parsed
from reverie._text.graph import prose, structured
from reverie._text.graph.names import Mention, Reading, Triple, mention
from reverie._text.graph.prose import aliases
from reverie._text.graph.tagger import Tagged, is_code, is_finite, is_label, tagged
from reverie._text.judge.vocabulary import listed
from reverie._text.pronouns import with_antecedent
from reverie._text.sentences import clauses, sentences
from reverie._types.records import Kind

_LABELLED = re.compile(r"^(Goal|Succeeded|Failed|Steps|About|Returned|Raised): (.*)", re.MULTILINE)


def unlabelled(text: str) -> str:
    """Each line as a sentence of its own. The list of tools says how something was done, and not to what."""
    return _LABELLED.sub(lambda line: {"Steps": "", "Goal": _past_verb(line[2])}.get(line[1], line[2]), text)


def _past_verb(goal: str) -> str:
    """A goal such as "Invoice Acme" is an order, unless its first words are a subject, as in "Ana Lima needs help"."""
    line = tagged(goal)
    end = len(line.tags) - len(line.tags.lstrip("N"))
    is_order = end > 1 and not is_code(line.word(0)) and line.tag(end) != "s" and not is_finite(line.word(end))
    return f"to {goal[line.spans[1][0] :]}" if is_order else goal


_OPENING = re.compile(r"""\{\s*["']""")
_TOKEN = re.compile(r"""(?:\s|\#.*)*+("(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|[^\s"'#:,(){}\[\]]+|[:,(){}\[\]])""")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
#: A tuple is read as a list, and so is a long string in parentheses, since a list of one says the same.
_AS_JSON = {"(": "[", ")": "]", "True": "true", "False": "false"} | {
    same: same for same in (*":,{}[]", "true", "false")
}
_OPENS, _CLOSES = ("{", "["), ("}", "]")


def quoted_records(text: str) -> tuple[list[dict[str, Any] | list[Any]], str]:
    """The records, and the rest of the text. A variable reads as null; with any other expression it is no record."""
    records, rest = [], []
    position = taken = 0
    while opening := _OPENING.search(text, position):
        tokens, position = _as_json(text, opening.start())
        if record := parsed("".join(tokens)):
            records.append(record)
            rest.append(text[taken : opening.start()])
            taken = position
    return records, "{}".join([*rest, text[taken:]])


def _as_json(text: str, position: int) -> tuple[list[str], int]:
    """The tokens of the object that opens here, and where it ends or stops making sense."""
    tokens: list[str] = []
    depth = 0
    while found := _TOKEN.match(text, position):
        token, position = _translated(found[1]), found.end()
        if token[0] == '"' and tokens[-1][-1] == '"':  # Python joins adjacent strings.
            tokens[-1], token = tokens[-1][:-1], token[1:]
        elif token in _CLOSES and tokens[-1] == ",":
            tokens.pop()
        tokens.append(token)
        depth += (token in _OPENS) - (token in _CLOSES)
        if not depth:
            break
    return tokens, position


def _translated(token: str) -> str:
    if token[0] in "\"'":
        return '"' + re.sub(r"""\\.|\"""", _escaped, token[1:-1]) + '"'
    return _AS_JSON.get(token) or (token if _NUMBER.fullmatch(token) else "null")


def _escaped(found: re.Match[str]) -> str:
    return {"\\'": "'", '"': '\\"'}.get(found[0], found[0])


_Finding = Mention | Triple | tuple[Mention, Mention]

_STATING = listed("fact decision lesson message passage summary")
_ROLES = listed("user assistant system tool human ai agent bot developer function model customer speaker unknown")
#: Any of these puts the whole sentence in doubt, since what it governs can stand on either side of it.
_DOUBT = re.compile(
    r"\?|\b(?:if|unless|when(?:ever)?|as long as|in case|whether|maybe|perhaps|probably|possibly|apparently"
    r"|reportedly|allegedly|supposedly|suppose|assum(?:e|ing)|imagine|hopefully|ideally|rumou?r\w*|according"
    r"|(?:think|believe|claim|hope|doubt|guess|suspect"
    r"|seem|wish)s?|thought|claimed|heard|unclear|unsure|false|untrue|not (?:true|sure)|tomorrow|someday"
    r"|next (?:week|month|quarter|year)|in theory|kidding)\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:not|no|never|neither|nor|nobody|nothing|none|cannot|formerly|previously)\b|n['’]t\b", re.I
)
_CONTRAST = re.compile(r",? (?:because|but|so|although|though|which|who) |, not ")
_CODE_LINE = re.compile(
    r"[{};]\s*\Z|\A\s*(?:def|class|import|from|return|func|fn|const|let|var|if|for) | [=!:+]?= |\A\s*(?://|@)"
    r'|\A\w+="'
)
#: An indented line that is one string, as in a list or a long argument.
_STRING_LINE = re.compile(r'\s+"([^"]*)",?')
_MARKUP = re.compile(r"\A\s*(?:[-*+>•]|#{1,6}|\d{1,3}[.)])\s+|\*\*")
#: A long line that stops in mid-sentence was wrapped to fit a page.
_WRAPPED = re.compile(r"\n(?<=.{50}[\w,]\n)(?=[a-z]+ )")
_LABEL = re.compile(r"\A(?:Decision|Note|Update|Lesson|Fact|Correction|FYI): ")
_NAME = re.compile("N+")
_SECOND_THING = re.compile(r" (?:our|my|his|her|their) ")
#: No plain statement is longer, and the bound keeps the cost of odd text linear.
_LONGEST_SENTENCE = 600
_LONGEST_NAME = 400


def read(
    text: str, *, kind: Kind, title: str | None = None, speaker: str | None = None, is_row: bool = False
) -> Reading:
    """`is_row` is for a table's row, written as a line "column: value" for each cell."""
    record = structured.cells(text) if is_row else facts.parsed(text)
    if record:
        return _gathered(structured.statements(record, title, is_row))
    is_named = speaker and re.sub(r"[\W\d_]+\Z", "", speaker[:_LONGEST_NAME].lower()) not in _ROLES | {""}
    person = mention(speaker, "person") if speaker and is_named else None
    text = unlabelled(text) if kind in ("episode", "trace") else text
    records, text = quoted_records(text) if kind in _STATING else ([], text)
    # A quoted record is not about the title of the text around it, so it must name its own subject.
    quoted = (structured.statements(one, None, False) for one in records)
    return _gathered(chain(*quoted, _prose(text, kind in _STATING, person)))


def _prose(text: str, is_stating: bool, speaker: Mention | None) -> Iterator[_Finding]:
    is_fenced = False
    for line in _WRAPPED.sub(" ", text).splitlines():
        if line.lstrip().startswith("```"):
            is_fenced = not is_fenced
        elif string := _STRING_LINE.fullmatch(line):
            yield from _identifiers(string[1])
        elif is_fenced or (not line.endswith(".") and _CODE_LINE.search(line.strip())):
            yield from _identifiers(line)
        else:
            previous = ""
            for sentence in sentences(_MARKUP.sub("", line)):
                sentence = _LABEL.sub("", sentence)
                whole = tagged(sentence)
                if is_stating and len(sentence) <= _LONGEST_SENTENCE and not _DOUBT.search(sentence):
                    yield from aliases(whole)
                    for clause in clauses(sentence):
                        previous = clause = _resolved(clause, previous)
                        yield from _stated(clause, whole, speaker)
                else:
                    previous = ""
                yield from _names(whole)


def _resolved(clause: str, previous: str) -> str:
    """After "The airline moved our flight", "it" could be either."""
    is_unclear = clause[:2].lower() == "it" and _SECOND_THING.search(previous)
    return with_antecedent(clause, previous) if previous and not is_unclear else clause


def _identifiers(code: str) -> Iterator[Mention]:
    return (mention(word) for word in tagged(code).words if is_code(word) and _is_identifier(word))


def _is_identifier(word: str) -> bool:
    return len(word) <= _LONGEST_NAME and word[0] not in '"“' and any(map(str.isalpha, word))


def _stated(clause: str, whole: Tagged, speaker: Mention | None) -> Iterator[Triple]:
    if negation := _NEGATION.search(clause):
        # "Acme uses Redis because it isn't slow" still says what Acme uses.
        contrast = _CONTRAST.search(clause, 0, negation.end() + 1)
        if not contrast:
            return
        clause = clause[: contrast.start()]
    yield from prose.triples(whole if clause == whole.text else tagged(clause), speaker)


def _names(line: Tagged) -> Iterator[Mention]:
    for run in _NAME.finditer(line.tags):
        labels = [word for word in line.words[run.start() : run.end()] if is_label(word)]
        yield from (mention(name) for name in labels or [line.written(*run.span())] if len(name) <= _LONGEST_NAME)


def _gathered(findings: Iterable[_Finding]) -> Reading:
    """Each entity once, as it was first spelled and with the first type that anything showed."""
    known: dict[str, Mention] = {}
    triples: list[Triple] = []
    pairs: list[tuple[Mention, Mention]] = []
    for finding in findings:
        parts = (finding.subject, finding.object) if isinstance(finding, Triple) else finding
        named = [part for part in (parts if isinstance(parts, tuple) else [parts]) if isinstance(part, Mention)]
        if any(not 0 < len(entity.name) <= _LONGEST_NAME for entity in named):
            continue
        for entity in named:
            first = known.setdefault(entity.key, entity)
            if first.type == "thing" != entity.type:
                known[entity.key] = Mention(first.key, first.name, entity.type)
        if len(named) == 2 and named[0].key == named[1].key:
            continue
        if isinstance(finding, Triple):
            triples.append(finding)
        elif isinstance(finding, tuple):
            pairs.append(finding)
    settled = (
        Triple(known[t.subject.key], t.predicate, t.object if isinstance(t.object, str) else known[t.object.key])
        for t in triples
    )
    same = ((known[first.key], known[second.key]) for first, second in pairs)
    return Reading(tuple(known.values()), tuple(dict.fromkeys(settled)), tuple(dict.fromkeys(same)))
