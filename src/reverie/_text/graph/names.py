"""The types that graph extraction returns, and the rules that normalise an entity's name and guess its type."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from reverie._text.terms import fold, listed, token_terms, tokens

LEGAL_FORMS = listed("inc incorporated corp corporation ltd llc llp plc gmbh co ag sa s.a bv b.v nv pty oy srl")
_HONORIFICS = listed("mr mrs ms dr prof")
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


@dataclass(frozen=True, slots=True)
class Mention:
    """An entity as a text names it. `key` is the same for all spellings of the name, such as "Acme" and "ACME Inc."."""

    key: str
    name: str
    type: str = "thing"


@dataclass(frozen=True, slots=True)
class Triple:
    """A relation, with `predicate` in snake case. `object` is an entity, or a string for a value such as a price."""

    subject: Mention
    predicate: str
    object: Mention | str


@dataclass(frozen=True, slots=True)
class Extraction:
    """All that was extracted from one text: its entities, its relations, and pairs of names for the same entity."""

    mentions: tuple[Mention, ...] = ()
    triples: tuple[Triple, ...] = ()
    aliases: tuple[tuple[Mention, Mention], ...] = ()


def mention(name: str, type: str | None = None) -> Mention:
    """Return the `Mention` for `name`. If `type` is not given, it is guessed from the name."""
    stripped = _strip_name(name)
    return Mention(entity_key(name), stripped, type or shape_type(stripped) or "thing")


def mention_with_hint(name: str, type: str | None) -> Mention:
    """Return the `Mention` for `name`, with the type inferred from its form (such as "email"), or else `type`."""
    return mention(name, shape_type(_strip_name(name)) or type)


@lru_cache(maxsize=20_000)
def entity_key(name: str) -> str:
    """Return the key that identifies an entity, which is the same for "Acme", "ACME Inc." and "Acme's".

    The key's search terms are among those of every such spelling, so a keyword search for the key finds them all.
    """
    name = _strip_name(unicodedata.normalize("NFKC", name).replace("’", "'"))
    if " " not in name and _CODE.search(name):
        return _PIECE.sub(lambda found: _fold_for_key(found[0]), name.removeprefix("./").rstrip(".,;:!?/") or name)
    written = [part for word in tokens(name) for part in ([word] if _CODE.search(word) else word.split("-"))]
    words = [_fold_for_key(word) for word in written]
    if len(words) > 2 and words[0] in _HONORIFICS:  # Kept before a lone surname, to tell Mr Lee from Mrs Lee.
        del words[0]
    if len(words) > 1 and written[-1] in ("Company", "Limited"):
        del words[-1]
    while len(words) > 1 and words[-1] in LEGAL_FORMS:
        del words[-1]
    return " ".join(words) or name


def role_type(role: str) -> str | None:
    """Return the entity type that a column, key or noun implies, such as "person" for "owner_name", or None."""
    words = [word for word in role.lower().replace("_", " ").split() if word != "name"]
    last = words[-1] if words else ""
    return next((type for type, roles in _ROLES.items() if last in roles or last.removesuffix("s") in roles), None)


def shape_type(name: str) -> str | None:
    """Infer an entity type, such as "email" or "organization", from the form of `name`. Return None if unclear."""
    words = name.split()
    if len(words) == 1:
        shape = next((type for type, pattern in _SHAPES.items() if pattern.fullmatch(name)), None)
        return shape or ("identifier" if re.search(r"[\d_]|[a-z]\.[a-z]+\.[a-z]", name) else None)
    if not words or not name[0].isupper():
        return None
    if words[0].lower().rstrip(".") in _HONORIFICS:
        return "person"
    if words[0] in ("University", "Bank"):
        return "organization"
    return next((type for type, last in _LAST_WORDS.items() if words[-1].lower().rstrip(".") in last), None)


def _strip_name(name: str) -> str:
    """Return `name` without enclosing quotes, a leading article or a possessive ending."""
    name = " ".join(name.split())
    if found := _QUOTED.fullmatch(name):
        name = found[1].strip()
    return _POSSESSIVE.sub("", _ARTICLE.sub("", name))


def _fold_for_key(word: str) -> str:
    """Return `word` in lower case and without accents, unless that changes its search terms, as for `userId.ts`."""
    folded = unicodedata.normalize("NFC", fold(word))
    return folded if folded == word or set(token_terms(folded)) <= set(token_terms(word)) else word
