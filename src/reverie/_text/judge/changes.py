"""Judges whether a newer statement ends or alters an older one that has the same subject but different wording."""

from reverie._text.judge import vocabulary
from reverie._text.judge.frames import Outcome
from reverie._text.judge.statements import FIGURES, Kind, Statement, Words, content, figure_types, figures
from reverie._text.judge.subjects import Match, is_speaker, match, new_words
from reverie._text.judge.vocabulary import key, keyed

#: The embedding similarity threshold when only the subject is shared. Statements that share only "we" reach about 0.9.
_CLOSE = 0.85
_WORK = keyed("work employ job teach")
_LEAVING_WORK = keyed("retire resign quit leave")
_SELLING = keyed("sell stock offer make grow produce supply")
_OWING = keyed("unpaid owe")
_PAYING = keyed("pay settle clear refund")
_STARTING_WORK = keyed("join hire")
#: Verbs of change that say which predicate they alter.
_FILLED_BY = {
    key("rename"): keyed("call title"),
    key("rebrand"): keyed("call title"),
    key("retitle"): keyed("call title"),
    key("reassign"): keyed("assign handle own"),
    key("repaint"): keyed("paint"),
}
#: The types of figure that say when.
TIMES = frozenset({"time", "weekday", "date"})
_CIRCUMSTANCES = frozenset({"after", "since", "because", "last", "yesterday", "today", "this", "following"})
_OLD_VALUE_MARKS = frozenset({"from", "instead-of", "not"})


def judge_change(older: Statement, newer: Statement, closeness: float | None) -> Outcome:
    """Decide whether `newer` replaces or conflicts with `older`, by trying the rule for each kind of change in turn."""
    about = match(older, newer)
    if about is Match.OTHER:
        return _succession(older, newer)
    if newer.adds:
        return "apart"
    for rule in (_reversal, _ending, _named_old_value, _new_figure, _new_place, _new_value, _new_job, _completion):
        if outcome := rule(older, newer, about):
            return outcome
    return _fallback(older, newer, about, closeness)


def without_circumstances(words: Words) -> Words:
    """Return the clause `words` without its trailing phrases of time and reason."""
    for index, word in enumerate(words):
        following = words[index + 1] if index + 1 < len(words) else word
        dated = word.text in ("in", "on") and following.kind in (Kind.DATE, Kind.WEEKDAY) and following.text[-1] != "s"
        at_the_end = word.text == "at" and any(later.text in ("end", "start") for later in words[index : index + 3])
        if word.text in _CIRCUMSTANCES or at_the_end or dated:
            return words[:index]
    return words


def until(words: Words, *marks: str) -> Words:
    """Return `words` up to, and not including, the first word that is in `marks`."""
    return next((words[:index] for index, word in enumerate(words) if word.text in marks), words)


def destination(newer: Statement, *marks: str) -> Words:
    """Return the phrase of `newer` that starts with a preposition in `marks`: "to Rome" in "moved to Rome today"."""
    return without_circumstances(newer.rest)[len(until(newer.rest, *marks)) :]


def claim_words(older: Statement) -> frozenset[str]:
    """Return the content words that `older` says about its subject, apart from the verb."""
    return content(older.rest) - vocabulary.LIGHT


def changed_thing(newer: Statement) -> Words:
    """Return the words that name what has changed in `newer`: "the price" in "Ana raised the price to 5"."""
    if newer.verb not in vocabulary.ALTERING or not newer.past:
        return newer.subject
    rest = without_circumstances(newer.rest)
    thing = until(rest, "to", "from", "into", "by", "back", "down", "up", "forward", "with", "for")
    if newer.passive or not content(thing):
        return newer.subject
    return (*newer.subject, *thing) if thing[0].text in vocabulary.OWNERS else thing


