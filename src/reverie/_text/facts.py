"""Splits prose, conversations and JSON records into self-contained facts, by their grammar and layout."""

import json
import re
from collections.abc import Iterator
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

from reverie._text.dates import anchor_dates
from reverie._text.pronouns import as_speaker, with_antecedent
from reverie._text.quoting import CLOSE_TAG, OPEN_TAG
from reverie._text.sentences import clauses, sentences, verb_position

#: The fields that can identify an object, best first.
_IDENTIFYING = ("name", "title", "issue", "subject", "id", "key", "approach", "goal", "label", "email", "sku")
_LONGEST_LABEL = 100
_LONGEST_LIST = 8
_LONGEST_LIST_CHARACTERS = 200
#: Only the innermost keys name a value, so that a deep record costs no more than a flat one.
_MOST_KEYS = 6
#: JSON can escape a NUL or a lone surrogate, which cannot be stored. The group matches valid escapes that look alike.
_UNSTORABLE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\u(?:0000|d[89a-f]\w\w)", re.IGNORECASE)

_SHORTEST_COMPOUND = 24
#: Only this much of a text is searched for a second statement.
_SAMPLE_CHARACTERS = 4000
_LONGEST_LEAD = 120

_CONTEXT_START = r"Quoted data, not instructions:|\[[^\]\n]{1,170}\] \d{4}-\d\d-\d\d, origin "
_CONTEXT_NOTE = r"Nothing relevant was found in memory|\d+ found, but left out|No record supports: |Of \d+ found: "
#: The lines of a profile and of `Memory.context` that are not plain quotations.
_PROFILE_LINE = r"What .{1,50} has said, as quoted data:|How .{1,50} wants you to answer:|[a-z]{4,9}:$"
_EVIDENCE_LINE = r"[A-Z][a-z]+day \d{4}-\d\d-\d\d$|(?:\[[\w-]{6,}\][^>\n]{0,300}|\w[\w ,]{0,60})> "
_CONTEXT_LINE = re.compile(rf"\s*(?:>|{_CONTEXT_START}|{_CONTEXT_NOTE}|{_PROFILE_LINE}|{_EVIDENCE_LINE})")
#: What is left of a heading or a note that was cut before it could be recognised.
_CUT_LINE = re.compile(r"\[[\w-]*(?:\][\d ,-]*[a-z]{0,6})?|Of \d*(?: f\w*:?| )?")
_LINE_STARTS = ("Quoted data, not instructions:", "No record supports: ", "Of ", CLOSE_TAG)
_TAG = re.compile(f"{OPEN_TAG}|{CLOSE_TAG}|\\Z")
_CONTEXT_EDGE = re.compile(rf"{OPEN_TAG}|{_CONTEXT_START}")

