"""Parses plain text into paragraphs, and source code into its top-level definitions."""

import re
from collections.abc import Iterator
from typing import IO

from reverie._documents.charset import open_text
from reverie._documents.model import Block, Document, Place, extension
from reverie._documents.passages import is_cut_point

_MODIFIERS = """export default declare async pub public private protected internal static final abstract sealed open
    data partial unsafe extern const inline local case typedef suspend"""
_KEYWORDS = """def defmodule class function func fn fun interface enum struct union trait impl type module mod namespace
    object record protocol extension sub"""
_NAME = r"(?P<name>[\w$]+(?:(?:\.|::)[\w$]+)*)"
_KEYWORD_DEFINITION = re.compile(
    rf"(?:(?:{'|'.join(_MODIFIERS.split())})(?:\(\w+\))? +)*(?:{'|'.join(_KEYWORDS.split())})(?:<[^>]*>|\*)? +"
    rf"(?:\([^)]*\) *|class +|[\w:<>]+ for +)?{_NAME}"
)
_JS_FUNCTION = re.compile(
    rf"(?:export +)?(?:const|let|var) +{_NAME}[^=]*= *(?:async *)?(?:function|\(.*=>|\($|\w+ *=>)"
)
_C_FUNCTION = re.compile(rf"(?!(?:if|for|while|switch|return|else)\b)(?:\w[\w:<>,]*+[ *&]++)*{_NAME} *\([^;]*$")
_SHELL_FUNCTION = re.compile(r"(?P<name>[\w-]+) *\(\)")
_SQL = re.compile(
    r"""(?i)create (?:\w+ )*?(?:table|view|index|function|procedure|trigger|type) (?:if not exists )?"""
    + rf'["`\[]?{_NAME}'
)
_LANGUAGES = {
    "py pyi": [re.compile(rf"(?:async +)?(?:def|class) +{_NAME}")],
    "js jsx mjs cjs ts tsx": [_KEYWORD_DEFINITION, _JS_FUNCTION],
    "c h cc cpp cxx hpp hh m dart": [_C_FUNCTION, _KEYWORD_DEFINITION],
    "sh bash zsh": [_KEYWORD_DEFINITION, _SHELL_FUNCTION],
    "r": [re.compile(rf"{_NAME} *(?:<-|=) *function")],
    "sql": [_SQL],
}
_DEFINITIONS = {suffix: patterns for suffixes, patterns in _LANGUAGES.items() for suffix in suffixes.split()}
#: Comments, decorators and attributes belong to the definition below them.
_PREAMBLE = re.compile(r"#(?!include|define|!)|//|/\*| \*|--|@|\[|template\b")
#: Unindented lines that are still inside a definition.
_CONTINUATION = re.compile(r"[\s)\]{}#]|(?:end|where|begin|as)\b|\w+:$", re.IGNORECASE)
#: Only this much of a line is searched for a definition, since minified code has very long lines.
_MAX_DEFINITION = 300

#: Long lines and paragraphs are handled in chunks of about this many characters, which is many passages.
_CHUNK = 50_000


def read(document: Document) -> Iterator[Block]:
    paragraph = Paragraph()
    for number, line in numbered_lines(open_text(document)):
        yield from paragraph.add(number, line) if line else paragraph.flush()
    yield from paragraph.flush()


def read_code(document: Document) -> Iterator[Block]:
    """Yield the paragraphs of source code, each with the name of its top-level definition as its heading.

    Definitions are recognised by how a line starts, so code with syntax errors is read too.
    """
    patterns = _DEFINITIONS.get(extension(document.name), [_KEYWORD_DEFINITION])
    paragraph = Paragraph()
    in_string = after_blank = False
    preamble_lines = 0  # The number of comment and decorator lines just above this line.
    for number, line in numbered_lines(open_text(document)):
        is_top_level = bool(line) and not in_string and not line[0].isspace()
        name = _defined_name(line, patterns) if is_top_level else None
        if name or (is_top_level and after_blank and not _CONTINUATION.match(line) and not _PREAMBLE.match(line)):
            headings = (name,) if name else ()
            if headings != paragraph.headings:
                lines = paragraph.lines
                split = max(len(lines) - preamble_lines, 0)
                paragraph.lines = lines[:split]
                yield from paragraph.flush()
                paragraph.headings, paragraph.lines = headings, lines[split:]
        is_preamble = _PREAMBLE.match(line) or (preamble_lines and line.startswith((" ", "\t", ")")))
        preamble_lines = preamble_lines + 1 if is_preamble and not name and not in_string else 0
        after_blank = not line or (after_blank and preamble_lines > 0)
        in_string ^= line.count('"""') % 2 == 1
        yield from paragraph.add(number, line) if line else paragraph.flush()
    yield from paragraph.flush()


def _defined_name(line: str, patterns: list[re.Pattern[str]]) -> str | None:
    """Return the name of the function, class or table that `line` defines, or None."""
    return next((found["name"] for pattern in patterns if (found := pattern.match(line[:_MAX_DEFINITION]))), None)


def numbered_lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text, without trailing space. A very long line comes in chunks with one number."""
    number, carried = 1, ""
    while line := carried + text.readline(_CHUNK):
        carried = ""
        if len(line) >= _CHUNK and not line.endswith("\n") and (space := line.rfind(" ", -_CHUNK // 2)) > 0:
            line, carried = line[:space], line[space + 1 :]
        yield number, line.lstrip("\ufeff").rstrip().rstrip("\x1a")
        number += line.endswith("\n")


class Paragraph:
    """Collects lines into blocks, in constant memory however long a paragraph is."""

    def __init__(self) -> None:
        self.headings: tuple[str, ...] = ()
        self.lines: list[tuple[int, str]] = []
        self._size = 0

    def add(self, number: int, line: str) -> Iterator[Block]:
        """Add `line` to the paragraph. If the paragraph has become long, yield it as a block and start another."""
        if self.lines and self.lines[-1][0] == number:
            yield from self.flush()
        if line or self.lines:
            self.lines.append((number, line))
            self._size += len(line) + 1
        if self._size > 4 * _CHUNK or (self._size > _CHUNK // 5 and is_cut_point(line, _CHUNK)):
            yield from self.flush()

    def flush(self) -> Iterator[Block]:
        """Yield the collected lines as a block under `headings`, and start a new paragraph."""
        lines, self.lines, self._size = self.lines, [], 0
        if text := "\n".join(line for _, line in lines).rstrip():
            first = lines[0][0]
            yield Block(text, Place(headings=self.headings, line=first, last_line=first + text.count("\n")))