def _is_exact(older: Statement, newer: Statement, about: Match) -> bool:
    """Return whether `newer` is about the whole subject of `older`, and not about something narrower."""
    narrowed = new_words(changed_thing(newer), older) or is_qualified(newer, older) or new_words(older.lead, newer)
    return about is Match.WHOLLY and not narrowed


def is_qualified(newer: Statement, older: Statement) -> bool:
    """Return whether `newer` limits its new value with a phrase that `older` lacks, as in "to 5 for guests"."""
    words = without_circumstances(newer.rest)
    if newer.lead and newer.lead[0].text in ("in", "on", "for", "at", "during") and new_words(newer.lead, older):
        return True
    start = next((index for index, word in enumerate(words) if word.text == "to" or word.kind in FIGURES), len(words))
    limits = (at for at in range(start + 1, len(words)) if words[at].text in ("for", "on", "in", "during", "only"))
    return any(new_words(words[at:], older) for at in limits)


def _succession(older: Statement, newer: Statement) -> Outcome:
    """Judge statements with different subjects, where the newer subject may have taken over the older one's role."""
    claim = claim_words(older)
    if not newer.changed or not claim or newer.adds or older.past:
        return "apart"
    takes_over = newer.verb in vocabulary.REASSIGNING or newer.verb == key("replace") or "new" in newer.said
    held = older.verb in vocabulary.RUNNING or not claim.isdisjoint(vocabulary.OFFICES)
    if held and claim <= newer.keys and (takes_over or newer.said & vocabulary.PRESENT_MARKERS):
        return "replaces" if takes_over and not new_words(without_circumstances(newer.rest), older) else "conflicts"
    return "apart"


def _reversal(older: Statement, newer: Statement, about: Match) -> Outcome | None:
    """Return the verdict if one statement negates the other, or None if this rule does not apply."""
    if older.negated == newer.negated:
        return None
    denial, assertion = (older, newer) if older.negated else (newer, older)
    denied = content(without_circumstances(denial.rest)) - vocabulary.LIGHT
    if denial.verb not in vocabulary.LIGHT and denial.verb not in assertion.keys and not denied:
        return None if older.negated else "apart"
    foreign = denied - assertion.keys
    if foreign:
        if older.negated:
            return None
        shares = denied & claim_words(older) and "no-longer" in newer.said and not _swaps_a_word(older, newer)
        return "conflicts" if shares and about is Match.WHOLLY and not new_words(newer.subject, older) else "apart"
    if new_words(newer.subject, older):
        return "apart"
    same_verb = older.verb == newer.verb or {older.verb, newer.verb} <= vocabulary.USING | vocabulary.LIGHT
    if not same_verb and not newer.changed:
        return "apart"
    covers = older.negated or not older.is_compound
    is_general = not older.negated or not new_words(without_circumstances(newer.rest), older) or newer.changed
    sure = about is Match.WHOLLY and same_verb and covers and is_general and not (older.past and not newer.corrects)
    return "replaces" if sure else "conflicts"


def _swaps_a_word(older: Statement, newer: Statement) -> bool:
    """Return whether the two claims differ in exactly one word each, as "red wine" and "white wine" do."""
    before, after = claim_words(older), content(newer.rest) - vocabulary.LIGHT
    return len(before - after) == len(after - before) == 1


