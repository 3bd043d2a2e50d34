"""Credentials that only their name gives away, and removing them where they appear without it."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from reverie._text.redaction.redact import redact_json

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
