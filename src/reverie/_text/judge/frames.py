"""Judges two statements that are the same sentence but for one part, such as "lives in Paris" and "lives in Rome".

The shared words are the frame. The verdict depends on whether the differing part is a value, and can have only one.
"""

from typing import Literal, NamedTuple

from reverie._text.judge import vocabulary
from reverie._text.judge.statements import FIGURES, Kind, Statement, Word, Words, content, figure_types
from reverie._text.judge.subjects import head
from reverie._text.judge.vocabulary import key

#: The verdict of a rule. Only `verdicts` decides that two statements are the same.
Outcome = Literal["replaces", "conflicts", "apart"]

_USE = key("use")
_EVERY = key("every")
_WHEN = frozenset({Kind.TIME, Kind.WEEKDAY, Kind.DATE})


class _Exchange(NamedTuple):
    """The difference between two statements: the `old` and `new` words, and the shared words `before` and `after`."""

    #: Starts just after the verb.
    before: Words
    old: Words
    new: Words
    after: Words


def judge_exchange(older: Statement, newer: Statement) -> Outcome | None:
    """Return the verdict on two statements that differ in only one part, or None if they differ in more."""
    start = _common_prefix_length(older.words, newer.words)
    end = _common_prefix_length(older.words[start:][::-1], newer.words[start:][::-1])
    old, new = older.words[start : len(older.words) - end], newer.words[start : len(newer.words) - end]
    if older.verb != newer.verb or older.negated != newer.negated:
        return None
    if start <= older.verb_at:
        is_subject = end >= len(older.words) - len(older.lead) - len(older.subject)
        return _judge_other_subject(older, newer) if is_subject else None
    exchange = _Exchange(older.words[older.verb_at + 1 : start], old, new, older.words[len(older.words) - end :])
    if not old or not new:
        return "conflicts" if _lengthens_a_name(exchange) and _judge_value(older, newer, exchange) != "apart" else None
    if _is_two_parts(old, new) and not (_names_a_slot(exchange.before) and old[0].capital and new[0].capital):
        return None
    if any(word.text == "instead-of" for word in (*new, *exchange.before)):
        return None
    are_amounts = old[0].kind is new[0].kind is Kind.NUMBER
    if older.negated or newer.adds or ("can" in older.said and not are_amounts):
        return "apart"
    if any(word.kind is Kind.AUXILIARY for word in exchange.after[:1]):
        return "apart"  # What was taken for the verb is part of a long subject.
    return _judge_value(older, newer, exchange)


def _common_prefix_length(first: Words, second: Words) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one.key != other.key), min(len(first), len(second)))


def _judge_other_subject(older: Statement, newer: Statement) -> Outcome | None:
    """Judge statements that differ only in subject. `newer` replaces `older` if both name a role's sole holder."""
    named = all(one.subject and all(word.capital for word in one.subject) for one in (older, newer))
    if named and not (older.past or older.negated or newer.adds or older.lead or newer.lead):
        if older.verb == "be" and _is_an_office(older.rest):
            return "replaces"
        if newer.said & vocabulary.PRESENT_MARKERS and older.verb in vocabulary.RUNNING and not older.passive:
            return "replaces"
    return None if newer.changed else "apart"


def _is_an_office(rest: Words) -> bool:
    """Return whether `rest` names a role with one holder: "the captain of the ferry", "our treasurer"."""
    title = head(rest)
    is_chief = any(word.text in ("head", "chief") for word in rest[:2])
    if title is None or not (title.key in vocabulary.OFFICES or is_chief):
        return False
    if rest[0].text == "the":
        return len(content(rest)) > 1
    return rest[0].text in ("our", "my") or (rest[0].capital and any(word.kind is Kind.POSSESSIVE for word in rest))


def _lengthens_a_name(exchange: _Exchange) -> bool:
    """Return whether two statements differ only by words added to a name: "Guinea" and "Equatorial Guinea"."""
    extra = exchange.old or exchange.new
    beside = (*exchange.before[-1:], *exchange.after[:1])
    is_name = bool(extra) and extra[0].kind is Kind.NAME and all(word.capital or word.text == "of" for word in extra)
    return is_name and any(word.kind is Kind.NAME for word in beside)