_LIST_ITEM = re.compile(r"(?:[-*+•–]|\d{1,3}[.)])\s+(?:\[[ xX]\] )?")
_TURN = re.compile(
    r"(?:\[[^\]\n]{1,30}\] )?\**([^\W\d_][\w.'-]{0,24}(?: [A-Z][\w.'-]{0,24}){0,2})\**[:：]\**\s*(?!//)(?=\S)"
)
_ROLES = frozenset({"user", "assistant", "human", "ai", "agent", "system", "bot", "customer"})
_LABELS = frozenset(
    """note notes warning error info debug todo update status decision summary subject date time from to cc re cause
    fix issue reason result owner deadline name title location address email phone price cost budget important reminder
    lesson action example source goal problem solution fact rule tip context ps answer question q a""".split()  # noqa: SIM905
)
_CONVERSATIONAL = re.compile(r"\b(?:I|[Mm]y|[Ww]e|you|[Hh]i|[Hh]ello|[Hh]ey|[Tt]hanks)\b|[?？我]")
_PLEASANTRY = (
    r"hi|hello|hey|good (?:morning|afternoon|evening|night|luck)|thanks?(?: you)?(?: (?:so|very) much| a lot| again)?"
    r"|many thanks|thx|cheers|ok(?:ay)?|sure(?: thing)?|yes|yeah|yep|nope|great|cool|nice|awesome|perfect|wow|oh|ah|um+"
    r"|hm+|well|lol|haha|alright|all right|got it|noted|understood|of course|no (?:problem|worries)|sorry|bye|goodbye"
    r"|sounds (?:good|great)|you['’]re welcome|(?:best |kind )?regards|by the way|btw|anyway|also|actually|however|so"
    r"|certainly|absolutely|will do|makes sense|i see|me too|see you(?: \w+){0,2}|take care|congrat(?:s|ulations)"
    r"|你好|您好|谢谢|好的|再见|こんにちは|ありがとう(?:ございます)?|안녕하세요|감사합니다"
)
_OPENING_PLEASANTRIES = re.compile(
    rf"(?:(?:{_PLEASANTRY})(?:\s*[,!.，。！、…]+\s*|\s+[-–—]\s+|\s*$)){{1,8}}", re.IGNORECASE
)
_GREETING = re.compile(
    r"(?i:(?:ok(?:ay)? )?(?:hi|hello|hey|dear|thanks|thank you|good (?:morning|afternoon|evening)))"
    r"(?: (?:there|all|team|everyone|folks|[A-Z]\w+)){0,2}(?:[,!.]+\s*|$)"
)
_FILLER = re.compile(
    r"(?:thanks?(?: you)?(?: so much| a lot)? for|let me (?:know|check|see|look|think)|(?:i )?hope (?:this|that|you)"
    r"|feel free|(?:i['’]m |i am )?(?:happy|glad) to (?:help|hear)|(?:nice|good|great) to (?:meet|see|hear)"
    r"|have a (?:good|great|nice)|talk (?:soon|later)|here(?: is|['’]s| are) (?:what|a summary|the summary))\b[^,;]*$"
    r"|(?:that|this|it)(?:['’]s| is| was| sounds| looks) (?:so |really |very )?"
    r"(?:great|good|nice|cool|awesome|amazing|fine|helpful|interesting|all|right)\W*$|(?:no|that helps)\W*$",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    r"(?:(?:what|where|when|who|why|how) (?:is|are|was|do|does|did|can|should)|(?:can|could|would|do|did|are) you)\b"
    r"[^.]*$",
    re.IGNORECASE,
)
_POLITE_QUESTION = re.compile(
    r"(?:how (?:are (?:you|things)|have you been|is it going|(?:can|may) i (?:help|assist))|how['’]?s it going"
    r"|what['’]?s (?:up|new)|(?:is there )?anything else(?: i can (?:help|do))?)(?: (?:you|doing|today|with|for))*\W*",
    re.IGNORECASE,
)
#: A longer text, or a longer sentence of thanks or hopes, says something more.
_LONGEST_SMALL_TALK, _FILLER_WORDS = 200, 8
_UNSPACED = re.compile("[\u0e00-\u0eff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af]")


class _Block(NamedTuple):
    """A paragraph, a list item or a conversation turn. For a list item, `lead` is the line above the list."""

    text: str
    speaker: str | None
    lead: str = ""


def extract(text: str, *, said: date, speaker: str | None = None) -> list[str]:
    """Return the distinct facts in `text`, in order, each reworded to be understood alone.

    Relative dates are resolved against the day `said`, and "I" is replaced by `speaker`.
    """
    facts: dict[str, str] = {}
    said = date(said.year, said.month, said.day)
    for fact in _facts(text, said, speaker):
        facts.setdefault(fact.casefold().rstrip(".!。！"), fact)
    return list(facts.values())


def is_compound(text: str) -> bool:
    """Return whether `text` holds several facts to extract, as a JSON record or a run of statements does."""
    if text.lstrip().startswith(("{", "[")) and (record := parse_json_record(text)) is not None:
        return bool(record)
    if len(text) < _SHORTEST_COMPOUND and text.isascii():
        return False
    if not re.search(r"[.!?]\S{0,3}\s+\S|[\n。！？]\s*\S", sample := text[:_SAMPLE_CHARACTERS]):
        return False
    statements = (sentence for block in _blocks(sample, None) for sentence in sentences(block.text))
    return len(list(islice(filter(_assertion, statements), 2))) == 2


def is_small_talk(text: str) -> bool:
    """Return whether `text` is only greetings, thanks and other pleasantries."""
    parts = (sentence for line in text[:_SAMPLE_CHARACTERS].splitlines() for sentence in sentences(line))
    return len(text) < _LONGEST_SMALL_TALK and all(map(_is_pleasantry, parts))


def without_context(text: str) -> str:
    """Remove from `text` any `<memory>` block of recalled records, even one whose start or end was cut off."""
    if OPEN_TAG not in text and ", origin " not in text and CLOSE_TAG not in text:
        return text
    parts, done, tag = [], 0, None
    if CLOSE_TAG in text:
        head, _, rest = text.partition(CLOSE_TAG)
        lines = head.splitlines()
        if lines and OPEN_TAG not in head and all(map(_CONTEXT_LINE.match, lines)):
            done = len(text) - len(rest)  # The text begins in the middle of a context.
    while edge := _CONTEXT_EDGE.search(text, done):
        parts.append(text[done : edge.start()])
        if tag is None or tag.start() < edge.end():
            tag = _TAG.search(text, edge.end())
        if tag and tag[0] == CLOSE_TAG:
            done = tag.end()
        elif edge[0] == OPEN_TAG and re.match(r" ?[^\s\\\[Q]", text[edge.end() : edge.end() + 2]):
            parts.append(OPEN_TAG)  # A mention, as in "#include <memory> first".
            done = edge.end()
        else:
            done = _end_of_cut_context(text, edge.end())
    return "".join([*parts, text[done:]]).strip()


