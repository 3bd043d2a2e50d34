"""Redacting a document before it is split, while a credential is still in one piece and beside its name.

The write policy redacts each passage too. This takes out what a passage alone would not show to be a credential.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from reverie._documents.credential_files import is_credential_file
from reverie._documents.detecting import extension
from reverie._documents.model import Block, Flaw, Part, Row, Title
from reverie._documents.passages import LONGEST, plain_text
from reverie._text.redaction.redact import is_secret_name, redact, redact_json, redact_tables
from reverie._text.redaction.values import MARKER
from reverie._types.validation import MAX_TEXT

Item = Title | Block | Row | Part | Flaw

_KEY_MARKER = f"{MARKER}:private-key]"
_KEY_EDGE = re.compile(r"-{4,5} ?(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}|Private-(Lines|MAC):")
_BASE64 = r"[A-Za-z0-9+/=]"
#: What parts the lines of a key that is quoted in code, a comment or a mail.
_GAP = r"""(?:\\[nr]|[\s"'`,.;#>*|&\\])++"""
#: A key's lines have 64 characters or more. The last is shorter, and so is the rest of one that a page has wrapped.
_KEY_BODY = re.compile(
    rf"(?<!{_BASE64}){_BASE64}{{40,}}+"
    rf"(?:(?:{_GAP}{_BASE64}{{1,39}}+){{0,3}}?{_GAP}{_BASE64}{{40,}}+)*+"
    rf"(?:(?:{_GAP}{_BASE64}{{1,39}}+){{1,2}}(?=(?:{_GAP}|[+/])*+\Z))?"
)
#: The short last line, where each line is a paragraph or a row.
_KEY_REST = re.compile(rf"\A\s*+{_BASE64}++(?=\s*+\Z)")
#: A key that never ends is taken to have ended after this many characters of other text, such as a page's footer.
_LONGEST_INTERRUPTION = 500
#: A credential's name is looked for in this many characters before it.
_LONGEST_NAME = 100
_OPENING = re.compile(r'"[^"\n]*+"|\S++')

_SETTINGS_FORMATS = ("yaml", "yml", "toml", "ini", "cfg", "conf", "properties", "env")
_FENCES = tuple(f"```{name}\n" for name in (*_SETTINGS_FORMATS, "dotenv"))
_SETTING = re.compile(
    r"""(?P<indent>\s*)(?:[-#] *|export +)?["']?(?P<name>[\w./@-]+)["']?[ \t]*[:=][ \t]*(?P<value>\S.*)"""
)
_VALUE = re.compile(r"""(["'])(?P<quoted>.*)\1|(?P<bare>.*?)(?:\s+#|$)""")
#: In a file of credentials these names are enough, and so is a value that looks random.
_SUSPECT_NAME = re.compile(r"(?i)key|secret|pass|pw|token|salt|auth|cred|sign|dsn|pin\b|seed|private|hook")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s.]{16,}")
_PLAIN = re.compile(r"(?i)yes|no|[yn01]|true|false|on|off|n/a|none|null|pass(?:ed)?|fail(?:ed)?|[-–*]+|\$\{.*\}")
#: The passwords of .netrc, and the last field of .pgpass and .htpasswd.
_POSITIONAL = {
    "netrc": re.compile(r"(?<=\bpassword)(\s+)\S+"),
    "pgpass": re.compile(r"(?m)^((?:[^:\n]*:){4}).+"),
    "htpasswd": re.compile(r"(?m)^([^:\n]*:).+"),
}
_QUALIFIER = re.compile(
    r"(?i)\s*[(\[].*|\s+(?:for|of|to)\s.*|[ _-](?:hash|plain|plaintext|value|old|new|temp)$|[\W\d_]+$"
)
#: A value that a secret's name makes a secret of, for asking the rules which kind a name stands for.
_SAMPLE = "Zq7vX2mK9pL4wR8t"


class Redactor:
    """Redacts the items of one document, in order. No text changes its line."""

    def __init__(self) -> None:
        #: The kinds of credential that were taken out.
        self.kinds: set[str] = set()
        #: Inside a private key, how much other text may still come before it counts as over.
        self._patience = 0
        self._tail = ""
        #: The first line of the latest paragraph, and the number of the line that would continue it.
        self._header, self._next_line = "", 0

    def clean(self, items: Iterable[Item], name: str = "", format: str = "") -> Iterator[Item]:
        """Yield the items without their credentials. `name` is the file's, and `format` names its reader."""
        is_secret_file = is_credential_file(name)
        has_settings = is_secret_file or extension(name) in _SETTINGS_FORMATS
        positional = next((rule for word, rule in _POSITIONAL.items() if is_secret_file and word in name), None)
        for item in items:
            if isinstance(item, Block):
                text = self._under_header(item, self._keys(item.text))
                if positional:
                    text = positional.sub(lambda found: found[1] + self._mark("password"), text)
                if format in ("json", "jsonl") and item.place.headings:
                    text = self._named(item.place.headings[-1], text)
                elif has_settings or text.startswith(_FENCES):
                    text = "\n".join(self._settings(text.split("\n"), is_secret_file))
                for block in _around_keys(item, text):
                    whole = self._redact(block.text) if len(block.text) > LONGEST else block.text
                    yield replace(block, text=whole if format == "code" else self._across_break(whole))
            elif isinstance(item, Row):
                yield replace(item, cells=tuple(self._cells(item.cells)))
            elif isinstance(item, Part):
                text = self._keys(item.text)
                yield replace(item, text=self._redact(text) if len(text) > MAX_TEXT else text)
            else:
                yield replace(item, message=redact(item.message)[0]) if isinstance(item, Flaw) else item

    def _mark(self, kind: str) -> str:
        self.kinds.add(kind)
        return f"{MARKER}:{kind}]"

    def _redact(self, text: str) -> str:
        clean, kinds = redact(text)
        self.kinds.update(kinds)
        return clean

    def _named(self, name: str, value: str) -> str:
        """Redact a value that is known to be all that its name stands for."""
        clean, kinds = redact_json({name: value})
        self.kinds.update(kinds)
        return str(*clean.values())

    def _keys(self, text: str) -> str:
        """Replace the body of each private key, which may have begun in an earlier item, and keep its newlines."""
        text = plain_text(text)  # Or a colour code could part a credential now, and be gone when it is stored.
        if not self._patience and "PRIVATE KEY" not in text and "Private-Lines" not in text:
            return text
        pieces, start = [], 0
        for edge in _KEY_EDGE.finditer(text):
            opens = edge[1] == "BEGIN" or edge[2] == "Lines"
            pieces += [self._key_body(text[start : edge.start()]), edge[0]]
            start, self._patience = edge.end(), _LONGEST_INTERRUPTION if opens else 0
        return "".join([*pieces, self._key_body(text[start:])])

    def _key_body(self, text: str) -> str:
        if not self._patience:
            return text
        pieces, start = [], 0
        bodies = list(_KEY_BODY.finditer(text)) or list(_KEY_REST.finditer(text))
        for body in bodies:
            if body.start() - start > self._patience:
                break
            pieces += [text[start : body.start()], self._mark("private-key"), "\n" * body[0].count("\n")]
            start, self._patience = body.end(), _LONGEST_INTERRUPTION
        self._patience = max(self._patience - (len(text) - start), 0)
        return "".join([*pieces, text[start:]])

    def _under_header(self, block: Block, text: str) -> str:
        """Redact a later piece of a very long paragraph, which may be a table, with its first line."""
        continues, self._next_line = block.place.line == self._next_line, (block.place.last_line or 0) + 1
        if not (continues and self._header):
            self._header = text.partition("\n")[0] if len(text) > LONGEST else ""
            return text
        table, kinds = redact_tables(f"{self._header}\n{text}")
        self.kinds.update(kinds)
        return table.partition("\n")[2]

    def _across_break(self, text: str) -> str:
        """Redact a value whose name ended the block before, as at the foot of a page."""
        tail, self._tail = self._tail, text[-_LONGEST_NAME:].rstrip()
        if not (tail.endswith((":", "=")) or tail[-1:].isalpha()):
            return text
        before, word = redact(tail)[0] + " ", _OPENING.match(text)
        joined, kinds = redact(before + word[0]) if word else ("", [])
        if not (word and kinds and joined.startswith(before)):
            return text
        self.kinds.update(kinds)
        return joined.removeprefix(before) + text[word.end() :]

    def _settings(self, lines: list[str], is_secret_file: bool) -> Iterator[str]:
        """Redact lines of `name: value` or `name=value`, where even a plain word is a value and not prose."""
        above: tuple[str, int] | None = None
        for line in lines:
            indent = len(line) - len(line.lstrip())
            if above and indent > above[1]:  # The lines of a YAML block under a secret's name.
                yield line if "---" in line or MARKER in line else line[:indent] + self._mark(above[0])
                continue
            above = None
            if not (setting := _SETTING.fullmatch(line)) or not (found := _VALUE.match(setting["value"])):
                yield line
                continue
            name, group = setting["name"], "quoted" if found[1] else "bare"
            if re.fullmatch(r"[|>][-+]?", value := found[group]):
                above = (kind, indent) if (kind := _kind_of(name)) else None
                yield line
                continue
            clean = self._named(name, value)
            is_suspect = is_secret_file and (_SUSPECT_NAME.search(name) or _RANDOM.fullmatch(value))
            if is_suspect and value and MARKER not in clean and "---" not in value and not _PLAIN.fullmatch(value):
                clean = self._mark(_kind_of(name) or "secret")
            start = setting.start("value") + found.start(group)
            yield line[:start] + clean + line[start + len(value) :]

    def _cells(self, cells: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        left = ""
        for number, (column, cell) in enumerate(cells):
            value, kind = self._keys(cell), _kind_of(column)
            if kind == "password" and value.strip() and not _PLAIN.fullmatch(value):
                value = self._mark(kind)
            elif kind:
                value = self._named(kind, value)
            elif (number == 1 or "value" in column.lower()) and " " not in value and (kind := _kind_of(left)):
                value = self._named(kind, value)  # A table of settings has each name beside its value.
            yield column, value
            left = cell


@lru_cache(maxsize=1024)
def _kind_of(name: str) -> str | None:
    """Return the kind of credential that a column or a setting of this name holds, if any."""
    if len(name) > _LONGEST_NAME:
        return None
    bare = _QUALIFIER.sub("", plain_text(name))
    if bare.lower() == "pass":  # Doubtful in prose, but a column of results has only the values in `_PLAIN`.
        return "password"
    return next(iter(redact_json({bare: _SAMPLE})[1]), None) if is_secret_name(bare) else None


def _around_keys(block: Block, text: str) -> Iterator[Block]:
    """Yield the block with this text, in pieces where a key has left empty lines, so that each cites its own."""
    line, pieces = block.place.line, re.split(rf"(?<={re.escape(_KEY_MARKER)})(\n{{2,}})", text)
    if len(pieces) == 1 or line is None or block.is_one_line:
        yield replace(block, text="\n".join(pieces[::2]))
        return
    for piece in pieces:
        if piece.strip():
            yield Block(piece, replace(block.place, line=line, last_line=line + piece.count("\n")))
        line += piece.count("\n")