def _is_two_parts(old: Words, new: Words) -> bool:
    """Return whether `old` and `new` differ in both a value and its qualifier: "$5 in Spain" and "$7 in Peru"."""
    if _is_one_name(old) and _is_one_name(new):
        return False
    inner = {word.key for word in old[1:-1] if word.kind is not Kind.ARTICLE and word.text != "of"}
    return any(word.key in inner for word in new[1:-1]) or _has_phrases(old) or _has_phrases(new)


def _is_one_name(words: Words) -> bool:
    return all(word.kind is Kind.NAME or word.text in vocabulary.PARTICLES for word in words)


def _has_phrases(words: Words) -> bool:
    if words[0].capital and words[-1].capital and not any(word.kind in FIGURES for word in words):
        return False  # A title.
    joints = (Kind.PREPOSITION, Kind.AUXILIARY, Kind.PUNCTUATION)
    return any(word.kind in joints and word.text != "of" for word in words[1:])


def _judge_value(older: Statement, newer: Statement, exchange: _Exchange) -> Outcome:
    """Return the verdict on two statements that differ only in a value after the verb, such as a date or a place."""
    if exchange.old and exchange.new and exchange.old[0].kind in FIGURES and exchange.new[0].kind in FIGURES:
        outcome = _judge_figure(older, exchange)
    elif older.past:
        outcome = _judge_past(older, exchange)
    elif _on_one_scale(exchange) and older.verb not in vocabulary.MANY_VALUED - {"have"} and "a" not in older.said:
        outcome = "replaces"
    elif _is_a_frequency(exchange):
        outcome = "apart" if older.verb in vocabulary.MANY_VALUED else "replaces"
    else:
        outcome = _judge_complement(older, exchange) if older.verb == "be" else _judge_object(older, exchange)
        outcome = _weaken_if_unlike(outcome, exchange)
    announced = newer.corrects or not newer.said.isdisjoint(vocabulary.PRESENT_MARKERS)
    if announced and (outcome == "conflicts" or "instead" in newer.said):
        return "replaces"
    if announced and outcome == "apart" and (newer.corrects or older.verb not in vocabulary.MANY_VALUED):
        return "conflicts"
    return outcome


def _is_a_frequency(exchange: _Exchange) -> bool:
    periods = content((*exchange.old, *exchange.new))
    return any(word.text == "every" for word in exchange.before[-1:]) and periods <= vocabulary.DIMENSIONS.keys()


def _weaken_if_unlike(outcome: Outcome, exchange: _Exchange) -> Outcome:
    """Downgrade a "replaces" verdict if the two values are of different kinds, such as "in Leeds" and "in a flat"."""
    before, old, new, after = exchange
    if outcome != "replaces" or not old or not new:
        return outcome
    if Kind.PREPOSITION in (old[0].kind, new[0].kind):
        return "conflicts" if {old[0].text, new[0].text} <= vocabulary.PLACE_PREPOSITIONS else "apart"
    forms = {_value_form((*before[-1:], *old, *after)), _value_form((*before[-1:], *new, *after))}
    if len(forms) == 1 or _names_a_slot(before):
        return outcome
    return "conflicts" if forms <= {"name", "the"} or not before else "apart"


def _value_form(value: Words) -> str:
    """Return how `value` starts: with a "name", with "the", with "a", or with no article ("none")."""
    article = "none"
    for word in value:
        if word.kind is Kind.ARTICLE:
            article = "a" if word.text in ("a", "an") else "the"
        elif word.is_content:
            return "name" if word.kind in (Kind.NAME, Kind.CODE) else article
    return article


def _on_one_scale(exchange: _Exchange) -> bool:
    """Return whether the old and new words are mutually exclusive states, such as "open" and "closed"."""
    if len(exchange.old) != 1 or len(exchange.new) != 1 or any(word.kind is Kind.WORD for word in exchange.after[:1]):
        return False
    return any(exchange.old[0].key in scale and exchange.new[0].key in scale for scale in vocabulary.SCALES)


