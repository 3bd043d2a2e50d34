"""The verbs that state a relation. The list leaves out those that wish, plan or report."""

from typing import Literal, NamedTuple

from reverie._text.judge.spelling import listed
from reverie._text.sentences import AUXILIARIES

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
#: A sentence that opens with one of these gives an order, or a label, and does not name its subject.
IMPERATIVES = listed(
    """restart run use add remove delete check set send ship call ask tell make keep let see read write install update
    upgrade deploy start stop open close avoid try ensure remember note contact email ping create fix move put give
    take get go look find follow enable disable review test prefer switch migrate replace rotate book pay meet visit
    escalate notify configure verify choose pick bring leave buy cancel retry reboot click select edit import return
    dear good confirm explain describe show list search compare investigate inspect consider try always welcome gave
    got told great nice glad love congrats added fixed removed updated used decided met called moved switched chose
    using"""
)


_ATTITUDES = listed(
    """want plan say think hope seem expect intend consider propose suggest recommend evaluate try ask wonder claim deny
    promise pretend fear mention tell feel assume imagine predict stop quit discuss explore agree decide aim appear look
    go suppose argue insist"""
)
#: What follows one of these is wished, planned, reported or over. The three left out are more often nouns.
ATTITUDES = {
    form
    for base in _ATTITUDES
    for form in (base, f"{base}s", f"{base}es", f"{base.removesuffix('e')}ed", f"{base[:-1]}ies", f"{base[:-1]}ied")
} - {"plan", "claim", "stop"} | listed("said told thought felt planned stopped went meant")


class Verb(NamedTuple):
    """`present` is the form after "she", which is how a predicate is spelled."""

    form: Literal["base", "present", "past", "ing"]
    present: str


def _forms(base: str, *pasts: str) -> dict[str, Verb]:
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
_AUXILIARIES = listed(AUXILIARIES)


def guessed(word: str) -> Verb | None:
    """The verb that an unlisted word would be, by its ending."""
    if len(word) < _SHORTEST_GUESS or not word.isalpha() or word in ATTITUDES:
        return None
    if word.endswith("ed"):
        return Verb("past", word)
    return Verb("present", word) if word[-1] == "s" and word[-2] not in "siu" else None


def is_finite(word: str) -> bool:
    """Whether it could be the verb after a name, also one that states no relation."""
    if word in VERBS and VERBS[word].form in ("present", "past"):
        return True
    if word in ATTITUDES:
        return word.endswith(("s", "d", "t"))
    return word in _AUXILIARIES or word.endswith(("n't", "n’t")) or (len(word) >= _SHORTEST_GUESS and word[-2:] == "ed")
