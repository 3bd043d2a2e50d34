"""Replacing credentials in a text with markers that name their kind.

Credentials that only their name gives away, and removing them where they appear without it.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reverie._text.redaction import labelled, shapes
from reverie._text.redaction.shapes import MARKER, Secret, is_secret, is_unmistakable, lower

_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_MEMBER = re.compile(rf"(?:(?P<key>{_JSON_STRING})(?P<colon>\s*:\s*))?(?P<value>{_JSON_STRING}|-?\d[\d.eE+-]*)?")
#: A colon that only parts the words of a label, as in "token:user42".
_NAMESPACE = re.compile(r":(?![\s/]|AA|[^\s/]{1,256}@)")
#: The name under which HTTP clients take a user and a password as a pair.
_LOGIN = re.compile(r"(?:basic_|http_|proxy_)?auth")
_LONGEST_COMMAND = 100


def redact(text: str) -> tuple[str, list[str]]:
    """Return the text with a marker for each credential, and the kinds that were found, each once."""
    kinds: dict[str, None] = {}
    return _redact(text, kinds), list(kinds)


def redact_json(value: Any) -> tuple[Any, list[str]]:
    """`redact` for every string in a JSON value, and for values whose key names a secret. The value is not changed."""
    kinds: dict[str, None] = {}

    def walk(item: Any, name: str) -> Any:
        if isinstance(item, dict):
            return {walk(key, ""): walk(member, str(key)) for key, member in item.items()}
        if isinstance(item, list | tuple) and len(item) == 2 and _LOGIN.fullmatch(name):
            return [walk(item[0], ""), walk(item[1], "password")]
        if isinstance(item, list | tuple):
            return _arguments([walk(member, name) for member in item], kinds)
        return _member(name, item, kinds)

    return walk(value, ""), list(kinds)


def redact_tables(text: str) -> tuple[str, list[str]]:
    """`redact` for the password columns of tables alone."""
    kinds: dict[str, None] = {}
    return _replaced(text, labelled.find_in_tables(text, lower(text)), kinds), list(kinds)


def credentials_in_label(label: str) -> list[str]:
    """Return the kinds of credential in a key, a scope or the like."""
    return redact(_NAMESPACE.sub("/", label))[1]


def is_secret_name(name: str) -> bool:
    """Return whether a key or a column's heading says that its values are credentials."""
    found = labelled.ending(name)
    return bool(found and labelled.kind_of(found) and not labelled.is_doubtful(found))


def _mark(kind: str, kinds: dict[str, None]) -> str:
    kinds[kind] = None
    return f"{MARKER}:{kind}]"


def _replaced(text: str, secrets: Iterable[Secret], kinds: dict[str, None]) -> str:
    parts, done = [], 0
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if secret.start >= done:
            parts += [text[done : secret.start], _mark(secret.kind, kinds)]
        done = max(done, secret.end)
    return "".join([*parts, text[done:]]) if parts else text


def _redact(text: str, kinds: dict[str, None]) -> str:
    if _is_json(text):  # String by string, so that no marker can take the place of a quote or half an escape.
        return _in_arguments(_JSON_MEMBER.sub(lambda found: _json_member(found, kinds), text), kinds)
    lowered = lower(text)
    for find in shapes.find, labelled.find_in_tables, shapes.find_in_commands, labelled.find:
        if secrets := [*find(text, lowered)]:
            text = _replaced(text, secrets, kinds)
            lowered = lower(text)
    return text


def _member(name: str, value: Any, kinds: dict[str, None]) -> Any:
    if isinstance(value, str):
        if name.lower() in ("cookie", "set-cookie") and "=" in value:
            return _mark("header", kinds)
        value = _redact(value, kinds)
    if isinstance(value, str | int) and (found := labelled.ending(name)) and (kind := labelled.kind_of(found)):
        given = str(value)
        if is_unmistakable(kind, given) if labelled.is_doubtful(found) else is_secret(kind, given, is_literal=True):
            return _mark(kind, kinds)
    return value


def _arguments(items: list[Any], kinds: dict[str, None]) -> list[Any]:
    """Redact a list that is a command, in which a password is known only by the items before it."""
    if len(items) > _LONGEST_COMMAND or not all(isinstance(item, str) for item in items):
        return items
    if not any(item.startswith("-") for item in items):
        return items
    redacted: list[str] = json.loads(_in_arguments(json.dumps(items), kinds))
    return redacted


def _in_arguments(text: str, kinds: dict[str, None]) -> str:
    """Redact the passwords in the lists of arguments in some JSON, and leave it valid."""
    if '"-' not in text:
        return text
    lowered = lower(text)
    secrets = [*shapes.find_in_commands(text, lowered), *labelled.find(text, lowered)]
    return _replaced(text, (secret for secret in secrets if _ends_item(text, secret)), kinds)


def _ends_item(text: str, secret: Secret) -> bool:
    is_plain = not re.search(r'["\\]', text[secret.start : secret.end]) and text[secret.start - 1] != "\\"
    return is_plain and bool(re.compile(r'"\s*[,\]]').match(text, secret.end))


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _json_member(found: re.Match[str], kinds: dict[str, None]) -> str:
    def rewritten(literal: str | None, name: str) -> str:
        if literal is None:
            return ""
        old = json.loads(literal) if literal.startswith('"') else literal
        new = _member(name, old, kinds)
        return literal if new == old else json.dumps(new, ensure_ascii=literal.isascii())

    if not found[0]:
        return ""
    key = found["key"]
    name = json.loads(key) if key else ""
    return rewritten(key, "") + (found["colon"] or "") + rewritten(found["value"], name)


#: A shorter credential may be part of an ordinary word, so it is replaced only where it is a whole word.
_DISTINCTIVE = 8
#: A longer text is a document, and not itself a credential.
_LONGEST = 4_000


def named(value: Any) -> dict[str, str]:
    """Return each text in a JSON value that is a credential only because of its name, with its marker."""
    return dict(_named(value, ""))


def _named(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _named(member, key)
    elif isinstance(value, list):
        for member in value:
            yield from _named(member, name)
    elif isinstance(value, str) and len(value) <= _LONGEST:
        [marker] = redact_json({name: value})[0].values()
        if marker != value and marker != redact_json(value)[0]:
            yield value, marker


def without(value: Any, markers: Mapping[str, str]) -> Any:
    """Return a copy of a JSON value with each of these credentials replaced by its marker."""
    longest_first = sorted(markers.items(), key=lambda found: -len(found[0]))

    def walk(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: walk(member) for key, member in item.items()}
        if isinstance(item, list):
            return [walk(member) for member in item]
        if isinstance(item, str):
            for credential, marker in longest_first:
                if len(credential) >= _DISTINCTIVE:
                    item = item.replace(credential, marker)
                elif credential in item:
                    item = marker.join(re.split(rf"(?<!\w)(?<!REDACTED:){re.escape(credential)}(?!\w)", item))
        return item

    return walk(value) if markers else value


def echoed(value: Any, markers: Mapping[str, str]) -> dict[str, str]:
    """Return those of these credentials that a JSON value holds."""
    whole = json.dumps(value) if markers else ""
    likely = {text: marker for text, marker in markers.items() if json.dumps(text)[1:-1] in whole}
    return {text: marker for text, marker in likely.items() if without(value, {text: marker}) != value}
