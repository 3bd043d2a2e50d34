import gzip
import io
import json
import random
import zipfile

import pytest

from reverie._documents import model
from reverie._documents.formats import markdown
from reverie._documents.formats.csv import MAX_ROW
from reverie._documents.model import Block, Document, Flaw, Place, Row, Unreadable
from reverie._documents.passages import MAX_PASSAGE
from reverie._documents.reader import read
from reverie._documents.tables import read_rows
from reverie._types.validation import MAX_LABEL, MAX_TEXT


def parts(data, name):
    return list(read(Document(io.BytesIO(data.encode() if isinstance(data, str) else data), name)))


def texts(data, name):
    return [part.text for part in parts(data, name)]


def prose(count, seed=0):
    chance = random.Random(seed)
    words = ["pump", "valve", "seal", "drain", "filter", "gauge", "motor", "shaft", "bearing", "hose", "clamp", "tank"]
    return [" ".join(chance.choices(words, k=chance.randint(8, 60))) + f" n{index}." for index in range(count)]


GUIDE = """---
title: "Pump guide"
---
# Pumps

Intro.

Seals
-----
Replace yearly.

```sh
# not a heading

drain --all
```

### Sizes ###
| Part | Size: mm |
|---|--:|
| O-ring \\| small | 12 |

## Nothing yet
## Last
End.
"""


def test_markdown_keeps_headings_lines_fences_and_tables():
    found = parts(GUIDE, "guide.MD")
    assert {part.title for part in found} == {"Pump guide"}
    assert [(part.text, part.place.line, part.place.last_line) for part in found[1:]] == [
        ("Pumps\n\nIntro.", 6, 6),
        ("Pumps > Seals\n\nReplace yearly.\n\n```sh\n# not a heading\n\ndrain --all\n```", 10, 16),
        ("Part: O-ring | small\nSize - mm: 12", 21, 21),
        ("Pumps\n\nNothing yet", 23, 23),
        ("Pumps > Last\n\nEnd.", 25, 25),
    ]
    assert found[3].shape == "row"
    assert found[3].place.headings == ("Pumps", "Seals", "Sizes")


@pytest.mark.parametrize("window", range(25, 100, 3))
def test_markdown_reads_the_same_wherever_its_parser_s_windows_end(window, monkeypatch):
    text = GUIDE + "```\n" + "# code\n\n" * 20 + "```\n\n| a | b |\n|-|-|\n" + "| 1 | 2 |\n" * 20 + "\n# End\nText.\n"
    whole = parts(text, "a.md")
    monkeypatch.setattr(markdown, "_WINDOW", window)
    assert parts(text, "a.md") == whole