def _ending(older: Statement, newer: Statement, about: Match) -> Outcome | None:
    """Return the verdict if `newer` ends something, as in "stopped using X" or "X was cancelled", or else None."""
    if newer.verb not in vocabulary.ENDING or not newer.past or newer.negated or older.negated or older.past:
        return None
    if any(word.text in ("to", "at") for word in without_circumstances(newer.rest)[:1]) and not newer.passive:
        return None  # "dropped to 5", "stopped at the mill"
    if newer.verb == key("sell") and older.verb in _SELLING:
        return "apart"
    ended = until(without_circumstances(newer.rest), "for", "to", "and")
    ended_keys = content(ended) - vocabulary.LIGHT
    if newer.verb in _LEAVING_WORK and older.keys & _WORK and not ended_keys - older.keys - _WORK:
        return "replaces" if _is_exact(older, newer, about) else "apart"
    if not ended_keys or newer.passive:
        if new_words(newer.subject, older):
            return "apart"
        return "replaces" if about is Match.WHOLLY and newer.verb in vocabulary.ABOLISHING else "conflicts"
    if new_words(ended, older):
        thing = content(until(ended, *vocabulary.PREPOSITIONS))
        shares = thing & claim_words(older) and not _swaps_a_word(older, newer)
        return "conflicts" if shares and not new_words(newer.subject, older) else "apart"
    ends_the_subject = content(older.subject) - vocabulary.LIGHT <= ended_keys and about is Match.WHOLLY
    if ends_the_subject and content(older.subject) - vocabulary.LIGHT:
        return "replaces" if newer.verb in vocabulary.ABOLISHING else "conflicts"
    if new_words(newer.subject, older):
        return "apart"
    is_a_feeling = older.verb in vocabulary.FEELING and older.verb not in newer.keys
    return "apart" if is_a_feeling else "replaces" if about is Match.WHOLLY and not older.is_compound else "conflicts"


def _named_old_value(older: Statement, newer: Statement, about: Match) -> Outcome | None:
    """Return the verdict if `newer` names the old value, as in "from X to Y" or "Y instead of X", or else None."""
    if not newer.changed and "not" not in newer.said:
        return None
    words = (*newer.rest, *newer.tail)
    marks = [index for index, word in enumerate(words) if word.text in _OLD_VALUE_MARKS]
    if marks and (words[marks[0]].text != "from" or newer.verb in vocabulary.ALTERING):
        old = until(without_circumstances(words[marks[0] + 1 :]), "to", "for", ",", ";", ".")
    elif newer.verb in (key("replace"), key("swap")) and not newer.passive:
        old = until(newer.rest, "with", "for", "as", "to")
    else:
        return None
    value = content(old) - vocabulary.LIGHT - vocabulary.UNITS
    if not value or not value & older.keys:
        return "apart" if value and newer.changed and words[0].text != "not" and not newer.corrects else None
    if value <= content(older.subject) and newer.verb not in vocabulary.SWITCHING:
        return None
    sure = about is Match.WHOLLY and value <= older.keys and not new_words(newer.subject, older)
    if new_words(newer.subject, older) and content(older.subject) & content(newer.subject):
        return "apart"
    is_figure = value <= content(word for word in old if word.kind in FIGURES)
    if is_figure and figure_types(words) - {"number"} - TIMES - figure_types(older.rest):
        return "conflicts"
    return "replaces" if sure and not older.past and not is_qualified(newer, older) else "conflicts"


def _new_figure(older: Statement, newer: Statement, about: Match) -> Outcome | None:
    """Return the verdict if `newer` gives another amount, time or date of a type that `older` gives, or else None."""
    if newer.past and not newer.changed:
        return None
    rest = without_circumstances(newer.rest) if newer.past else newer.rest
    before, after = figures(older.rest), figures((*rest, *newer.tail))
    if "number" in after and newer.changed:  # "raised to 40" leaves its unit unsaid.
        after |= {sort: after["number"] for sort in before if sort not in TIMES and sort not in after}
    differing = [sort for sort in before if sort in after and before[sort] != after[sort]]
    if not differing or older.negated or newer.negated:
        return None
    if older.past and not newer.corrects:
        return "apart"
    theme = new_words(changed_thing(newer), older)
    if not newer.changed:
        if about is not Match.WHOLLY or len(differing) > 1 or len(older.keys & newer.keys) < 3:
            return "apart"
        news = new_words(tuple(word for word in newer.words if word.kind not in FIGURES), older) - vocabulary.UNITS
        return "conflicts" if news <= {newer.verb} else "apart"
    same_verb = newer.verb in vocabulary.ALTERING or newer.verb in older.keys or newer.verb in vocabulary.LIGHT
    if not same_verb and newer.verb in vocabulary.TIMING and older.verb in vocabulary.TIMING:
        return "apart"  # "opens at" and "now closes at"
    if _prices_another_thing(older, newer):
        return "apart"
    if _is_exact(older, newer, about) and same_verb and (len(differing) == 1 or set(differing) <= TIMES):
        return "replaces"
    if is_qualified(newer, older) or _changes_another_attribute(older, changed_thing(newer)):
        return "apart"
    return "conflicts" if len(theme) <= 2 else "apart"


