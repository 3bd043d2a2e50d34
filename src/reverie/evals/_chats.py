"""Measure how well recall and the profile follow what changes in a person's chats."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from reverie import InvalidInput, Memory
from reverie.evals._figures import Share
from reverie.evals._harness import Advance, fail_on_warnings, temporary_dataset, write_items
from reverie.evals.sets import Question, Store

_RECALL_LIMIT, _TOP = 5, 3
_CHARACTERS_PER_TOKEN = 4
#: Each measure's name in the JSON, and its heading in the table.
MEASURES = {
    "current_first": f"changed: current turn in the top {_RECALL_LIMIT}, before any stale one",
    "stale_marked": "changed: stale turns that are marked",
    "wronged": "kept: true turn marked outdated",
    "kept_in_top_three": f"kept: true turn in the top {_TOP}",
    "profile_holds": "profile: holds what it should",
    "profile_outdated": "profile: holds an outdated value",
}


def count_steps(store: Store) -> int:
    return len(store.items) + len(store.questions)


def evaluate(
    memory: Memory, stores: Iterable[Store], *, max_tokens: int, advance: Advance = lambda _: None
) -> dict[str, Share]:
    """Write each of `stores` to a temporary dataset, and score its questions and a profile of `max_tokens`."""
    results: dict[str, list[bool]] = defaultdict(list)
    for store in stores:
        with fail_on_warnings(), temporary_dataset(memory) as view:
            items = write_items(view, store.items, store.place, advance)
            for question in store.questions:
                for measure, outcome in _check_question(view, question, items):
                    results[measure].append(outcome)
                advance(1)
            if store.profile_has or store.profile_lacks:
                profile = view.profile(max_tokens=max_tokens, count=lambda text: -(-len(text) // _CHARACTERS_PER_TOKEN))
                held = "\n".join(entry.text for entry in (*profile.facts, *profile.instructions)).casefold()
                results["profile_holds"] += [words.casefold() in held for words in store.profile_has]
                results["profile_outdated"] += [words.casefold() in held for words in store.profile_lacks]
    if not results:
        raise InvalidInput("no store has a 'profile', or a question whose group is 'changed' or 'kept'")
    return {measure: Share.of(results[measure]) for measure in MEASURES}


def _check_question(memory: Memory, question: Question, items: Mapping[str, set[str]]) -> Iterator[tuple[str, bool]]:
    """Yield each measure that applies to `question`, with its outcome. `items` maps a record's id to its items'."""
    if question.group not in ("changed", "kept"):
        return
    found = memory.recall(question.text, now=question.at, limit=_RECALL_LIMIT)
    true = [rank for rank, match in enumerate(found) if items.get(match.id, set()) & question.evidence]
    stale = [rank for rank, match in enumerate(found) if items.get(match.id, set()) & question.stale]
    if question.group == "changed":
        yield "current_first", bool(true) and true[0] < min(stale, default=_RECALL_LIMIT)
        yield from (("stale_marked", bool(found[rank].outdated or found[rank].conflicts)) for rank in stale)
    else:
        yield "wronged", any(found[rank].outdated for rank in true)
        yield "kept_in_top_three", bool(true) and true[0] < _TOP