def _judge_figure(older: Statement, exchange: _Exchange) -> Outcome:
    """Return the verdict on two statements that differ only in an amount, a time or a date."""
    before, old, new, after = exchange
    if older.past:
        return "conflicts" if older.verb in vocabulary.ORIGINS else "apart"
    if figure_types((*old, *after[:1])) != figure_types((*new, *after[:1])):
        return "conflicts" if old[0].kind in _WHEN and new[0].kind in _WHEN and older.verb == "be" else "apart"
    is_worded = any(len(content(value) - vocabulary.UNITS) > 1 for value in (old, new))
    is_address = key("address") in older.keys or older.verb == key("live")
    if is_worded and old[0].kind is Kind.NUMBER and not is_address:
        return "conflicts" if older.verb in vocabulary.ONE_VALUED else "apart"
    if old[0].kind in _WHEN:
        return _judge_time(older, exchange)
    if before and before[-1].kind in (Kind.WORD, Kind.NAME) and before[-1].key not in vocabulary.BOUNDS:
        return _judge_label(older, before)
    if older.keys & vocabulary.MEASUREMENTS and not older.keys & vocabulary.SETTINGS:
        return "conflicts" if older.verb in ("be", key("weigh")) else "apart"
    if any(word.text in ("a", "an") for word in before[-1:]):
        return "conflicts" if after and after[0].key in vocabulary.UNITS else "apart"
    return "conflicts" if any(word.kind in FIGURES for word in before) and "to" not in older.said else "replaces"


def _judge_label(older: Statement, before: Words) -> Outcome:
    """Return the verdict on two statements that differ only in a number within a name, such as "room 4"."""
    if before[-1].text == "number" or older.verb in vocabulary.MANY_VALUED:
        return "apart"
    if before[0].kind is Kind.PREPOSITION:
        placed = older.verb == "be" and before[0].text in vocabulary.PLACE_PREPOSITIONS
        return "replaces" if placed or _takes_one_value(older, before[0]) else "apart"
    return "replaces" if before[-1].kind is Kind.NAME or before[-1].text == "version" else "apart"


def _judge_time(older: Statement, exchange: _Exchange) -> Outcome:
    between = content(exchange.before)
    if any(word.text in ("a", "an") for word in exchange.before):
        return "apart"  # "has a lesson on Monday"
    if exchange.old[0].kind is Kind.TIME:
        timed = older.verb == "be" or older.verb in vocabulary.TIMING or "every" in older.said or "until" in older.said
        return "replaces" if timed and older.verb != key("take") else "conflicts"
    if older.verb == "be":
        return "replaces" if between <= {key("due"), _EVERY} else "apart"
    if older.verb in vocabulary.TIMING - {key("open"), key("close"), key("run")} and between <= {_EVERY}:
        return "replaces"
    return "apart" if exchange.old[0].kind is Kind.DATE or older.verb in vocabulary.MANY_VALUED else "conflicts"


def _names_a_slot(before: Words) -> bool:
    """Return whether the words `before` a value contain "the <noun> of", as in "the city of"."""
    return any(
        article.text == "the" and noun.kind is Kind.WORD and of.text == "of"
        for article, noun, of in zip(before, before[1:], before[2:], strict=False)
    )


def _judge_past(older: Statement, exchange: _Exchange) -> Outcome:
    """Return the verdict when `older` is in the past tense. It is usually "apart", as most events can happen twice."""
    if older.verb in vocabulary.MANY_VALUED and not (older.passive and older.verb in vocabulary.MAKING):
        return "apart"
    if older.verb == "be":
        return "conflicts" if _is_attribute(older.subject) and not _before_value(exchange.before) else "apart"
    has_agent = older.passive and any(word.text == "by" for word in exchange.before[:1])
    names_the_maker = has_agent and older.verb in vocabulary.MAKING
    once = older.verb in vocabulary.ORIGINS and (older.passive or older.verb == key("die"))
    return "conflicts" if names_the_maker or once or _names_a_slot(exchange.before) else "apart"


def _before_value(before: Words) -> Words:
    """Return the words `before` a changed value, without those that start its name, such as "New" in "New York"."""
    for index, word in enumerate(before):
        if word.kind in (Kind.NAME, Kind.ARTICLE) and _is_one_name(before[index + 1 :]):
            return before[:index]
    return before


def _is_attribute(subject: Words) -> bool:
    """Return whether `subject` is an attribute of something: "the capital of Peru", "Ana's dentist"."""
    noun = head(subject)
    if noun is None or noun.kind is not Kind.WORD:
        return False
    return not noun.capital or any(word.kind is Kind.PREPOSITION for word in subject)


