"""One key for the spellings of a name, and the type that its shape or its role suggests.

What one record says about entities.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from reverie._text.judge.vocabulary import listed
from reverie._text.terms import fold, token_terms, tokens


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


LEGAL_FORMS = listed("inc incorporated corp corporation ltd llc llp plc gmbh co ag sa s.a bv b.v nv pty oy srl")
HONORIFICS = listed("mr mrs ms dr prof")
_ARTICLE = re.compile(r"\A(?:(?:[Tt]he|THE|an?|[Oo]ur) (?=\S))+")
_POSSESSIVE = re.compile(r"(?<=\S)['’][sS]\Z|(?<=s)['’]\Z")
_QUOTED = re.compile(r"[`\"“]([^`\"“”]+)[`\"”]")
_CODE = re.compile(r"[\d_/\\:@]|\w\w\.\w|\A\.\w")
_PIECE = re.compile(r"\w+(?:[-./:@'\\]\w+)*")
_EXTENSIONS = "py|js|jsx|ts|tsx|go|rs|java|kt|rb|php|c|h|cpp|cs|swift|sh|sql|md|rst|txt|json|jsonl|ya?ml|toml|ini|cfg"
_SHAPES = {
    "url": re.compile(r"(?:[a-z]+://|www\.)\S+"),
    "email": re.compile(r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)+"),
    "file": re.compile(
        rf"(?![A-Z][a-z]+\.js\Z)\S+\.(?:{_EXTENSIONS}|conf|lock|log|xml|html|css|[ct]sv|pdf|docx|xlsx|pptx|png|jpg)"
        r"|[~.]{0,2}/\S+|\S+/[\w-]+\.[a-z]{1,5}"
    ),
}
_LAST_WORDS = {
    "organization": LEGAL_FORMS | listed("company group bank university college institute foundation council team"),
    "place": listed("street road avenue lane city county river island islands valley"),
}
_ROLES = {
    "person": listed(
        """person people user author assignee reporter reviewer owner manager lead employee contact engineer developer
        designer founder ceo cto cfo coo president director doctor teacher friend colleague boss mother father sister
        brother wife husband son daughter actor actress singer writer musician player politician"""
    ),
    "organization": listed(
        "organization organisation org company customer client vendor supplier employer team department startup band"
    ),
    "place": listed("place city town village country region location capital county province island"),
}


def _bare(name: str) -> str:
    name = " ".join(name.split())
    if found := _QUOTED.fullmatch(name):
        name = found[1].strip()
    return _POSSESSIVE.sub("", _ARTICLE.sub("", name))


def _folded(word: str) -> str:
    """In lower case, unless the index would then miss it: it cuts `userId.ts` at the capital."""
    folded = unicodedata.normalize("NFC", fold(word))
    return folded if folded == word or set(token_terms(folded)) <= set(token_terms(word)) else word


@lru_cache(maxsize=20_000)
def entity_key(name: str) -> str:
    """The same for "Acme", "ACME Inc." and "Acme's". Its search terms are among those of each such spelling."""
    name = _bare(unicodedata.normalize("NFKC", name).replace("’", "'"))
    if " " not in name and _CODE.search(name):
        return _PIECE.sub(lambda found: _folded(found[0]), name.removeprefix("./").rstrip(".,;:!?/") or name)
    written = [part for word in tokens(name) for part in ([word] if _CODE.search(word) else word.split("-"))]
    words = [_folded(word) for word in written]
    if len(words) > 2 and words[0] in HONORIFICS:  # Before a surname alone, it tells Mr Lee from Mrs Lee.
        del words[0]
    if len(words) > 1 and written[-1] in ("Company", "Limited"):
        del words[-1]
    while len(words) > 1 and words[-1] in LEGAL_FORMS:
        del words[-1]
    return " ".join(words) or name


def role_type(role: str) -> str | None:
    """What a column, a key or a noun such as "customer" or "owner_name" says of the thing that it names."""
    words = [word for word in role.lower().replace("_", " ").split() if word != "name"]
    last = words[-1] if words else ""
    return next((type for type, roles in _ROLES.items() if last in roles or last.removesuffix("s") in roles), None)


def shape_type(name: str) -> str | None:
    """The type that a name shows by itself, if any."""
    words = name.split()
    if len(words) == 1:
        shape = next((type for type, pattern in _SHAPES.items() if pattern.fullmatch(name)), None)
        return shape or ("identifier" if re.search(r"[\d_]|[a-z]\.[a-z]+\.[a-z]", name) else None)
    if not words or not name[0].isupper():
        return None
    if words[0].lower().rstrip(".") in HONORIFICS:
        return "person"
    if words[0] in ("University", "Bank"):
        return "organization"
    return next((type for type, last in _LAST_WORDS.items() if words[-1].lower().rstrip(".") in last), None)


def mention(name: str, type: str | None = None) -> Mention:
    """The entity that a name stands for. With no type, its shape decides."""
    bare = _bare(name)
    return Mention(entity_key(name), bare, type or shape_type(bare) or "thing")


def suggested(name: str, type: str | None) -> Mention:
    """With the type that its context suggests, unless its shape says otherwise, as an owner's address does."""
    return mention(name, shape_type(_bare(name)) or type)
