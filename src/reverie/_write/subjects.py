"""Says who a fact is about, so that one person's facts never replace or absorb another's."""

import re

from reverie._text.sentences import lacks_subject
from reverie._text.speakers import FIRST_PERSON, ROLES
from reverie._text.terms import STOP_WORDS
from reverie._types.records import Record

_FIRST_PERSON = re.compile(rf"{FIRST_PERSON.pattern}|^(?:the )?(?:{'|'.join(ROLES)})\b", re.IGNORECASE)
_I_OR_WE = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b")
_WE = re.compile(r"\b(?:[Ww]e|[Oo]urs?|us)\b(?!-)")
_THIRD_PERSON = re.compile(r"(?:[Ss]he|[Hh]e|[Ii]t|[Tt]hey|[Hh]is|[Hh]er|[Ii]ts|[Tt]heir)\b")
_CAPITALISED = re.compile(r"\b[^\W\d_a-z]\w*")


def _person(record: Record) -> tuple[str | None, str | None]:
    """Return a key that identifies who said `record`: the speaker if named, or else the speaker's role and author."""
    is_named = record.speaker is not None and record.speaker.casefold() not in ROLES
    return record.speaker, None if is_named else record.author


def said_by(record: Record) -> str:
    """Return the name of the person who said `record`: its speaker, or its author if the speaker is only a role."""
    speaker, author = _person(record)
    return author or speaker or ""


def about_different_people(one: Record, other: Record) -> bool:
    """Return whether different people said the two records, and either record is about its own speaker."""
    return not have_one_speaker(one, other) and any(is_about_its_speaker(record.text) for record in (one, other))


def have_one_speaker(one: Record, other: Record) -> bool:
    return _person(one) == _person(other) or any(
        named.speaker == unnamed.author and not unnamed.speaker for named, unnamed in ((one, other), (other, one))
    )


def is_about_its_speaker(text: str) -> bool:
    """Return whether `text` is like "I live in Leeds", "The user lives in Leeds" or "Lives in Leeds"."""
    return bool(_FIRST_PERSON.search(text)) or lacks_subject(text)


def in_first_person(record: Record) -> str:
    """Return the text of `record` with "I" for its speaker's name, which extraction writes in place of "I"."""
    if not record.speaker:
        return record.text
    name = rf"(?<!\w)(?:the )?{re.escape(record.speaker)}"
    text = re.sub(rf"{name}['’]s\b", "my", record.text, flags=re.IGNORECASE)
    return re.sub(
        rf"{name}(?!\w)( [a-z]+s\b)?", lambda found: "I" + _first_person_verb(found[1]), text, flags=re.IGNORECASE
    )


def _first_person_verb(verb: str | None) -> str:
    irregular = {None: "", " is": " am", " has": " have", " was": " was", " always": " always"}
    return irregular.get(
        verb, re.sub(r"(?:(?<=ss|sh|ch)e|(?<=[ox])e)?s$", "", re.sub(r"(?<=\w\w)ies$", "y", verb or ""))
    )


def says_i_or_we(text: str) -> bool:
    return bool(_I_OR_WE.search(text))


def _names(text: str) -> set[str]:
    """Return the capitalised words in `text` other than stop words, and "I" if it is in the first person."""
    names = {word for word in _CAPITALISED.findall(text) if word.lower() not in STOP_WORDS}
    return names | {"I"} if says_i_or_we(text) else names


def may_differ_in_subject(one: Record, other: Record) -> bool:
    """Return whether two facts may be about different things, even though their words agree.

    They may if both are about "she" or "it", or if they were extracted from texts that share no source and no name.
    """
    if all(_THIRD_PERSON.match(record.text) for record in (one, other)):
        return True
    share_a_source = not set(one.sources).isdisjoint(other.sources)
    return one.derived and other.derived and not share_a_source and _names(one.text).isdisjoint(_names(other.text))


def may_differ_in_group(one: Record, other: Record) -> bool:
    """Return whether the records have different speakers and either says "we", which may mean different groups."""
    have_different_speakers = one.speaker and other.speaker and _person(one) != _person(other)
    return bool(have_different_speakers and any(_WE.search(record.text) for record in (one, other)))
