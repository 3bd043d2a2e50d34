import io
import sys
import zipfile
from datetime import date, datetime, timedelta
from importlib import import_module

import docx
import openpyxl
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from reverie._documents.formats import archive, xlsx
from reverie._documents.formats import docx as docx_formats
from reverie._documents.formats import pptx as pptx_formats
from reverie._documents.formats.xlsx import format_value
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title, Unreadable
from reverie.errors import MissingExtra

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def saved(file):
    file.save(stream := io.BytesIO())
    return stream.getvalue()


def edited(content, name, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(stream := io.BytesIO(), "w") as target:
        members = {member: source.read(member).decode("latin-1") for member in source.namelist()}
        assert old in members.setdefault(name, "")
        members[name] = members[name].replace(old, new)
        for member, text in members.items():
            target.writestr(member, text.encode("latin-1"))
    return stream.getvalue()


def read(reader, content):
    return list(reader.read(Document(io.BytesIO(content), "a")))


def refusal(reader, content):
    with pytest.raises(Unreadable) as caught:
        read(reader, content)
    return caught.value.reason


def with_body(xml):
    return edited(saved(docx.Document()), "word/document.xml", "<w:body>", f"<w:body>{xml}")


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_word_keeps_title_headings_lists_and_merged_cells():
    file = docx.Document()
    file.add_heading("Handbook", 0)
    file.add_heading("Staff", 1)
    file.add_heading("Steps", 2)
    for text, style in [("Ask", "List Number"), ("Wait", "List Number"), ("Smile", "List Bullet")]:
        file.add_paragraph(text, style)
    file.add_heading("Teams", 2)
    table = file.add_table(3, 2)
    for (row, column), text in {(0, 0): "Team", (0, 1): "Name", (1, 0): "Ops", (1, 1): "Ana", (2, 1): "Bo"}.items():
        table.cell(row, column).text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    file.add_heading("To come", 1)
    found = read(docx_formats, saved(file))
    assert found[0] == Title("Handbook")
    assert found[2:5] == [Block(text, Place(headings=("Staff", "Steps"))) for text in ("1. Ask", "2. Wait", "- Smile")]
    assert found[6] == Row((("Team", "Ops"), ("Name", "Bo")), Place(headings=("Staff", "Teams"), row=3))
    assert found[7] == Block("To come", Place())


def test_word_reads_what_is_wrapped_and_not_what_is_deleted():
    box = f"<w:txbxContent><w:p>{run('Boxed')}</w:p></w:txbxContent>"
    content = with_body(
        f"<w:sdt><w:sdtContent><w:p><w:hyperlink>{run('Pay ')}</w:hyperlink><w:ins>{run('now')}</w:ins>"
        f"<w:del>{run('later')}</w:del><w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>"
        f"<w:r><mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
        '<w:footnoteReference w:id="2"/></w:r></w:p></w:sdtContent></w:sdt>'
    )
    notes = f'<w:footnotes {W}><w:footnote w:id="2"><w:p>{run("In euros")}</w:p></w:footnote></w:footnotes>'
    link = '<Relationship Id="n" Type="r/footnotes" Target="footnotes.xml"/></Relationships>'
    content = edited(content, "word/footnotes.xml", "", notes)
    content = edited(content, "word/_rels/document.xml.rels", "</Relationships>", link)
    assert [block.text for block in read(docx_formats, content)] == ["Pay now", "Boxed", "Footnote: In euros"]


def test_slides_keep_groups_tables_charts_and_notes():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Review"
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Sales"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    table = slide.shapes.add_table(3, 2, 0, 0, 90, 90).table
    for cell, text in zip(table.iter_cells(), ["Team", "Name", "Ops", "Ana", "", "Bo"], strict=True):
        cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    data = CategoryChartData(number_format="0%")
    data.categories = ["North", "South"]
    data.add_series("Share", [0.25, 0.75])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "Be brief"
    title, cover, grouped, _, row, chart, notes = read(pptx_formats, saved(deck))
    assert (title, cover.text) == (Title("Review"), "Review")
    assert grouped == Block("Grouped", Place(headings=("Sales",), slide=2))
    assert row.cells == (("Team", "Ops"), ("Name", "Bo"))
    assert (chart.text, notes.text) == ("Chart: Share - North: 25%; South: 75%", "Notes: Be brief")


def test_sheets_are_read_in_full_whatever_size_they_claim():
    book = workbook(["Stock list"], [], ["Part", "Due"], ["Bolt", date(2024, 3, 1)])
    book.create_sheet("Other").append(["Nothing yet"])
    found = read(xlsx, edited(saved(book), "xl/worksheets/sheet1.xml", 'ref="A1:B4"', 'ref="A1"'))
    assert found == [
        Block("Stock list", Place(sheet="Sheet", row=1)),
        Row((("Part", "Bolt"), ("Due", "2024-03-01")), Place(sheet="Sheet", row=4)),
        Block("Nothing yet", Place(sheet="Other", row=1)),
    ]


def test_merged_cells_name_their_columns_and_fill_their_rows():
    book = workbook(["Team", "Sales"], [None, "Plan", "Actual"], ["Ops", 5, 7], [None, 8, 6])
    for area in ("A1:A2", "B1:C1", "A3:A4"):
        book.active.merge_cells(area)
    assert read(xlsx, saved(book))[-1].cells == (("Team", "Ops"), ("Sales Plan", "8"), ("Sales Actual", "6"))


def test_a_formula_gives_its_saved_value_or_a_flaw():
    content = saved(workbook(["Part", "Total"], ["Bolt", "=2*3"]))
    flaw = read(xlsx, content)[-1]
    assert (type(flaw), flaw.place) == (Flaw, Place(sheet="Sheet", row=2))
    calculated = edited(content, "xl/worksheets/sheet1.xml", "</f>", "</f><v>6</v>")
    assert [row.cells for row in read(xlsx, calculated)] == [(("Part", "Bolt"), ("Total", "6"))]


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (0.125, "0.0%", "12.5%"),
        (1234.505, '"$"#,##0.00', "$1,234.51"),
        (-5, "#,##0_);[Red](#,##0)", "(5)"),
        (-5, "0;[Red]0", "-5"),
        (9.5, "#,##0.00\\ [$€-407]", "9.50 €"),
        (501, "00000", "00501"),
        (5551234, "000-0000", "555-1234"),
        (2500000, '0.0,,"M"', "2500000"),
        (True, "General", "TRUE"),
        (datetime(2024, 3, 1, 9, 30), "m/d/yy h:mm", "2024-03-01 09:30"),
        (timedelta(hours=26), "[h]:mm", "26:00:00"),
    ],
)
def test_values_read_as_they_are_shown(value, code, text):
    assert format_value(value, code) == text