def _judge_complement(older: Statement, exchange: _Exchange) -> Outcome:
    """Return the verdict on two statements that differ only in what follows "is"."""
    leads = _before_value(exchange.before)
    if (*exchange.before, *exchange.old, *exchange.after)[0].text in vocabulary.PLACE_PREPOSITIONS:
        return _judge_place(exchange)
    if not content(leads):
        return "conflicts" if leads and leads[0].kind is Kind.PREPOSITION else _judge_identity(older, exchange)
    if _names_a_slot(leads) and leads[0].text != "the":
        return "conflicts"
    if content(leads) & (vocabulary.MANY_VALUED | vocabulary.OFFICES | vocabulary.PLURAL_ROLES):
        return "apart"
    if leads[-1].kind is not Kind.PREPOSITION:  # The values start alike, as "folk music" and "folk rock" do.
        return "conflicts" if _judge_identity(older, exchange) != "apart" else "apart"
    # "a citizen of" holds a value, but "a nurse on" and "open to" only qualify.
    holds_a_value = leads[0].text in ("a", "an") and leads[-1].text in ("of", "at")
    return "conflicts" if holds_a_value or content(leads) & vocabulary.RENOWNED else "apart"


def _judge_identity(older: Statement, exchange: _Exchange) -> Outcome:
    """Return the verdict on "X is A" followed by "X is B". B replaces A only if X can have just one value."""
    noun = head(older.subject)
    if noun is None or not _is_attribute(older.subject):
        return "apart"
    old, new = (*exchange.before, *exchange.old, *exchange.after), (*exchange.before, *exchange.new, *exchange.after)
    named = all(any(word.kind in (Kind.NAME, Kind.CODE) for word in value[:2]) for value in (old, new))
    if noun.key in vocabulary.PLURAL_ROLES and "official" not in older.said:
        return "conflicts" if named or "of" in older.said else "apart"
    if named or key("favourite") in older.keys or key("prefer") in older.keys:
        return "replaces"
    if any(word.text in ("a", "an") for word in (old[0], new[0])):
        return "apart"
    return "conflicts" if any(word.text in ("of", "'s", "that", "where") for word in older.subject) else "apart"


def _judge_place(exchange: _Exchange) -> Outcome:
    if content(exchange.before) and exchange.before[-1].kind is Kind.PREPOSITION:
        return "conflicts" if _names_a_slot(exchange.before) else "apart"
    words = (*exchange.before, *exchange.old, *exchange.new, *exchange.after)
    if content(words) & vocabulary.GROUPS:
        return "apart"
    is_definite = any(word.kind in (Kind.ARTICLE, Kind.CODE) for word in words)
    is_named = words[0].text != "on" and any(word.capital for word in exchange.new[:1])
    return "replaces" if is_definite or is_named else "conflicts"


def _takes_one_value(older: Statement, following: Word) -> bool:
    """Return whether the verb of `older` plus the `following` word allows only one value, as "lives in" does."""
    if following.text in vocabulary.ONE_VALUED_WITH.get(older.verb, ()):
        return True
    # "is owned by" has one value and "owns" has many.
    return older.verb in vocabulary.ONE_VALUED and (older.passive or following.kind is Kind.PREPOSITION)


def _judge_object(older: Statement, exchange: _Exchange) -> Outcome:
    """Return the verdict on two statements that differ only in what follows a verb other than "is"."""
    leads = _before_value(exchange.before)
    first = (*exchange.before, *exchange.old, *exchange.after)[0]
    if older.verb in vocabulary.MANY_VALUED:
        return "apart"
    if _names_a_slot(leads):
        return "conflicts"
    if content(leads):
        is_place = any(word.text in vocabulary.PLACE_PREPOSITIONS for word in leads[-2:])
        if is_place and older.verb in vocabulary.LOCATING and leads[0].kind is not Kind.PREPOSITION:
            return "replaces"
        return "conflicts" if leads[-1].kind is not Kind.PREPOSITION and _takes_one_value(older, first) else "apart"
    if first.text == "for" and older.verb not in vocabulary.ONE_VALUED_WITH:
        return "apart"
    if _takes_one_value(older, first):
        return "replaces"
    if older.verb == _USE and any(word.text in ("for", "as", "to") for word in exchange.after[:1]):
        return "replaces" if exchange.after[0].text == "as" else "conflicts"
    return "apart" if older.verb in vocabulary.SEVERAL_VALUED else "conflicts"
