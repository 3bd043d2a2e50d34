import base64
import io
import random
import re
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from reverie._documents import reader
from reverie._documents.formats import pdf
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title, Unreadable
from reverie._documents.redaction import Redactor


def made(*pages, **options):
    canvas = Canvas(stream := io.BytesIO(), **options)
    for draw in pages:
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return stream.getvalue()


def lines(*texts, x=72):
    def draw(canvas):
        for number, text in enumerate(texts):
            for column, cell in enumerate(text.split("\t")):
                canvas.drawString(x + 150 * column, 500 - 14 * number, cell)

    return draw


def scan(canvas):
    canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 0, 0, 595, 842)


def read(content):
    return list(pdf.read(Document(io.BytesIO(content), "a.pdf")))


def texts(*pages):
    return [block.text for block in read(made(*pages))]


def refusal(content):
    with pytest.raises(Unreadable) as caught:
        read(content)
    return caught.value.reason


def test_lines_are_rejoined_and_only_added_hyphens_are_removed():
    page = lines(
        "The long-term plan is to keep the ware-",
        "house open and to agree on a long-",
        "term lease with the owner of the yard",
        "next door.",
        "",
        "Nothing is signed.",
    )
    assert texts(page) == [
        "The long-term plan is to keep the warehouse open and to agree on a long-term lease with the owner of the yard"
        " next door.",
        "Nothing is signed.",
    ]


def test_the_outline_gives_headings_that_run_across_pages():
    def first(canvas):
        canvas.setTitle("Handbook")
        lines("Welcome.", "1 Leave", "Ask first.", "Sickness", "Call in.")(canvas)
        for level, name in enumerate(["Leave", "Sickness"]):
            canvas.bookmarkPage(name)
            canvas.addOutlineEntry(name, name, level)

    assert read(made(first, lines("Bring a note."))) == [
        Title("Handbook"),
        Block("Welcome.", Place(page=1)),
        Block("Ask first.", Place(headings=("Leave",), page=1)),
        Block("Call in.", Place(headings=("Leave", "Sickness"), page=1)),
        Block("Bring a note.", Place(headings=("Leave", "Sickness"), page=2)),
    ]


@pytest.mark.parametrize("turned", [False, True])
def test_a_value_stays_with_its_label_whenever_it_was_drawn(turned):
    def form(canvas):
        if turned:
            canvas.translate(595, 0)
            canvas.rotate(90)
        lines("Ana", "41.50", x=300)(canvas)
        canvas.setFont("Helvetica-Bold", 12)
        lines("Customer", "Total")(canvas)

    assert texts(form) == ["Customer: Ana\nTotal: 41.50"]


def test_what_was_typed_into_a_form_is_read():
    def form(canvas):
        lines("Name:")(canvas)
        canvas.acroForm.textfield(name="name", value="Ana Silva", x=150, y=494, height=18)

    assert texts(form) == ["Name: Ana Silva"]


def test_columns_are_read_one_after_the_other():
    left, right = ([f"{side} column of the page has line {n}" for n in range(4)] for side in ("left", "right"))
    found = texts(lambda canvas: (lines(*left)(canvas), lines(*right, x=320)(canvas)))
    assert " ".join(found) == " ".join(left + right)


def test_a_plain_table_becomes_rows():
    found = read(made(lines("Part\tBin\tStock", "Bolt\tA\t4", "Nut\tB\t9")))
    assert found[1] == Row((("Part", "Nut"), ("Bin", "B"), ("Stock", "9")), Place(page=1, row=3))


def test_an_exponent_does_not_join_its_number():
    def power(canvas):
        text = canvas.beginText(72, 500)
        text.textOut("About 10")
        text.setRise(4)
        text.textOut("3")
        canvas.drawText(text)

    assert texts(power) == ["About 10³"]


def test_a_scanned_page_is_a_flaw_and_a_blank_one_is_not():
    _, flaw = read(made(lines("Cover"), lines(), scan))
    assert isinstance(flaw, Flaw)
    assert flaw.place.page == 3


def test_a_scan_is_refused_even_with_a_stamp():
    assert refusal(made(scan, scan)) == "no_text"
    assert refusal(made(lambda canvas: (scan(canvas), lines("Scanned by a phone")(canvas)))) == "no_text"


def test_a_font_without_a_unicode_map_gives_no_garbage():
    registerFont(TTFont("Vera", "Vera.ttf"))
    content = made(lambda canvas: (canvas.setFont("Vera", 12), lines("àéîõü ÀÉÎÕÜ")(canvas)))
    assert read(content)[0].text == "àéîõü ÀÉÎÕÜ"
    assert refusal(re.sub(rb"/ToUnicode", b"/Unheard00", content)) == "no_text"


def test_only_a_password_to_open_refuses_a_file():
    from reportlab.lib.pdfencrypt import StandardEncryption

    assert refusal(made(lines("Hello"), encrypt="secret")) == "encrypted"
    assert read(made(lines("Hello"), encrypt=StandardEncryption("", "owner")))[0].text == "Hello"


def test_a_broken_file_is_damaged():
    assert refusal(made(lines("Hello"))[:-40]) == "damaged"
    assert refusal(b"%PDF-1.4 nothing %%EOF") == "damaged"


def test_threads_may_read_at_once():
    content = made(*[lines("Hello")] * 5)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, [content] * 16)) == [read(content)] * 16


def test_a_key_that_runs_over_pages_is_redacted_on_each():
    key = textwrap.wrap(base64.b64encode(random.Random(3).randbytes(2_362)).decode(), 64)
    content = made(
        lines("Keep this safe.", "-----BEGIN PRIVATE KEY-----", *key[:25], "", "Page 1 of 2", x=10),
        lines(*key[25:], "-----END PRIVATE KEY-----", "", "Call the desk.", x=10),
    )
    text = " ".join(part.text for part in reader.read(Document(io.BytesIO(content), "a.pdf"), Redactor()))
    assert [line for line in key if line[:12] in text] == []
    assert all(kept in text for kept in ("Keep this safe.", "Page 1 of 2", "Call the desk."))