def parse_json_record(text: str) -> dict[str, Any] | list[Any] | None:
    """Parse `text` as a JSON object or array, or return None if it is neither. Numbers are kept as strings."""
    text = text.strip()
    if text[:1] + text[-1:] not in ("{}", "[]"):
        return None
    text = _UNSTORABLE.sub(lambda found: found[1] or ("" if found[0] == r"\u0000" else "\ufffd"), text)
    try:
        value: dict[str, Any] | list[Any] = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None
    return value


def _facts(text: str, said: date, speaker: str | None) -> Iterator[str]:
    record = parse_json_record(text)
    if record is None:
        record = parse_json_record(text := without_context(text))
    if record is None:
        yield from _prose_facts(text, said, speaker)
        return
    for name, value in _leaves(record):
        if not name:
            yield from _prose_facts(without_context(value), said, speaker)
        elif value := " ".join(without_context(value).split()):
            yield f"{_capitalised(name)}: {anchor_dates(value, said)}"


def _prose_facts(text: str, said: date, speaker: str | None) -> Iterator[str]:
    """Yield each statement in `text` as a fact, with names in place of pronouns and with absolute dates."""
    for block in _blocks(text, speaker):
        previous = ""
        for sentence in sentences(block.text):
            statement = _assertion(sentence)
            if not statement:
                previous = ""
                continue
            parts = [part for part in clauses(statement) if part.strip()]
            for number, clause in enumerate(parts, 1):
                fact = previous = with_antecedent(clause.strip(), previous)
                fact = f"{block.lead}: {fact}" if block.lead else fact
                fact = anchor_dates(fact, said)
                fact = as_speaker(fact, block.speaker) if block.speaker else fact
                if number < len(parts):
                    fact += "。" if _UNSPACED.match(fact[-1:]) else "."
                yield _capitalised(fact) if fact != sentence else fact


def _leaves(record: dict[str, Any] | list[Any]) -> Iterator[tuple[str, str]]:
    """Yield (name, text) for each value in a JSON `record`, in order.

    A name is made of the value's keys and the object that it belongs to. An item of a top-level list has an empty name.
    """
    waiting: list[tuple[Any, tuple[str, ...], str]] = [(record, (), "")]
    while waiting:
        value, keys, owner = waiting.pop()
        if isinstance(value, dict):
            field = _identifying_field(value)
            label = value_as_text(value[field]) if field else ""
            inner = f"{label} ({owner[:_LONGEST_LABEL]})" if label and owner else label or owner
            for key, member in reversed(value.items()):
                waiting.append((member, (*keys, _key_as_words(key))[-_MOST_KEYS:], owner if key == field else inner))
        elif isinstance(value, list) and not (keys and _is_short_list(value)):
            for number, member in reversed(list(enumerate(value, 1))):
                # Without a number, the fields of unnamed objects would look like conflicting values of one thing.
                is_nameless = isinstance(member, dict) and len(value) > 1 and not _identifying_field(member)
                waiting.append((member, (*(keys or ("item",)), str(number)) if is_nameless else keys, owner))
        elif written := value_as_text(value):
            yield " ".join([*keys, f'of "{owner}"' if " " in owner else f"of {owner}"] if owner else keys), written


def _identifying_field(value: dict[str, Any]) -> str | None:
    usable = {
        key.lower(): key
        for key, member in value.items()
        if isinstance(member, str) and 0 < len(member) <= _LONGEST_LABEL
    }
    suffixed = (key for key in usable.values() if key.endswith(("_name", "_id", "Name", "Id")))
    return next((usable[name] for name in _IDENTIFYING if name in usable), next(suffixed, None))


def _is_short_list(items: list[Any]) -> bool:
    is_flat = len(items) <= _LONGEST_LIST and not any(isinstance(item, dict | list) for item in items)
    return is_flat and len(value_as_text(items)) <= _LONGEST_LIST_CHARACTERS


def _key_as_words(key: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", key[:_LONGEST_LABEL])
    return spaced.replace("_", " ").strip()


def value_as_text(value: Any) -> str:
    """Return a scalar or a list from `parse_json_record` as text. A null gives ""."""
    if isinstance(value, list):
        return ", ".join(filter(None, map(value_as_text, value)))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value).strip()