@pytest.mark.parametrize(
    ("reader", "blank"), [(docx_formats, docx.Document), (pptx_formats, pptx.Presentation), (xlsx, openpyxl.Workbook)]
)
def test_a_file_that_cannot_be_read_is_refused_for_its_reason(reader, blank, monkeypatch):
    content = saved(blank())
    container = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)
    locked = bytearray(content)
    locked[content.rindex(b"PK\x01\x02") + 8] |= 1
    assert refusal(reader, content) == "no_text"
    assert refusal(reader, b"") == "empty"
    assert refusal(reader, content[:-100]) == "damaged"
    assert refusal(reader, bytes(locked)) == "encrypted"
    assert refusal(reader, container + "EncryptedPackage".encode("utf-16-le")) == "encrypted"
    assert refusal(reader, container) == "unsupported"
    for limit in ("MAX_UNPACKED", "MAX_MEMBERS", "MAX_WHOLE_FILE"):
        with monkeypatch.context() as patch:
            patch.setattr(archive, limit, 3)
            assert refusal(reader, content) == "too_large"


def test_deep_nesting_is_refused():
    assert refusal(docx_formats, with_body("<w:sdt>" * 300 + "</w:sdt>" * 300)) == "too_large"


def test_entities_are_never_expanded():
    declared = '<!DOCTYPE d [<!ENTITY e "expanded">]>'
    content = edited(
        with_body(f"<w:p>{run('&e;')}</w:p>"), "word/document.xml", "<w:document", f"{declared}<w:document"
    )
    assert refusal(docx_formats, content) == "unsupported"
    content = edited(saved(workbook(["a"])), "xl/worksheets/sheet1.xml", "<worksheet", f"{declared}<worksheet")
    assert refusal(xlsx, content) == "damaged"


@pytest.mark.parametrize("name", ["pdf", "docx", "pptx", "xlsx", "html", "epub"])
def test_a_missing_library_names_the_extra(name, monkeypatch):
    reader = import_module(f"reverie._documents.formats.{name}")
    monkeypatch.setitem(sys.modules, "lxml", None)
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(MissingExtra, match="'documents' extra"):
        read(reader, b"x")
