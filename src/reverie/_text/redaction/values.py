"""Whether a value is a credential, or only a placeholder, a word or a piece of code."""

import re
from typing import NamedTuple

MARKER = "[REDACTED"
#: Shorter values are words and numbers more often than they are secrets.
_SHORTEST_PASSWORD = 4
_SHORTEST_UNANNOUNCED_PASSWORD = 6
_SHORTEST_KEY = 8
_SHORTEST_KEY_OF_LETTERS = 20


class Secret(NamedTuple):
    """Where a credential is in a text, and the kind that its marker names."""

    start: int
    end: int
    kind: str


#: Names of standards and types, whose digits do not make a password of them.
_TECHNICAL = re.compile(
    r"""(?:sha|aes|rsa|argon|pbkdf|base|oauth|uuid|utf|md|crc|blake|pkcs|ed|x|wpa|fido|iso|rfc|tls|ipv|http|auth
      |u?int|float|bytes|ntlmv|[hre]s|secp|chacha)-?(?:25519|509|128|192|256|384|512|[124]0[249][468]|16|32|64|\d)(?!\d)
    |2fa|1password|(?<![a-z\d])(?:v\d|s3|ec2|k8s|b64)(?![a-z\d])""",
    re.IGNORECASE | re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"""\$[{(].*|\$[A-Z_][A-Z\d_]*|\$[A-Za-z_]+(?:(?:->|[.:])\w+)*|\$\d|[@:][a-z_]+|![A-Za-z_]+|<.*>|\[[A-Za-z _-]*\]
    |\{.*|.*\{[\w.]*\}.*|%\(?\w+[%)]s?|%[sdrv]|[*xX•._#?=-]+|.*(?:\.\.\.|…)|\*{3}.*|.*\*{3}
    |(?:~|\.{0,2})/[\w.-]+/[\w./-]*|(?:~|\.{1,2})/[\w.-]+|/[a-z]+|[a-z]+://.*|arn:aws.*|\\[a-z].*
    |[A-Za-z_][\w.]*[(\[](?:[\w.]*[)\]])?|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[A-Z]+\d?(?:_(?:[A-Z]+\d{0,3}|\d))+
    |[A-Z]{2,10}-\d+|\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{2,4}|\d+-[a-z]+|\d\d?(?:-\d\d?\d?|\+)|v?\d+(?:\.\d+){2}|0x[\dA-Fa-f]{1,8}
    |(?i:none|null|nil|undefined|true|false|str|string|text|bytes|bool|boolean|varchar|password:?|passwd|pass|secret
      |required|optional|hidden|redacted|masked|unset|empty|todo|placeholder|your[ _-].*|yourpassword|.*[ _-]here
      |(?:enter|confirm|invalid|incorrect|wrong|forgot|please|must|the)\ .*|(?:new|current|old)[ _-]password
      |(?:sha|aes|rsa|argon|pbkdf|base|oauth|utf|wpa|[hre]s)-?\d+[a-z]{0,2}(?:-[a-z\d]+)?)""",
    re.VERBOSE,
)
_SYMBOL_OR_ODD_CASE = re.compile(r"[!@#$%^&*+_]\w|\w[@#$%^&]|[a-z][A-Z][a-z]+[A-Z]")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def lower(text: str) -> str:
    """Return the text in lower case, with each character in its place. Only the dotted capital I would grow."""
    return text.replace("\u0130", "I").lower()


def is_placeholder(value: str) -> bool:
    """Return whether a value only stands for a credential: a variable, a mask, a path, a type or a marker."""
    return MARKER in value or bool(_PLACEHOLDER.fullmatch(value))


def has_digit(value: str) -> bool:
    """Return whether a value has a digit that is no part of a name such as `sha256` or `oauth2`."""
    return any(map(str.isdigit, _TECHNICAL.sub("", value)))


def words(name: str) -> list[str]:
    """Split a name in snake case or camel case into lower-case words and numbers."""
    return [word.lower() for word in _WORDS.findall(name)]


def is_random(value: str) -> bool:
    """Return whether a value changes between cases and digits more often than a name made of words does."""
    # Random letters and digits give a new "word" about every two characters, and names about every five.
    return len(value) >= _SHORTEST_KEY_OF_LETTERS and len(_WORDS.findall(value)) * 3.5 > len(value)


def is_secret(kind: str, value: str, *, is_literal: bool) -> bool:
    """Return whether a value that is given as a secret of this kind is one.

    A literal is known to be data, as when it is quoted. Anything else may be the next word of a sentence.
    """
    if is_placeholder(value):
        return False
    if kind == "password":
        is_odd = is_literal or has_digit(value) or _SYMBOL_OR_ODD_CASE.search(value)
        return len(value) >= _SHORTEST_PASSWORD and bool(is_odd)
    if len(value) < _SHORTEST_KEY or not value.isascii() or value.isdigit() or re.search(r" |\(\?|\[\^", value):
        return False
    return has_digit(value) or is_random(value) or (is_literal and len(value) >= _SHORTEST_KEY_OF_LETTERS)


def is_unmistakable(kind: str, value: str) -> bool:
    """Return whether a value is a secret even though it only stands next to a secret's name."""
    if not (has_digit(value) and is_secret(kind, value, is_literal=False)) or re.search(r"[=(\[<]|^[-#]", value):
        return False
    if kind != "password":
        return is_random(value)
    return len(value) >= _SHORTEST_UNANNOUNCED_PASSWORD and any(map(str.isalpha, value))
