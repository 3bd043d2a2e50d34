"""Records quoted inside other text: a JSON object in a README, or a Python dict in a script."""

import re
from typing import Any

from reverie._text.flattening import parsed

_OPENING = re.compile(r"""\{\s*["']""")
_TOKEN = re.compile(r"""(?:\s|\#.*)*+("(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|[^\s"'#:,(){}\[\]]+|[:,(){}\[\]])""")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
#: A tuple is read as a list, and so is a long string in parentheses, since a list of one says the same.
_AS_JSON = {"(": "[", ")": "]", "True": "true", "False": "false"} | {
    same: same for same in (*":,{}[]", "true", "false")
}
_OPENS, _CLOSES = ("{", "["), ("}", "]")


def quoted_records(text: str) -> tuple[list[dict[str, Any] | list[Any]], str]:
    """The records, and the rest of the text. A variable reads as null; with any other expression it is no record."""
    records, rest = [], []
    position = taken = 0
    while opening := _OPENING.search(text, position):
        tokens, position = _as_json(text, opening.start())
        if record := parsed("".join(tokens)):
            records.append(record)
            rest.append(text[taken : opening.start()])
            taken = position
    return records, "{}".join([*rest, text[taken:]])


def _as_json(text: str, position: int) -> tuple[list[str], int]:
    """The tokens of the object that opens here, and where it ends or stops making sense."""
    tokens: list[str] = []
    depth = 0
    while found := _TOKEN.match(text, position):
        token, position = _translated(found[1]), found.end()
        if token[0] == '"' and tokens[-1][-1] == '"':  # Python joins adjacent strings.
            tokens[-1], token = tokens[-1][:-1], token[1:]
        elif token in _CLOSES and tokens[-1] == ",":
            tokens.pop()
        tokens.append(token)
        depth += (token in _OPENS) - (token in _CLOSES)
        if not depth:
            break
    return tokens, position


def _translated(token: str) -> str:
    if token[0] in "\"'":
        return '"' + re.sub(r"""\\.|\"""", _escaped, token[1:-1]) + '"'
    return _AS_JSON.get(token) or (token if _NUMBER.fullmatch(token) else "null")


def _escaped(found: re.Match[str]) -> str:
    return {"\\'": "'", '"': '\\"'}.get(found[0], found[0])