@pytest.mark.parametrize(
    "unit",
    ["> # a\nb\n", "|a" * 256 + "\n" + "|-" * 256 + "\n" + "|x\n" * 256 + "\n"],
    ids=["quotations", "short rows"],
)
def test_markdown_that_is_costly_for_a_full_parser_is_read(unit):
    assert parts(unit * (50_000 // len(unit)), "a.md")


def test_the_title_is_the_first_heading_or_else_the_stem():
    assert parts("# The `pump`\ntext", "a.md")[0].title == "The pump"
    assert parts("text", "notes.v2.txt.gz")[0].title == "notes.v2"
    assert len(parts(f"---\ntitle: {'x' * 5000}\n---\ntext", "a.md")[0].title) == MAX_LABEL


@pytest.mark.parametrize("gap", ["\n\n", "\n", " "])
def test_passages_lose_nothing_cite_their_lines_and_mostly_survive_an_edit(gap):
    paragraphs = prose(1200)
    text = gap.join(paragraphs)
    found, lines = parts(text, "a.txt"), text.split("\n")
    assert " ".join(part.text for part in found).split() == text.split()
    assert max(len(part.text) for part in found) <= MAX_PASSAGE
    for part in found:
        assert part.text.split("\n")[0] in lines[part.place.line - 1]
        assert part.text.split("\n")[-1] in lines[part.place.last_line - 1]
    paragraphs[5] += " And a new sentence about the pump." * 8
    assert len(set(texts(gap.join(paragraphs), "a.txt")) - {part.text for part in found}) < len(found) / 10


def test_text_with_no_spaces_is_cut_and_kept():
    found = texts("語" * 120_000, "a.txt")
    assert "".join(found) == "語" * 120_000
    assert max(map(len, found)) <= MAX_PASSAGE


@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [
        (
            "a.py",
            "import os\n\n@cached(\n    1,\n)\n"
            'def load():\n    """\ndef no():\n    """\n\n    pass\n\nX = 1\nclass B: ...',
            [((), 1, 1), (("load",), 3, 11), ((), 13, 13), (("B",), 14, 14)],
        ),
        ("a.go", "package a\n\n// Run runs.\nfunc (s *S) Run() {\n}\n", [((), 1, 1), (("Run",), 3, 5)]),
        ("a.ts", "export const f = async (a) => {\n}\nexport default class K {}", [(("f",), 1, 2), (("K",), 3, 3)]),
        ("a.rs", "#[test]\npub(crate) fn go() {}\nimpl Show for Pump {}", [(("go",), 1, 2), (("Pump",), 3, 3)]),
        ("a.c", "#include <a.h>\nstatic char *name(int a)\n{\n}\n", [((), 1, 1), (("name",), 2, 4)]),
        ("a.sql", "CREATE TABLE IF NOT EXISTS pumps (\n id int\n);", [(("pumps",), 1, 3)]),
    ],
)
def test_code_is_cut_at_top_level_definitions(name, code, expected):
    assert [(part.place.headings, part.place.line, part.place.last_line) for part in parts(code, name)] == expected


@pytest.mark.parametrize(
    ("table", "numbers"),
    [
        ('name,cost\nAda,"1,5"\nBo,2\n', [2, 3]),
        ("name;cost\r\nAda;1,5\r\nBo;2", [2, 3]),
        ("name\tcost\rAda\t1,5\rBo\t2\r", [2, 3]),
        ("```csv\nname;cost\nAda;1,5\nBo;2\n```\n", [3, 4]),
        ("sep=|\nname|cost\nAda|1,5\nBo|2\n", [2, 3]),
        ("Costs, by person\n\nname;cost;\n;;\nAda;1,5;\n\nname;cost;\nBo;2;\n", [5, 8]),
        (',name, cost\n,"Ada\n", "1,5"\n,Bo,2\n', [2, 3]),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, numbers):
    found = [part for part in parts(table, "a.CSV") if part.shape == "row"]
    assert [part.text for part in found] == ["name: Ada\ncost: 1,5", "name: Bo\ncost: 2"]
    assert [part.place.row for part in found] == numbers


@pytest.mark.parametrize(
    ("table", "first"),
    [
        ("a,,a\nx,y,z,w", {"a": "x", "column 2": "y", "a 2": "z", "column 4": "w"}),
        ("Ada,30\nBo,41", {"column 1": "Ada", "column 2": "30"}),
        ("city,2030,2031\nOslo,5,6", {"city": "Oslo", "2030": "5", "2031": "6"}),
        ("Report\nPrinted:,2031-01-02\na,b,c\nx,y,z", {"a": "x", "b": "y", "c": "z"}),
        (",a,b\nx,y,z\nu,v,w", {"column 1": "x", "a": "y", "b": "z"}),
        ("Who,,Sums\nname,city,cost\nAda,Oslo,3", {"name": "Ada", "city": "Oslo", "cost": "3"}),
        ("Printed:,today\nname,cost\nAda,3", {"name": "Ada", "cost": "3"}),
        ("name\nAda\nBo", {"name": "Ada"}),
    ],
)
def test_columns_are_named(table, first):
    found = read_rows(enumerate((line.split(",") for line in table.split("\n")), 1), Place())
    assert dict(next(item for item in found if isinstance(item, Row)).cells) == first


def test_a_header_alone_is_kept_as_text():
    assert list(read_rows([(1, ["a", "b"])], Place(sheet="S"))) == [Block("a | b", Place(sheet="S", row=1))]


def test_an_unclosed_quote_or_an_enormous_row_costs_only_that_row():
    found = parts(f'a,b\nx,"open\ny,2\nz,{"w" * MAX_ROW}\nv,"4"\n', "a.csv")
    assert [(isinstance(item, Flaw), item.place.row) for item in found] == [
        (True, 2),
        (False, 3),
        (True, 4),
        (False, 5),
    ]


def test_json_records_stay_whole_and_large_objects_split_by_key():
    record = {"bug": "B-1", "fix": {"files": ["a.py"]}}
    [part] = parts(json.dumps(record, indent=2), "a.json")
    assert (json.loads(part.text), part.shape) == (record, "json")
    assert [part.place.row for part in parts(json.dumps([record] * 3), "a.json")] == [1, 2, 3]
    found = parts(json.dumps({"name": "x", "data": {"bugs": [record] * 200, "notes": " ".join(prose(20))}}), "a.json")
    assert json.loads(found[0].text) == {"name": "x"}
    assert (json.loads(found[200].text), found[200].place) == (record, Place(headings=("data", "bugs"), row=200))
    assert found[-1].text.startswith("data > notes\n\n")


def test_a_broken_json_line_is_a_flaw_and_the_rest_go_on(monkeypatch):
    monkeypatch.setattr("reverie._documents.formats.json.MAX_LINE", 1000)
    found = parts(f'{{"a": 1}}\n{{"a": \n\n"{"x" * 2000}"\n{"[" * 101}{"]" * 101}\n"a\\nb\\u0000\\ud800"\n', "a.jsonl")
    assert [item.place.line for item in found if isinstance(item, Flaw)] == [2, 4, 5]
    assert (found[-1].text, found[-1].place) == ("a\nb\ufffd", Place(line=6, last_line=6))


def test_a_message_past_the_text_limit_is_split():
    found = parts(json.dumps([{"role": "user", "content": "x" * (MAX_TEXT + 1)}]), "a.json")
    assert sum(len(part.text) for part in found) == MAX_TEXT + 1
    assert max(len(part.text) for part in found) < MAX_TEXT


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.md", GUIDE), ("a.json", '{\n"a": 1}'), ("a.jsonl", '{"a": 1}\n{"a": 2}'), ("a.csv", "a;b\n1;2\n3;4\n")],
)
def test_content_gives_the_format_when_the_name_does_not(name, data):
    assert texts(data, "stdin") == texts(gzip.compress(data.encode()), name + ".GZ") == texts(data, name)


def test_prose_with_commas_is_not_taken_for_a_table():
    assert texts("Hi, Ada\nYes, soon\nThanks, Bo", "stdin") == ["Hi, Ada\nYes, soon\nThanks, Bo"]


def test_json_and_json_lines_may_have_each_other_s_extension():
    assert texts('{"a": 1}\n{"a": 2}\n', "a.json") == texts('[\n{"a": 1},\n{"a": 2}]', "a.jsonl")


def zipped():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "a")
    return stream.getvalue()


