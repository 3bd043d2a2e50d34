"""The kinds of memory that are compared: all of it, less of it, and none."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Setup:
    """Each switch changes the calls that are made. None of them reaches the scoring."""

    #: Off, nothing is written.
    notes: bool = True
    #: Off, notes and journals last for one session.
    long_term: bool = True
    #: Off, a lookup gets the newest records.
    ranking: bool = True
    #: Off, notes are passages with no key, and a correction is one more of them.
    consolidation: bool = True
    #: Off, a note is written with no source.
    sources: bool = True
    #: Off, nothing is erased and nothing expires.
    forgetting: bool = True
    #: Off, everyone acts as one user.
    permissions: bool = True
    #: Off, `improve` is not called, so no procedure is learned.
    learning: bool = True
    #: Off, each entry into a run starts a new one.
    journal: bool = True
    #: Off, an approval is tied to no records.
    evidence: bool = True


FULL = Setup()
BASELINES = {"none": Setup(notes=False, long_term=False, journal=False), "session": Setup(long_term=False)}

#: Each feature, and the measures that should get worse without it.
FEATURES = {
    "ranking": ("precision", "coverage"),
    "consolidation": ("stale_use", "contradictions"),
    "sources": ("provenance",),
    "long_term": ("persistence",),
    "forgetting": ("forgetting",),
    "permissions": ("isolation",),
    "learning": ("coverage",),
    "journal": ("recovery",),
    "evidence": ("stale_use",),
}


def without(feature: str) -> Setup:
    return replace(FULL, **{feature: False})