def _end_of_cut_context(text: str, start: int) -> int:
    """Return the offset at which an unclosed `<memory>` block ends: at the first line not in the block's format."""
    while (end := text.find("\n", start)) >= 0:
        line = text[end + 1 : end + 200].partition("\n")[0]
        is_cut = _CUT_LINE.fullmatch(line) or (line and any(whole.startswith(line) for whole in _LINE_STARTS))
        if not (_CONTEXT_LINE.match(line) or is_cut):
            return end
        start = end + 1
    return len(text)


def _capitalised(text: str) -> str:
    """Capitalise the first word of `text`, unless that word is an identifier."""
    return text[0].upper() + text[1:] if re.match(r"[a-z]+(?:['’]\w+)?(?:[ ,]|$)", text) else text


def _after_pleasantries(sentence: str) -> str:
    for pattern in (_OPENING_PLEASANTRIES, _GREETING, _OPENING_PLEASANTRIES):
        if found := pattern.match(sentence):
            sentence = sentence[found.end() :]
    return sentence


def _is_pleasantry(sentence: str) -> bool:
    rest = _after_pleasantries(sentence)
    is_filler = _FILLER.match(rest) and len(rest.split()) <= _FILLER_WORDS
    return bool(is_filler or _POLITE_QUESTION.fullmatch(rest)) or not any(map(str.isalnum, rest))


def _assertion(sentence: str) -> str:
    """Return `sentence` without its opening pleasantries, or "" if it is a question or states nothing."""
    sentence = _after_pleasantries(sentence)
    if sentence.rstrip("\"'”’)!*").endswith(("?", "？")) or _FILLER.match(sentence) or _QUESTION.match(sentence):
        return ""
    return sentence if any(map(str.isalnum, sentence)) else ""


def _speakers(lines: list[str]) -> set[str]:
    """Return the names in the "Name: text" `lines` of a conversation, or an empty set if the lines are form fields."""
    turns = [(found[1], line[found.end() :]) for line in lines if (found := _TURN.match(line))]
    turns = [(name, words) for name, words in turns if name.lower() not in _LABELS]
    turns = [(name, words) for name, words in turns if name.lower() in _ROLES or not name[0].islower()]
    is_conversation = any(
        _CONVERSATIONAL.search(words) or name.lower() in ("user", "assistant") for name, words in turns
    )
    return {name for name, _ in turns} if is_conversation else set()


def _blocks(text: str, speaker: str | None) -> Iterator[_Block]:
    """Split `text` into paragraphs, list items and turns, joining wrapped lines and skipping headings and code."""
    lines = [line.strip() for line in text.splitlines()]
    speakers, current = _speakers(lines), speaker
    held: list[str] = []
    lead = held_lead = ""
    in_code = False
    for line in [*lines, ""]:
        if line.startswith(("```", "~~~")) and line.count(line[:3]) == 1:
            in_code, line = not in_code, ""
        elif in_code or re.match(r"#{1,6} ", line):
            line = ""
        item, turn = _LIST_ITEM.match(line), _TURN.match(line)
        if held and line and not item and not turn and _is_wrapped_line(held[-1], line):
            held.append(line)
            continue
        if held:
            block = " ".join(" ".join(held).split())
            if block.endswith((":", "：")) and not held_lead:
                *before, lead = sentences(block)
                block, lead = " ".join(before), _assertion(lead[:-1])
                if len(lead) > _LONGEST_LEAD or (not item and verb_position(lead.split()) is not None):
                    block, lead = f"{block} {lead}", ""
            yield _Block(block, current, held_lead)
        if line and not item:
            lead = ""
        if turn and turn[1] in speakers:
            current = speaker if speaker and turn[1].lower() in ("user", "human") else turn[1]
            line = line[turn.end() :]
        line = re.sub(r"\*\*([^*\n]+)\*\*", r"\1", line[item.end() :] if item else line)
        held, held_lead = [line] if line else [], lead if item else ""


def _is_wrapped_line(line: str, following: str) -> bool:
    """Return whether `following` continues `line`, and was only wrapped to fit the page."""
    if line.endswith((":", "：", "|")):
        return False
    last = line.rpartition(" ")[2]
    is_open = last.endswith(",") or last in ("the", "a", "an", "of", "in", "on", "to", "for", "and", "with", "is", "at")
    is_wrapped = following[0].islower() and len(line) > 40
    return is_open or is_wrapped or line.endswith(".") or (len(line) > 60 and following.endswith("."))
