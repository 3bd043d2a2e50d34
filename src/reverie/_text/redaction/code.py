"""Whether an unquoted value after `name =` or `name:` is a piece of code, and so no credential."""

import re
from functools import cached_property

from reverie._text.redaction.values import has_digit, is_random, words

_NAME = r"[A-Za-z_$][\w$]*+"
_MEMBER = r"(?:[?!]?\.|::|->)"
#: A call, an index or a generic type. A bracket that closes in the middle of a word is part of a password.
_CALL = re.compile(
    rf"[&*@!$\\]?{_NAME}(?:{_MEMBER}{_NAME})*+(?:!?\(|\[|<(?=[A-Za-z])|\{{)(?![^\s()\[\]]*[)\]][A-Za-z0-9])", re.ASCII
)
_PATH = re.compile(rf"[&*@$]?{_NAME}(?:{_MEMBER}{_NAME})++[?!]?", re.ASCII)
_TYPE = re.compile(r"[A-Z]\w*(?:Key|Token|Credentials)")
_VARIABLE = re.compile(r"[&*]?([A-Za-z_]\w*+)(?:\?|\|\w+)?", re.ASCII)
#: Before a name that is declared, is an attribute, or is in a call's or an object's brackets.
_STATEMENT = re.compile(
    r"(?:\b(?:self|this|cls)(?:\.|->)|\b(?:let|const|var|val|final|mut|[Ss]tring|auto) |\$|[\w\]>]\([^()]*|\{[^{}]*)"
    r"[\w.]*\Z"
)
_ENVIRONMENT = re.compile(r"(?:^|[\s\"'])[A-Z][A-Z\d_]*\Z")
_USED = re.compile(r"(?<![\w.])([A-Za-z_]\w*+)(?= :?= |: \w+ = |\.\w+\(|\[)|\b(?:for|as|import|let|const|var) (\w+)")
#: Variables that hold a secret are named with these.
_HOLDER = re.compile(
    r"pass(?:word|wd|phrase)?|pwd?|secret|tok(?:en)?|key|cred(?:ential)?s?|auth|hash(?:ed)?|digest|val(?:ue)?|args?"
    r"|input|param|plain(?:text)?|encrypted|(?:en|de)coded|raw|str(?:ing)?|bytes|data"
)
_LONGEST_CALL = 512


class Code:
    """One text, which may be a program."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _variables(self) -> set[str]:
        return {assigned or bound for assigned, bound in _USED.findall(self._text)}

    def is_call(self, start: int) -> bool:
        """Return whether a call or an index starts at this place."""
        return bool(_CALL.match(self._text, start, start + _LONGEST_CALL))

    def is_expression(self, before: str, link: str, start: int, end: int) -> bool:
        """Return whether the value from `start` to `end` is code.

        `before` is its line up to the end of the secret's name, and `link` is what comes between name and value.
        """
        value = self._text[start:end]
        if value[0] in "()[{" or self.is_call(start):
            return True
        if _PATH.fullmatch(value):
            parts = re.findall(r"\w+", value)
            return not any(map(is_random, parts)) and not (parts[0][0].isupper() and has_digit(parts[0]))
        if ":" in link and _TYPE.fullmatch(value):
            return True
        if not (variable := _VARIABLE.fullmatch(value)) or is_random(name := variable[1]):
            return False
        if name in self._variables:
            return True
        is_argument = self._text[end : end + 2] in (",", ",\n", ",\r")
        in_code = is_argument or link.strip() == ":=" or bool(_STATEMENT.search(before))
        if link == "=" and not in_code and _ENVIRONMENT.search(before):
            return False
        parts, is_spaced = words(name), link.startswith(" ") and "=" in link
        holds_secret = any(map(_HOLDER.fullmatch, parts))
        if not has_digit(name):
            return in_code or is_spaced or holds_secret or (":" in link and name[0].isupper() and len(parts) <= 3)
        is_numbered = name[0].islower() and all(len(part) == 1 for part in parts if part.isdigit())
        return is_numbered and holds_secret and (in_code or (is_spaced and len(parts) > 2))