def _prices_another_thing(older: Statement, newer: Statement) -> bool:
    """Return whether the figures are for different objects: "sells butter for 4" and "now sells cream for 2"."""

    def thing(one: Statement, other: Statement) -> frozenset[str]:
        words = until(one.rest, *vocabulary.PREPOSITIONS)
        return frozenset() if any(word.kind in FIGURES for word in words) else new_words(words, other)

    return older.verb == newer.verb and bool(thing(older, newer)) and bool(thing(newer, older))


def _changes_another_attribute(older: Statement, theme: Words) -> bool:
    """Return whether the thing that changed (`theme`) differs from the attribute whose value `older` states."""
    is_attribute = older.verb == "be" and not content(older.subject) <= content(theme) | vocabulary.LIGHT
    return is_attribute and bool(new_words(theme, older))


def _new_place(older: Statement, newer: Statement, about: Match) -> Outcome | None:
    """Return the verdict if `newer` says that something has moved, as in "moved to X", or else None."""
    if newer.verb not in vocabulary.MOVING or not newer.past or older.past:
        return None
    goal = destination(newer, "to", "into", "onto")
    if any(word.kind in (Kind.TIME, Kind.WEEKDAY, Kind.DATE) for word in goal[:3]):
        return "apart"
    says_where = (older.verb in vocabulary.LOCATING or older.verb == "be" or older.verb == key("run")) and any(
        word.text in vocabulary.PLACE_PREPOSITIONS and after.kind not in (Kind.TIME, Kind.WEEKDAY, Kind.DATE)
        for word, after in zip(older.rest[:4], older.rest[1:], strict=False)
    )
    if not says_where:
        return "apart" if figures(older.rest).keys() & TIMES and not figures(newer.rest) else None
    if goal and not new_words(goal, older):
        return "apart"  # It has moved to where it was said to be.
    located = content(until(older.rest, *vocabulary.PLACE_PREPOSITIONS))
    is_whole = older.rest[0].kind is Kind.PREPOSITION or located <= newer.keys
    if about is Match.WHOLLY and not new_words(changed_thing(newer), older) and is_whole:
        return "conflicts" if older.is_compound or content(older.rest) & vocabulary.GROUPS else "replaces"
    return "apart" if new_words(changed_thing(newer), older) else "conflicts"


def _new_value(older: Statement, newer: Statement, about: Match) -> Outcome | None:
    """Return the verdict if `newer` changes the attribute in `older`, as in "changed the code to X", or else None."""
    if newer.verb not in vocabulary.ALTERING or not newer.past or older.past or older.negated or older.is_compound:
        return None
    if about is not Match.WHOLLY or is_qualified(newer, older):
        return None
    if older.verb in _FILLED_BY.get(newer.verb, ()):
        return "conflicts" if new_words(changed_thing(newer), older) else "replaces"
    theme, goal = changed_thing(newer), destination(newer, "to")
    if not new_words(goal, older) or new_words(theme, older):
        return None
    is_named_value = older.verb == "be" and all(word.kind in (Kind.NAME, Kind.CODE) for word in older.rest)
    return "replaces" if is_named_value or (older.passive and older.verb in content(theme)) else None


