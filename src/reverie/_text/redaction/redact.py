"""Replaces the credentials in a text or a JSON value with markers such as `[REDACTED:password]`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reverie._text.redaction import labelled, shapes
from reverie._text.redaction.shapes import MARKER, Secret, is_secret, is_unmistakable, lower

_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_JSON_MEMBER = re.compile(rf"(?:(?P<key>{_JSON_STRING})(?P<colon>\s*:\s*))?(?P<value>{_JSON_STRING}|-?\d[\d.eE+-]*)?")
#: A colon that only separates the words of a label, as in "token:user42".
_NAMESPACE_COLON = re.compile(r":(?![\s/]|AA|[^\s/]{1,256}@)")
#: The key under which HTTP clients take a (user, password) pair.
_LOGIN_KEY = re.compile(r"(?:basic_|http_|proxy_)?auth")
_LONGEST_COMMAND = 100
#: A shorter credential may be part of an ordinary word, so it is replaced only where it is a whole word.
_SHORTEST_SUBSTRING_SECRET = 8
#: A longer string is a document rather than a credential.
_LONGEST_SECRET = 4_000


def redact(text: str) -> tuple[str, list[str]]:
    """Return `text` with each credential replaced by a marker, and the distinct kinds of credential found."""
    kinds: dict[str, None] = {}
    return _redact(text, kinds), list(kinds)


def redact_json(value: Any) -> tuple[Any, list[str]]:
    """Return a copy of a JSON value with its credentials redacted, and the distinct kinds of credential found.

    Every string goes through `redact`. A value is also redacted if its key names a secret, as "password" does.
    """
    kinds: dict[str, None] = {}

    def walk(item: Any, name: str) -> Any:
        if isinstance(item, dict):
            return {walk(key, ""): walk(member, str(key)) for key, member in item.items()}
        if isinstance(item, list | tuple) and len(item) == 2 and _LOGIN_KEY.fullmatch(name):
            return [walk(item[0], ""), walk(item[1], "password")]
        if isinstance(item, list | tuple):
            return _redact_command([walk(member, name) for member in item], kinds)
        return _redact_member(name, item, kinds)

    return walk(value, ""), list(kinds)


def redact_tables(text: str) -> tuple[str, list[str]]:
    """Redact only the password columns of the tables in `text`. Return the new text and the kinds found."""
    kinds: dict[str, None] = {}
    return _replace_spans(text, labelled.find_in_tables(text, lower(text)), kinds), list(kinds)


def credentials_in_label(label: str) -> list[str]:
    """Return the kinds of credential found in `label`, which is a short name such as a record's key or scope."""
    return redact(_NAMESPACE_COLON.sub("/", label))[1]


def is_secret_name(name: str) -> bool:
    """Return whether `name`, a key or a column heading, says that its values are credentials."""
    found = labelled.label_at_end(name)
    return bool(found and labelled.kind_of(found) and not labelled.is_doubtful(found))


def secrets_by_key(value: Any) -> dict[str, str]:
    """Return {credential: redaction marker} for the strings in a JSON value that only their key reveals as secret."""
    return dict(_labelled_secrets(value, ""))


def replace_secrets(value: Any, markers: Mapping[str, str]) -> Any:
    """Return a copy of a JSON value with every credential in `markers` replaced by its marker, wherever it occurs."""
    longest_first = sorted(markers.items(), key=lambda found: -len(found[0]))

    def walk(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: walk(member) for key, member in item.items()}
        if isinstance(item, list):
            return [walk(member) for member in item]
        if isinstance(item, str):
            for credential, marker in longest_first:
                if len(credential) >= _SHORTEST_SUBSTRING_SECRET:
                    item = item.replace(credential, marker)
                elif credential in item:
                    item = marker.join(re.split(rf"(?<!\w)(?<!REDACTED:){re.escape(credential)}(?!\w)", item))
        return item

    return walk(value) if markers else value


