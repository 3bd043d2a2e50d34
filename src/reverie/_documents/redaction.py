"""Redacts a document before it is split, while each credential is still in one piece and next to its name.

The write policy redacts each passage too. This module removes the credentials that one passage alone would not reveal.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from reverie._documents.model import Block, Flaw, Item, Part, Row, extension
from reverie._documents.passages import MAX_PASSAGE, plain_text
from reverie._text.redaction.redact import is_secret_name, redact, redact_json, redact_tables
from reverie._text.redaction.shapes import MARKER
from reverie._types.validation import MAX_TEXT

_CREDENTIAL_FILE = re.compile(
    r"""(?:.*\.)?env(?:\.(?:local|dev|development|test|staging|prod|production|bak|old))?|\.env[._-].*|\.envrc
    |.*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|ovpn|tfvars|tfvars\.json|tfstate|tfstate\.backup|kubeconfig)
    |(?:id|ssh_host)_(?:rsa|dsa|ecdsa|ed25519)[\w-]*
    |[._]?(?:netrc|pgpass|pgpass\.conf|htpasswd|npmrc|pypirc|git-credentials|kubeconfig|shadow)
    |(?:.*[._-])?(?:credentials?|secrets?)(?:[._-](?:local|dev|test|staging|prod|production))?
      \.(?:json|ya?ml|toml|ini|cfg|conf|properties|xml)
    |\.?(?:credentials|secrets)|(?:credentials|secrets|passwords?)\.txt
    |(?:client[_-]secret|service[_-]?account).*\.json""",
    re.IGNORECASE | re.VERBOSE,
)

_KEY_MARKER = f"{MARKER}:private-key]"
_KEY_DELIMITER = re.compile(r"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}|Private-(Lines|MAC):")
_BASE64 = r"[A-Za-z0-9+/=]"
#: What separates the lines of a key that is quoted in code, a comment or an email.
_GAP = r"""(?:\\[nr]|[\s"'`,.;#>*|&\\])++"""
#: A key's lines have 64 characters or more. Its last line is shorter, and so is the remainder of a wrapped line.
_KEY_BODY = re.compile(
    rf"(?<!{_BASE64}){_BASE64}{{40,}}+"
    rf"(?:(?:{_GAP}{_BASE64}{{1,39}}+){{0,3}}?{_GAP}{_BASE64}{{40,}}+)*+"
    rf"(?:(?:{_GAP}{_BASE64}{{1,39}}+){{1,2}}(?=(?:{_GAP}|[+/])*+\Z))?"
)
#: A key's short last line, in a file where each line is a paragraph or a row of its own.
_KEY_LAST_LINE = re.compile(rf"\A\s*+{_BASE64}++(?=\s*+\Z)")
#: A key may be interrupted by this many characters of other text, such as a page's footer. After more, it has ended.
_MAX_KEY_GAP = 500
#: A credential's name is looked for in this many characters before it.
_MAX_NAME = 100
_FIRST_WORD = re.compile(r'"[^"\n]*+"|\S++')

_SETTINGS_FORMATS = ("yaml", "yml", "toml", "ini", "cfg", "conf", "properties", "env")
_SETTINGS_FENCES = tuple(f"```{name}\n" for name in (*_SETTINGS_FORMATS, "dotenv"))
_SETTING = re.compile(
    r"""(?P<indent>\s*)(?:[-#] *|export +)?["']?(?P<name>[\w./@-]+)["']?[ \t]*[:=][ \t]*(?P<value>\S.*)"""
)
_VALUE = re.compile(r"""(["'])(?P<quoted>.*)\1|(?P<unquoted>.*?)(?:\s+#|$)""")
#: In a credential file, a value is redacted if its name matches this, or if it looks random.
_SUSPECT_NAME = re.compile(r"(?i)key|secret|pass|pw|token|salt|auth|cred|sign|dsn|pin\b|seed|private|hook")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s.]{16,}")
#: Flags and placeholders, which are not secrets whatever their name.
_NOT_SECRET = re.compile(r"(?i)yes|no|[yn01]|true|false|on|off|n/a|none|null|pass(?:ed)?|fail(?:ed)?|[-–*]+|\$\{.*\}")
#: The passwords of .netrc, and the last field of .pgpass and .htpasswd.
_POSITIONAL = {
    "netrc": re.compile(r"(?<=\bpassword)(\s+)\S+"),
    "pgpass": re.compile(r"(?m)^((?:[^:\n]*:){4}).+"),
    "htpasswd": re.compile(r"(?m)^([^:\n]*:).+"),
}
#: The end of a name such as "Password (old)" or "token_2", which does not change the kind of credential.
_QUALIFIER = re.compile(
    r"(?i)\s*[(\[].*|\s+(?:for|of|to)\s.*|[ _-](?:hash|plain|plaintext|value|old|new|temp)$|[\W\d_]+$"
)
#: A dummy value, which is passed to the redaction rules to learn what kind of credential a name stands for.
_DUMMY_SECRET = "Zq7vX2mK9pL4wR8t"


def is_credential_file(name: str) -> bool:
    """Return whether `name` is that of a file that exists to hold credentials, such as `prod.env` or `id_rsa`."""
    return bool(_CREDENTIAL_FILE.fullmatch(name.removesuffix(".gz")))


class Redactor:
    """Removes credentials from the parsed items of one document, in order, without changing line numbers."""

    def __init__(self) -> None:
        #: The kinds of credential that were removed.
        self.kinds: set[str] = set()
        #: Inside a private key, the characters of other text that may come before it counts as ended. Outside one, 0.
        self._gap_left = 0
        #: The end of the previous block.
        self._tail = ""
        #: The first line of the latest paragraph, and the number of the line that would continue it.
        self._header, self._next_line = "", 0

    def clean(self, items: Iterable[Item], name: str = "", format: str = "") -> Iterator[Item]:
        """Yield `items` with their credentials redacted. `name` is the file's name, and `format` its format."""
        is_secret_file = is_credential_file(name)
        has_settings = is_secret_file or extension(name) in _SETTINGS_FORMATS
        positional = next((rule for word, rule in _POSITIONAL.items() if is_secret_file and word in name), None)
        for item in items:
            if isinstance(item, Block):
                text = self._redact_continued_table(item, self._redact_keys(item.text))
                if positional:
                    text = positional.sub(lambda found: found[1] + self._marker("password"), text)
                if format in ("json", "jsonl") and item.place.headings:
                    text = self._redact_value(item.place.headings[-1], text)
                elif has_settings or text.startswith(_SETTINGS_FENCES):
                    text = "\n".join(self._redact_settings(text.split("\n"), is_secret_file))
                for block in _split_at_keys(item, text):
                    whole = self._redact(block.text) if len(block.text) > MAX_PASSAGE else block.text
                    yield replace(block, text=whole if format == "code" else self._redact_across_blocks(whole))
            elif isinstance(item, Row):
                yield replace(item, cells=tuple(self._redact_cells(item.cells)))
            elif isinstance(item, Part):
                text = self._redact_keys(item.text)
                yield replace(item, text=self._redact(text) if len(text) > MAX_TEXT else text)
            else:
                yield replace(item, message=redact(item.message)[0]) if isinstance(item, Flaw) else item

    def _marker(self, kind: str) -> str:
        """Record that a credential of `kind` was found, and return the text that replaces it."""
        self.kinds.add(kind)
        return f"{MARKER}:{kind}]"

    def _redact(self, text: str) -> str:
        clean, kinds = redact(text)
        self.kinds.update(kinds)
        return clean

    def _redact_value(self, name: str, value: str) -> str:
        """Return `value` with credentials redacted. All of it is redacted if the setting `name` denotes a secret."""
        clean, kinds = redact_json({name: value})
        self.kinds.update(kinds)
        return str(*clean.values())

    def _redact_keys(self, text: str) -> str:
        """Replace the body of each private key in `text`, keeping its newlines. A key may begin in an earlier item."""
        text = plain_text(text)  # A colour code could hide a credential here, and is removed before storing.
        if not self._gap_left and "PRIVATE KEY" not in text and "Private-Lines" not in text:
            return text
        pieces, start = [], 0
        for delimiter in _KEY_DELIMITER.finditer(text):
            opens = delimiter[1] == "BEGIN" or delimiter[2] == "Lines"
            pieces += [self._redact_key_body(text[start : delimiter.start()]), delimiter[0]]
            start, self._gap_left = delimiter.end(), _MAX_KEY_GAP if opens else 0
        return "".join([*pieces, self._redact_key_body(text[start:])])

    def _redact_key_body(self, text: str) -> str:
        """Replace the base64 lines in `text`, if a private key has begun and not ended."""
        if not self._gap_left:
            return text
        pieces, start = [], 0
        bodies = list(_KEY_BODY.finditer(text)) or list(_KEY_LAST_LINE.finditer(text))
        for body in bodies:
            if body.start() - start > self._gap_left:
                break
            pieces += [text[start : body.start()], self._marker("private-key"), "\n" * body[0].count("\n")]
            start, self._gap_left = body.end(), _MAX_KEY_GAP
        self._gap_left = max(self._gap_left - (len(text) - start), 0)
        return "".join([*pieces, text[start:]])

    def _redact_continued_table(self, block: Block, text: str) -> str:
        """Redact the password columns in `text`, if `block` continues a table whose header was in an earlier block."""
        continues, self._next_line = block.place.line == self._next_line, (block.place.last_line or 0) + 1
        if not (continues and self._header):
            self._header = text.partition("\n")[0] if len(text) > MAX_PASSAGE else ""
            return text
        table, kinds = redact_tables(f"{self._header}\n{text}")
        self.kinds.update(kinds)
        return table.partition("\n")[2]

    def _redact_across_blocks(self, text: str) -> str:
        """Redact the first word of `text` if the previous block ended with a credential's name, as at a page break."""
        tail, self._tail = self._tail, text[-_MAX_NAME:].rstrip()
        if not (tail.endswith((":", "=")) or tail[-1:].isalpha()):
            return text
        before, word = redact(tail)[0] + " ", _FIRST_WORD.match(text)
        joined, kinds = redact(before + word[0]) if word else ("", [])
        if not (word and kinds and joined.startswith(before)):
            return text
        self.kinds.update(kinds)
        return joined.removeprefix(before) + text[word.end() :]

    def _redact_settings(self, lines: list[str], is_secret_file: bool) -> Iterator[str]:
        """Yield the `name: value` or `name=value` `lines` of a configuration file, with secret values redacted."""
        above: tuple[str, int] | None = None
        for line in lines:
            indent = len(line) - len(line.lstrip())
            if above and indent > above[1]:  # The lines of a YAML block under a secret's name.
                yield line if "---" in line or MARKER in line else line[:indent] + self._marker(above[0])
                continue
            above = None
            if not (setting := _SETTING.fullmatch(line)) or not (found := _VALUE.match(setting["value"])):
                yield line
                continue
            name, group = setting["name"], "quoted" if found[1] else "unquoted"
            if re.fullmatch(r"[|>][-+]?", value := found[group]):
                above = (kind, indent) if (kind := _credential_kind(name)) else None
                yield line
                continue
            clean = self._redact_value(name, value)
            is_suspect = is_secret_file and (_SUSPECT_NAME.search(name) or _RANDOM.fullmatch(value))
            if is_suspect and value and MARKER not in clean and "---" not in value and not _NOT_SECRET.fullmatch(value):
                clean = self._marker(_credential_kind(name) or "secret")
            start = setting.start("value") + found.start(group)
            yield line[:start] + clean + line[start + len(value) :]

    def _redact_cells(self, cells: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Yield a row's `cells`, redacting each value whose column, or the cell to its left, names a credential."""
        left = ""
        for number, (column, cell) in enumerate(cells):
            value, kind = self._redact_keys(cell), _credential_kind(column)
            if kind == "password" and value.strip() and not _NOT_SECRET.fullmatch(value):
                value = self._marker(kind)
            elif kind:
                value = self._redact_value(kind, value)
            elif (number == 1 or "value" in column.lower()) and " " not in value and (kind := _credential_kind(left)):
                value = self._redact_value(kind, value)  # A table of settings has each name beside its value.
            yield column, value
            left = cell


@lru_cache(maxsize=1024)
def _credential_kind(name: str) -> str | None:
    """Return the kind of credential that a column or a setting called `name` holds, or None."""
    if len(name) > _MAX_NAME:
        return None
    stem = _QUALIFIER.sub("", plain_text(name))
    if stem.lower() == "pass":  # A column of test results is safe: its values match `_NOT_SECRET`.
        return "password"
    return next(iter(redact_json({stem: _DUMMY_SECRET})[1]), None) if is_secret_name(stem) else None


def _split_at_keys(block: Block, text: str) -> Iterator[Block]:
    """Yield `block` with its redacted `text`, split after each removed private key to keep line numbers right."""
    line, pieces = block.place.line, re.split(rf"(?<={re.escape(_KEY_MARKER)})(\n{{2,}})", text)
    if len(pieces) == 1 or line is None or block.is_one_line:
        yield replace(block, text="\n".join(pieces[::2]))
        return
    for piece in pieces:
        if piece.strip():
            yield Block(piece, replace(block.place, line=line, last_line=line + piece.count("\n")))
        line += piece.count("\n")