def _new_job(older: Statement, newer: Statement, about: Match) -> Outcome | None:
    """Return "conflicts" if `older` says where someone works and `newer` says that they started a job, else None."""
    starts = newer.past and (newer.verb in _STARTING_WORK or key("job") in newer.keys)
    if starts and older.verb == key("work") and about is Match.WHOLLY and not new_words(newer.subject, older):
        return "conflicts"
    return None


def _completion(older: Statement, newer: Statement, about: Match) -> Outcome | None:
    """Return the verdict if `older` is pending, broken or under way and `newer` reports a change, or else None."""
    is_temporary = not older.keys.isdisjoint(vocabulary.TEMPORARY) or not older.said.isdisjoint(("still", "currently"))
    is_under_way = older.verb_at < len(older.words) and older.words[older.verb_at].text.endswith("ing")
    if not (is_temporary or is_under_way) or older.past or not newer.changed:
        return None
    if new_words(newer.subject, older) and content(older.subject) & content(newer.subject):
        return "apart"
    sure = (
        about is Match.WHOLLY
        and newer.past
        and newer.verb in vocabulary.COMPLETING
        and not newer.negated
        and older.verb_at > 0
        and (older.keys.isdisjoint(_OWING) or newer.verb in _PAYING)
    )
    is_state = older.verb == "be" or older.passive or older.verb in vocabulary.TEMPORARY
    says_more = new_words(without_circumstances(newer.rest), older) - vocabulary.COMPLETING
    return "replaces" if sure and is_state and not says_more else "conflicts"


def _fallback(older: Statement, newer: Statement, about: Match, closeness: float | None) -> Outcome:
    """Return the verdict when no specific rule applies: "conflicts" if the change may still affect `older`."""
    if not newer.changed or (older.past and not newer.corrects):
        return "apart"
    subject, theme = content(older.subject), changed_thing(newer)
    linked = (older.keys & newer.keys) - subject - vocabulary.LIGHT
    if newer.verb in vocabulary.RESCHEDULING:
        return "conflicts" if figures(older.rest).keys() & TIMES and not new_words(theme, older) else "apart"
    if is_qualified(newer, older) and "only" in newer.said:
        return "apart"
    if new_words(theme, older) and subject & content(theme):  # Something of the subject's has changed, not the subject.
        is_theirs = about is Match.WHOLLY and not new_words(newer.subject, older)
        return "conflicts" if linked and is_theirs and not _swaps_a_word(older, newer) else "apart"
    if is_speaker(older.subject) and len(linked) < 2:  # "I" and "we" are the subject of too much to be a link.
        return "conflicts" if _is_a_switch(older, newer, about, closeness) else "apart"
    if newer.corrects:
        return "conflicts"
    if linked:
        return "apart" if older.verb in vocabulary.MANY_VALUED and older.verb in newer.keys else "conflicts"
    return "conflicts" if _is_a_switch(older, newer, about, closeness) else "apart"


def _is_a_switch(older: Statement, newer: Statement, about: Match, closeness: float | None) -> bool:
    """Return whether `newer` may announce a switch away from `older`, as "We migrated to Y" does for "We use X"."""
    if older.verb in vocabulary.FEELING or about is not Match.WHOLLY:
        return False
    is_close = closeness is not None and closeness >= _CLOSE
    switches = newer.verb in vocabulary.SWITCHING | vocabulary.REASSIGNING
    if not is_speaker(older.subject):
        return switches or (is_close and (newer.verb in vocabulary.ALTERING or not newer.past))
    if older.verb == key("live"):
        return any(word.key in vocabulary.MOVING for word in newer.words)
    if older.verb not in vocabulary.USING - {"be"} or not (switches or newer.verb in vocabulary.MOVING):
        return False
    both_named = all(any(word.kind is Kind.NAME for word in one.rest[:2]) for one in (older, newer))
    return both_named and not content(newer.rest[:1]) if closeness is None else is_close
