"""Replacing credentials in a text with markers that name their kind."""

import json
import re
from collections.abc import Iterable
from typing import Any

from reverie._text.redaction import commands, labelled, names, shapes, tables
from reverie._text.redaction.values import MARKER, Secret, is_secret, is_unmistakable, lower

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
    return _replaced(text, tables.find(text, lower(text)), kinds), list(kinds)


def credentials_in_label(label: str) -> list[str]:
    """Return the kinds of credential in a key, a scope or the like."""
    return redact(_NAMESPACE.sub("/", label))[1]


def is_secret_name(name: str) -> bool:
    """Return whether a key or a column's heading says that its values are credentials."""
    found = names.ending(name)
    return bool(found and names.kind_of(found) and not names.is_doubtful(found))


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
    for rules in shapes, tables, commands, labelled:
        if secrets := [*rules.find(text, lowered)]:
            text = _replaced(text, secrets, kinds)
            lowered = lower(text)
    return text


def _member(name: str, value: Any, kinds: dict[str, None]) -> Any:
    if isinstance(value, str):
        if name.lower() in ("cookie", "set-cookie") and "=" in value:
            return _mark("header", kinds)
        value = _redact(value, kinds)
    if isinstance(value, str | int) and (found := names.ending(name)) and (kind := names.kind_of(found)):
        given = str(value)
        if is_unmistakable(kind, given) if names.is_doubtful(found) else is_secret(kind, given, is_literal=True):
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
    secrets = [*commands.find(text, lowered), *labelled.find(text, lowered)]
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
