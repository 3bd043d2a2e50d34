"""Extracts the entities and relations from one record, whether it is prose, JSON, a table row or an agent's trace."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from reverie._text.facts import parse_json_record
from reverie._text.graph import prose, structured
from reverie._text.graph.names import Extraction, Mention, Triple, mention
from reverie._text.graph.tagger import Tagged, is_code, is_finite, is_label, tag_sentence
from reverie._text.pronouns import with_antecedent
from reverie._text.sentences import clauses, masked, sentences
from reverie._text.terms import listed
from reverie._types.records import Kind

#: An entity, a relation or a pair of aliases.
_Finding = Mention | Triple | tuple[Mention, Mention]

_TRACE_LINE = re.compile(r"^(Goal|Succeeded|Failed|Steps|About|Returned|Raised): (.*)", re.MULTILINE)

# Records embedded in text.
_OBJECT_START = re.compile(r"""\{\s*["']""")
_TOKEN = re.compile(r"""(?:\s|\#.*)*+("(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|[^\s"'#:,(){}\[\]]+|[:,(){}\[\]])""")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
#: Parentheses become a list. That suits a tuple, and also a long string, since a list of one item reads the same.
_AS_JSON = {"(": "[", ")": "]", "True": "true", "False": "false"}
_AS_JSON |= {same: same for same in (*":,{}[]", "true", "false")}
_JSON_ESCAPES = {"\\'": "'", '"': '\\"'}
_OPENS, _CLOSES = ("{", "["), ("}", "]")

# Prose.
_FACTUAL_KINDS = listed("fact decision lesson message passage summary")
_GENERIC_SPEAKERS = listed(
    "user assistant system tool human ai agent bot developer function model customer speaker unknown"
)
#: Any of these words puts the whole sentence in doubt, since the doubtful part can come before or after it.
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


def extract_graph(
    text: str, *, kind: Kind, title: str | None = None, speaker: str | None = None, is_row: bool = False
) -> Extraction:
    """Return the entities, relations and aliases in the `text` of a record of this `kind`.

    Pass `is_row` for a table row, written with one "column: value" line for each cell.
    """
    record = structured.cells(text) if is_row else parse_json_record(text)
    if record:
        return _merge_findings(structured.statements(record, title, is_row))
    is_named = speaker and re.sub(r"[\W\d_]+\Z", "", speaker[:_LONGEST_NAME].lower()) not in _GENERIC_SPEAKERS | {""}
    person = mention(speaker, "person") if speaker and is_named else None
    text = _strip_trace_labels(text) if kind in ("episode", "trace") else text
    records, text = _embedded_records(text) if kind in _FACTUAL_KINDS else ([], text)
    # An embedded record is not about the title of the surrounding text, so it must name its own subject.
    quoted = (structured.statements(one, None, False) for one in records)
    return _merge_findings(chain(*quoted, _read_prose(text, kind in _FACTUAL_KINDS, person)))


def _read_prose(text: str, is_factual: bool, speaker: Mention | None) -> Iterator[_Finding]:
    """Yield the names in `text`, and if `is_factual` its relations and aliases. Code yields only identifiers."""
    is_fenced = False
    for line, is_quoted in _lines(_WRAPPED.sub(" ", text)):
        if line.lstrip().startswith(("```", "~~~")) and line.count(line.lstrip()[:3]) == 1:
            is_fenced = not is_fenced
        elif string := _STRING_LINE.fullmatch(line):
            yield from _identifiers(string[1])
        elif is_fenced or (not line.endswith(".") and _CODE_LINE.search(line.strip())):
            yield from _identifiers(line)
        else:
            previous = ""
            for sentence in sentences(_MARKUP.sub("", line)):
                sentence = _LABEL.sub("", sentence)
                whole = tag_sentence(sentence)
                if is_factual and len(sentence) <= _LONGEST_SENTENCE and not _DOUBT.search(sentence):
                    yield from prose.aliases(whole)
                    for clause in clauses(sentence):
                        previous = clause = _resolve_pronoun(clause, previous)
                        yield from _asserted_triples(clause, whole, None if is_quoted else speaker)
                else:
                    previous = ""
                yield from _names(whole)


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each line of `text`, and whether it is in a block quote or in a quotation that spans several lines."""
    mask, start = masked(text), 0
    for line, whole in zip(text.splitlines(), text.splitlines(keepends=True), strict=True):
        end = start + len(line)
        has_masked_break = "_" in (mask[start - 1 : start], mask[end : end + 1])
        yield line, has_masked_break or line.lstrip().startswith(">")
        start += len(whole)


def _resolve_pronoun(clause: str, previous: str) -> str:
    """Replace the pronoun that starts `clause`, unless it is ambiguous, as "it" is after "The bank froze our card"."""
    is_unclear = clause[:2].lower() == "it" and _SECOND_THING.search(previous)
    return with_antecedent(clause, previous) if previous and not is_unclear else clause


def _asserted_triples(clause: str, whole: Tagged, speaker: Mention | None) -> Iterator[Triple]:
    """Yield the relations that `clause` asserts, leaving out what it negates. `whole` is its tagged sentence."""
    if negation := _NEGATION.search(clause):
        # "Acme uses Redis because it isn't slow" still says what Acme uses.
        contrast = _CONTRAST.search(clause, 0, negation.end() + 1)
        if not contrast:
            return
        clause = clause[: contrast.start()]
    yield from prose.triples(whole if clause == whole.text else tag_sentence(clause), speaker)


def _names(line: Tagged) -> Iterator[Mention]:
    """Yield an entity for each name in `line`. If a name contains identifiers such as INC-7, yield only those."""
    for run in _NAME.finditer(line.tags):
        labels = [word for word in line.words[run.start() : run.end()] if is_label(word)]
        yield from (mention(name) for name in labels or [line.span_text(*run.span())] if len(name) <= _LONGEST_NAME)


def _identifiers(code: str) -> Iterator[Mention]:
    for word in tag_sentence(code).words:
        if is_code(word) and len(word) <= _LONGEST_NAME and word[0] not in '"“' and any(map(str.isalpha, word)):
            yield mention(word)


def _merge_findings(findings: Iterable[_Finding]) -> Extraction:
    """Combine `findings`, keeping each entity once with its first spelling and its first specific type."""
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
    merged = (
        Triple(known[t.subject.key], t.predicate, t.object if isinstance(t.object, str) else known[t.object.key])
        for t in triples
    )
    same = ((known[first.key], known[second.key]) for first, second in pairs)
    return Extraction(tuple(known.values()), tuple(dict.fromkeys(merged)), tuple(dict.fromkeys(same)))


def _strip_trace_labels(text: str) -> str:
    """Remove labels such as "Goal:" from an episode or a trace, and drop its "Steps:" line, which only lists tools."""
    return _TRACE_LINE.sub(lambda line: {"Steps": "", "Goal": _drop_imperative(line[2])}.get(line[1], line[2]), text)


def _drop_imperative(goal: str) -> str:
    """Replace the verb of a goal such as "Invoice Acme" with "to", so that it is not taken for part of a name.

    A goal that starts with its subject, such as "Ana Lima needs help", is returned unchanged.
    """
    line = tag_sentence(goal)
    end = len(line.tags) - len(line.tags.lstrip("N"))
    is_imperative = end > 1 and not is_code(line.word(0)) and line.tag(end) != "s" and not is_finite(line.word(end))
    return f"to {goal[line.spans[1][0] :]}" if is_imperative else goal


def _embedded_records(text: str) -> tuple[list[dict[str, Any] | list[Any]], str]:
    """Return the JSON objects and Python dicts that are embedded in `text`, and the text without them.

    A variable in a dict is read as null. A dict that contains any other expression is skipped.
    """
    records, rest = [], []
    position = taken = 0
    while opening := _OBJECT_START.search(text, position):
        tokens, position = _as_json(text, opening.start())
        if record := parse_json_record("".join(tokens)):
            records.append(record)
            rest.append(text[taken : opening.start()])
            taken = position
    return records, "{}".join([*rest, text[taken:]])


def _as_json(text: str, position: int) -> tuple[list[str], int]:
    """Translate the object that starts at `position` into JSON tokens. Return them and the offset where they end."""
    tokens: list[str] = []
    depth = 0
    while found := _TOKEN.match(text, position):
        token, position = _json_token(found[1]), found.end()
        if token[0] == '"' and tokens[-1][-1] == '"':  # Python joins adjacent strings.
            tokens[-1], token = tokens[-1][:-1], token[1:]
        elif token in _CLOSES and tokens[-1] == ",":
            tokens.pop()
        tokens.append(token)
        depth += (token in _OPENS) - (token in _CLOSES)
        if not depth:
            break
    return tokens, position


def _json_token(token: str) -> str:
    if token[0] in "\"'":
        return '"' + re.sub(r"""\\.|\"""", lambda found: _JSON_ESCAPES.get(found[0], found[0]), token[1:-1]) + '"'
    return _AS_JSON.get(token) or (token if _NUMBER.fullmatch(token) else "null")
