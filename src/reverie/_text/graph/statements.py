"""What one record says about entities."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Mention:
    """A name as a text wrote it. `key` is the same for all the spellings that rules take for one entity."""

    key: str
    name: str
    type: str = "thing"


@dataclass(frozen=True, slots=True)
class Triple:
    """`predicate` is in snake case. An `object` that is a string is a value, such as a price, and no entity."""

    subject: Mention
    predicate: str
    object: Mention | str


@dataclass(frozen=True, slots=True)
class Reading:
    """`mentions` has every entity, also those in no triple. `aliases` are pairs of names for one thing."""

    mentions: tuple[Mention, ...] = ()
    triples: tuple[Triple, ...] = ()
    aliases: tuple[tuple[Mention, Mention], ...] = ()
