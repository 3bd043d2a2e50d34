"""Source code, cut at its top-level definitions. These are told by how a line starts, so broken code reads too."""

import re
from collections.abc import Iterator

from reverie._documents.charset import text_stream
from reverie._documents.detecting import extension
from reverie._documents.model import Block, Document
from reverie._documents.paragraphs import Paragraph, numbered_lines

_MODIFIERS = """export default declare async pub public private protected internal static final abstract sealed open
    data partial unsafe extern const inline local case typedef suspend"""
_KINDS = """def defmodule class function func fn fun interface enum struct union trait impl type module mod namespace
    object record protocol extension sub"""
_NAME = r"(?P<name>[\w$]+(?:(?:\.|::)[\w$]+)*)"
_KEYWORD = re.compile(
    rf"(?:(?:{'|'.join(_MODIFIERS.split())})(?:\(\w+\))? +)*(?:{'|'.join(_KINDS.split())})(?:<[^>]*>|\*)? +"
    rf"(?:\([^)]*\) *|class +|[\w:<>]+ for +)?{_NAME}"
)
_ASSIGNED = re.compile(rf"(?:export +)?(?:const|let|var) +{_NAME}[^=]*= *(?:async *)?(?:function|\(.*=>|\($|\w+ *=>)")
_C_FUNCTION = re.compile(rf"(?!(?:if|for|while|switch|return|else)\b)(?:\w[\w:<>,]*+[ *&]++)*{_NAME} *\([^;]*$")
_SHELL_FUNCTION = re.compile(r"(?P<name>[\w-]+) *\(\)")
_SQL = re.compile(
    r"""(?i)create (?:\w+ )*?(?:table|view|index|function|procedure|trigger|type) (?:if not exists )?"""
    + rf'["`\[]?{_NAME}'
)
_LANGUAGES = {
    "py pyi": [re.compile(rf"(?:async +)?(?:def|class) +{_NAME}")],
    "js jsx mjs cjs ts tsx": [_KEYWORD, _ASSIGNED],
    "c h cc cpp cxx hpp hh m dart": [_C_FUNCTION, _KEYWORD],
    "sh bash zsh": [_KEYWORD, _SHELL_FUNCTION],
    "r": [re.compile(rf"{_NAME} *(?:<-|=) *function")],
    "sql": [_SQL],
}
_DEFINITIONS = {suffix: patterns for suffixes, patterns in _LANGUAGES.items() for suffix in suffixes.split()}
#: Comments, decorators and attributes belong to the definition below them.
_PREAMBLE = re.compile(r"#(?!include|define|!)|//|/\*| \*|--|@|\[|template\b")
#: Lines at the margin that are still inside a definition.
_CONTINUES = re.compile(r"[\s)\]{}#]|(?:end|where|begin|as)\b|\w+:$", re.IGNORECASE)
#: A definition is named at the start of its line, and minified code is not worth searching for one.
_LONGEST_OPENING = 300


def read(document: Document) -> Iterator[Block]:
    patterns = _DEFINITIONS.get(extension(document.name), [_KEYWORD])
    paragraph, quoted, preamble, spaced = Paragraph(), False, 0, False
    for number, line in numbered_lines(text_stream(document)):
        top = bool(line) and not quoted and not line[0].isspace()
        name = _defined(line, patterns) if top else None
        if name or (top and spaced and not _CONTINUES.match(line) and not _PREAMBLE.match(line)):
            headings = (name,) if name else ()
            if headings != paragraph.headings:
                lines = paragraph.take()
                own = max(len(lines) - preamble, 0)
                paragraph.lines = lines[:own]
                yield from paragraph.end()
                paragraph.headings, paragraph.lines = headings, lines[own:]
        leads = _PREAMBLE.match(line) or (preamble and line.startswith((" ", "\t", ")")))
        preamble = preamble + 1 if leads and not name and not quoted else 0
        spaced = not line or (spaced and preamble > 0)
        quoted ^= line.count('"""') % 2 == 1
        yield from paragraph.add(number, line) if line else paragraph.end()
    yield from paragraph.end()


def _defined(line: str, patterns: list[re.Pattern[str]]) -> str | None:
    return next((found["name"] for pattern in patterns if (found := pattern.match(line[:_LONGEST_OPENING]))), None)