def secrets_present(value: Any, markers: Mapping[str, str]) -> dict[str, str]:
    """Return the entries of `markers` whose credential occurs in the JSON `value`."""
    whole = json.dumps(value) if markers else ""
    likely = {text: marker for text, marker in markers.items() if json.dumps(text)[1:-1] in whole}
    return {text: marker for text, marker in likely.items() if replace_secrets(value, {text: marker}) != value}


def _mark(kind: str, kinds: dict[str, None]) -> str:
    """Add `kind` to the ordered set `kinds`, and return the marker for that kind of credential."""
    kinds[kind] = None
    return f"{MARKER}:{kind}]"


def _replace_spans(text: str, secrets: Iterable[Secret], kinds: dict[str, None]) -> str:
    parts, done = [], 0
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if secret.start >= done:
            parts += [text[done : secret.start], _mark(secret.kind, kinds)]
        done = max(done, secret.end)
    return "".join([*parts, text[done:]]) if parts else text


def _redact(text: str, kinds: dict[str, None]) -> str:
    if _is_json(text):  # String by string, so that a marker never replaces a quote or half an escape.
        return _redact_commands_in_json(_JSON_MEMBER.sub(lambda found: _redact_json_member(found, kinds), text), kinds)
    lowered = lower(text)
    for find in shapes.find, labelled.find_in_tables, shapes.find_in_commands, labelled.find:
        if secrets := [*find(text, lowered)]:
            text = _replace_spans(text, secrets, kinds)
            lowered = lower(text)
    return text


def _redact_member(name: str, value: Any, kinds: dict[str, None]) -> Any:
    """Redact a JSON scalar, taking into account the key, `name`, that it is stored under."""
    if isinstance(value, str):
        if name.lower() in ("cookie", "set-cookie") and "=" in value:
            return _mark("header", kinds)
        value = _redact(value, kinds)
    if isinstance(value, str | int) and (found := labelled.label_at_end(name)) and (kind := labelled.kind_of(found)):
        given = str(value)
        if is_unmistakable(kind, given) if labelled.is_doubtful(found) else is_secret(kind, given, is_literal=True):
            return _mark(kind, kinds)
    return value


def _redact_command(items: list[Any], kinds: dict[str, None]) -> list[Any]:
    """Redact a list of command-line arguments, where only the earlier items show that an item is a password."""
    if len(items) > _LONGEST_COMMAND or not all(isinstance(item, str) for item in items):
        return items
    if not any(item.startswith("-") for item in items):
        return items
    redacted: list[str] = json.loads(_redact_commands_in_json(json.dumps(items), kinds))
    return redacted


def _redact_commands_in_json(text: str, kinds: dict[str, None]) -> str:
    """Redact the passwords in the command-line argument lists of a JSON text, keeping the JSON valid."""
    if '"-' not in text:
        return text
    lowered = lower(text)
    secrets = [*shapes.find_in_commands(text, lowered), *labelled.find(text, lowered)]
    return _replace_spans(text, (secret for secret in secrets if _ends_list_item(text, secret)), kinds)


def _ends_list_item(text: str, secret: Secret) -> bool:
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


def _redact_json_member(found: re.Match[str], kinds: dict[str, None]) -> str:
    """Return one matched scalar of a JSON text, with its key if it has one, and with any credential redacted."""

    def rewritten(literal: str | None, name: str) -> str:
        if literal is None:
            return ""
        old = json.loads(literal) if literal.startswith('"') else literal
        new = _redact_member(name, old, kinds)
        return literal if new == old else json.dumps(new, ensure_ascii=literal.isascii())

    if not found[0]:
        return ""
    key = found["key"]
    name = json.loads(key) if key else ""
    return rewritten(key, "") + (found["colon"] or "") + rewritten(found["value"], name)


def _labelled_secrets(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _labelled_secrets(member, key)
    elif isinstance(value, list):
        for member in value:
            yield from _labelled_secrets(member, name)
    elif isinstance(value, str) and len(value) <= _LONGEST_SECRET:
        [marker] = redact_json({name: value})[0].values()
        if marker != value and marker != redact_json(value)[0]:
            yield value, marker
