import io
import zipfile

import pytest

from reverie._documents.formats import epub, html
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title, Unreadable


def page(markup, encoding="utf-8"):
    return list(html.read(Document(io.BytesIO(markup.encode(encoding)), "a.html")))


def book(**changes):
    members = {
        "META-INF/container.xml": '<container><rootfile full-path="text/book.opf"/></container>',
        "text/book.opf": """<package xmlns:dc="dc"><metadata><dc:title>Tides</dc:title></metadata><manifest>
            <item id="a" href="a.xhtml"/><item id="b" href="b%20b.xhtml"/><item id="n" href="n.xhtml" properties="nav"/>
            </manifest><spine><itemref idref="b"/><itemref idref="n"/><itemref idref="a"/></spine></package>""",
        "text/n.xhtml": '<nav><ol><li><a href="a.xhtml#top">Ebb</a></li></ol></nav>',
        "text/a.xhtml": "<html><head><title/><script/></head><body><p>Out&nbsp;again.</p></body></html>",
        "text/b b.xhtml": '<?xml version="1.0" encoding="utf-8"?><html><body><h1>Flood</h1><p>In.</p></body></html>',
    }
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, text in (members | changes).items():
            if text is not None:
                archive.writestr(name, text)
    return list(epub.read(Document(stream, "a.epub")))


def test_a_page_keeps_its_structure_and_loses_its_furniture():
    assert page(
        """<title>Guide</title><style>p {}</style><header><a href="/">Home</a></header><nav>Menu</nav>
        <h1>Setup<a href="#setup">¶</a></h1>Loose <b>te</b>xt<script>run()</script>, 10<sup>3</sup><p hidden>No</p>
        <h2>Steps</h2><ol start=2><li>Mix<ul><li>well</ul><li>Bake</ol><pre>if x:\n  y()</pre>"""
    ) == [
        Title("Guide"),
        Block("Loose text, 10³", Place(headings=("Setup",))),
        Block("2. Mix\n  - well\n3. Bake", Place(headings=("Setup", "Steps"))),
        Block("if x:\n  y()", Place(headings=("Setup", "Steps"))),
    ]


def test_spanning_cells_keep_their_columns():
    found = page(
        "<table><tr><th rowspan=2>Team<th colspan=2>Sales<tr><th>Plan<th>Actual"
        "<tr><td rowspan=2>Ops<td>5<td>7<tr><td>8<td>6</table>"
    )
    assert found[-1] == Row((("Team", "Ops"), ("Sales Plan", "8"), ("Sales Actual", "6")), Place(row=4))


def test_a_table_for_layout_is_read_as_text():
    found = page("<table><tr><td><h1>News</h1>First<td>Second<tr><td>Third</table>")
    assert found == [Block(text, Place(headings=("News",))) for text in ("First", "Second", "Third")]


def test_text_after_the_end_of_the_page_is_kept():
    assert [block.text for block in page("<html><body><p>One</p></body></html><p>Two</p>")] == ["One", "Two"]


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("koi8-r", "koi8-r", "Да"),
        ("iso-8859-1", "cp1252", "“5 €”"),
        ("Shift_JIS", "cp932", "①東京"),
        ("iso-8859-1", "utf-8", "Café"),
        ("utf-8", "utf-16", "Café"),
        ("unheard-of", "utf-8-sig", "Café"),
    ],
)
def test_a_declared_charset_is_honoured_unless_it_is_stale(label, encoding, text):
    assert page(f'<meta charset="{label}"><p>{text}</p>', encoding) == [Block(text, Place())]


@pytest.mark.parametrize(("markup", "reason"), [("<script>draw()</script>", "no_text"), ("<div>x" * 3000, "too_large")])
def test_a_page_is_refused_for_its_reason(markup, reason):
    with pytest.raises(Unreadable) as caught:
        page(markup)
    assert caught.value.reason == reason


@pytest.mark.parametrize("tags", ["<div>", "<span>", "<ul><li>"])
def test_nesting_within_the_limit_is_read(tags):
    assert page(tags * (240 // tags.count("<")) + "deep")[0].text.endswith("deep")


def test_chapters_come_in_spine_order_under_their_names():
    assert book() == [
        Title("Tides"),
        Block("In.", Place(headings=("Flood",))),
        Block("Out again.", Place(headings=("Ebb",))),
    ]


def test_a_missing_chapter_is_a_flaw():
    assert book(**{"text/a.xhtml": None})[-1] == Flaw("a chapter is missing from the book", Place(headings=("Ebb",)))


def test_encrypted_chapters_refuse_a_book_and_obfuscated_fonts_do_not():
    listing = '<encryption><CipherReference URI="text/{}"/></encryption>'
    assert book(**{"META-INF/encryption.xml": listing.format("font.otf")}) == book()
    with pytest.raises(Unreadable, match="DRM") as caught:
        book(**{"META-INF/encryption.xml": listing.format("a.xhtml")})
    assert caught.value.reason == "encrypted"
