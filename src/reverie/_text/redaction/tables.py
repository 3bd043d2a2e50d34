"""Passwords under a column's name, in a table that is only text: pasted rows, a pipe with no name, or SQL's INSERT."""

import re
from collections.abc import Iterator

from reverie._text.redaction import names
from reverie._text.redaction.values import Secret, is_secret, is_unmistakable

_CUES = ("pass", "pwd", "kennwort", "contrase", "senha", "wachtwoord", "парол", "密码", "パスワード")
_HEADING = r"""["']?\w[\w()-]{0,40}+(?: [\w()-]{1,40}+){0,2}+["']?"""
#: Code has a space after each comma, and a table does not.
_DELIMITER = r"[,;\t]| *+\| *+| {2,}+"
_HEADER = re.compile(
    rf"^(?:\| *+)?{_HEADING}(?P<delimiter>{_DELIMITER})(?:{_HEADING}(?:{_DELIMITER}))*+(?:{_HEADING})?\r?\n", re.M
)
_LINE = re.compile(r"([^\r\n]++)(?:\r?\n)?")
_OUTCOME = re.compile(r"(?i)n/a|none|null|true|false|pass(?:ed)?|fail(?:ed)?|[-: ]+")
_INSERT = re.compile(r"""insert into \S{1,200} ?\(([\w\s,"`\[\]]{1,2000})\)\s*values""", re.I)
_SQL_VALUE = r"'(?:[^'\\]|''|\\.)*+'|\w*+\([^()]*+\)|[^\s,()']++"
_SQL_ROW = re.compile(rf"[\s,]*+\(((?:\s*+(?:{_SQL_VALUE})\s*+,?)++)\)")


def find(text: str, lowered: str) -> Iterator[Secret]:
    """Yield the cells of each table's password columns."""
    if "\n" in text and any(cue in lowered for cue in _CUES):
        for header in _HEADER.finditer(text):
            yield from _under(header)
    for insert in _INSERT.finditer(text) if "insert into" in lowered else ():
        columns, done = _password_columns(insert[1].split(",")), insert.end()
        while columns and (row := _SQL_ROW.match(text, done)):
            for column, cell in enumerate(re.finditer(_SQL_VALUE, row[1])):
                if column in columns and cell[0].startswith("'"):
                    yield from _password(cell, row.start(1), is_literal=True)
            done = row.end()


def _under(header: re.Match[str]) -> Iterator[Secret]:
    text, delimiter, done = header.string, header["delimiter"].strip(" "), header.end()
    cell = re.compile(rf'(?:^|(?<=[{delimiter}]))(?:"[^"]*+"|[^{delimiter}])*+' if delimiter else r"(?:\S| (?! ))++")
    headings = cell.findall(header[0].rstrip("\r\n"))
    above = text[text.rfind("\n", 0, max(header.start() - 1, 0)) + 1 : header.start()].rstrip("\r\n")
    # A line that continues a table is no header. A line that ends in a colon only introduces one.
    is_row = len(cell.findall(above)) == len(headings) and not above.endswith(":")
    columns = [] if is_row else _password_columns(headings)
    while columns and (line := _LINE.match(text, done)):
        if len(cells := list(cell.finditer(line[1]))) != len(headings) or line[1].endswith(":"):
            return
        for column in columns:
            # A first column, and words that are only lined up, are as often a list of settings' names.
            yield from _password(cells[column], done, is_literal=bool(delimiter and any(headings[:column])))
        done = line.end()


def _password_columns(headings: list[str]) -> list[int]:
    found = [names.ending(heading.strip("\"'`[] \t\r\n")) for heading in headings]
    return [column for column, name in enumerate(found) if name and name.lastgroup == "password"]


def _password(cell: re.Match[str], offset: int, *, is_literal: bool) -> Iterator[Secret]:
    value = cell[0].strip("\"'` ")
    is_password = is_secret("password", value, is_literal=True) if is_literal else is_unmistakable("password", value)
    if is_password and not _OUTCOME.fullmatch(value):
        start = offset + cell.start() + cell[0].index(value)
        yield Secret(start, start + len(value), "password")