REFUSED = {
    "nothing.pdf": (b"", "empty"),
    "blank.txt": (b"\xef\xbb\xbf \r\n\t", "empty"),
    "blank16.csv": (b"\xff\xfe", "empty"),
    "noise.txt": (random.Random(0).randbytes(4000), "binary"),
    "zeros": (bytes(100), "binary"),
    "picture": (b"\x89PNG\r\n", "unsupported"),
    "old.DOC": (b"x", "unsupported"),
    "archive": (zipped(), "unsupported"),
    "cut.txt.gz": (gzip.compress(b"text " * 99)[:-9], "damaged"),
    "cut.json": (b'{"a": ', "damaged"),
    "deep.json": (b"[" * 101 + b"]" * 101, "too_large"),
    "deeper.json": (b"[" * 100_000, "too_large"),
    "large.json": (b" " * 200_001, "too_large"),
    "bomb.txt.gz": (gzip.compress(b"a" * 200_001), "too_large"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_reason(name, monkeypatch):
    monkeypatch.setattr(model, "MAX_WHOLE_FILE", 200_000)
    monkeypatch.setattr(model, "MAX_UNPACKED", 200_000)
    data, reason = REFUSED[name]
    with pytest.raises(Unreadable) as refusal:
        next(read(Document(io.BytesIO(data), name)))
    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    ("name", "line"),
    [("a.txt", "word " * 9), ("a.md", "word word\n"), ("a.csv", "a1,b\nc2,d\n"), ("a.jsonl", '{"a": 1}\n')],
)
def test_the_first_part_comes_before_the_file_is_read(name, line):
    stream = io.BytesIO(line.encode() * 100_000)
    next(read(Document(stream, name)))
    assert stream.tell() < len(stream.getvalue()) / 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sales, March\n\nname,city\nAnn,Oslo\n", ["Sales, March", "name: Ann\ncity: Oslo"]),
        ("Sales, March\nname,city,role\nAnn,Oslo,cook\n", ["Sales, March", "name: Ann\ncity: Oslo\nrole: cook"]),
        ("Sales;March\n;;\nname;city;role\nAnn;Oslo;cook\n", ["Sales | March", "name: Ann\ncity: Oslo\nrole: cook"]),
        ("Sales;March\n\nname;sum\nAnn;3\n", ["Sales | March", "name: Ann\nsum: 3"]),
    ],
)
def test_a_title_of_several_cells_is_not_taken_for_the_header(text, expected):
    assert texts(text, "a.csv") == expected


@pytest.mark.parametrize("header", ["name, city\n", "name,city\n\n"])
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_header_that_is_spaced_or_set_apart_is_not_taken_for_a_title(header, gap):
    assert texts(f"{header}Ann,Oslo{gap}Bo,Rome\n", "a.csv") == ["name: Ann\ncity: Oslo", "name: Bo\ncity: Rome"]
