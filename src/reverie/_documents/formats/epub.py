"""Parses EPUB books, a chapter at a time in reading order."""

import io
from collections.abc import Iterator

from reverie._documents.formats import Element, add_heading_paths, guard_parser, html, require_text
from reverie._documents.formats.archive import Archive, resolve
from reverie._documents.model import Block, Document, Flaw, Heading, Item, Place, Row, Title, Unreadable

_ENCRYPTION = "META-INF/encryption.xml"


def read(document: Document) -> Iterator[Item]:
    """Yield the book's title, and then the paragraphs and table rows of each chapter."""
    with guard_parser(document, "EPUB", "lxml"):
        archive = Archive(document.stream)
        name = archive.xml("META-INF/container.xml").findall(".//rootfile")[0].attrib["full-path"]
        package = archive.xml(name)
        items = {item.get("id"): resolve(name, item.attrib["href"]) for item in package.iterfind("manifest/item")}
        pictures = {item.get("id") for item in package.iter("item") if item.get("media-type", "").startswith("image/")}
        spine = (entry.get("idref") for entry in package.iterfind("spine/itemref"))
        chapters = list(dict.fromkeys(items[key] for key in spine if key not in pictures))
        # A book without DRM may list its fonts as encrypted.
        encrypted = archive.xml(_ENCRYPTION).iter("CipherReference") if _ENCRYPTION in archive else ()
        if {resolve("", entry.get("URI", "")) for entry in encrypted}.intersection(chapters):
            raise Unreadable("encrypted", "it is encrypted with DRM")
        if title := " ".join(package.findtext("metadata//title", "").split()):
            yield Title(title)
        labels = dict(reversed(list(_table_of_contents(archive, name, package))))
        pieces = (piece for chapter in chapters for piece in _read_chapter(archive, chapter, labels.get(chapter)))
        yield from require_text(pieces, "it is empty or holds only pictures")


def _table_of_contents(archive: Archive, name: str, package: Element) -> Iterator[tuple[str, str]]:
    """Yield the file name and the title of each entry in the table of contents, for EPUB 2 or 3."""
    for item in package.iterfind("manifest/item"):
        if (part := resolve(name, item.attrib["href"])) not in archive:
            continue
        if "nav" in item.get("properties", "").split():
            links = [(link.get("href", ""), link) for link in _parse_page(archive, part).iterfind(".//nav[1]//a")]
        elif item.get("media-type") == "application/x-dtbncx+xml":
            links = [
                (content.get("src", ""), label)
                for point in archive.xml(part).iter("navPoint")
                for content, label in zip(point.findall("content"), point.findall("navLabel"), strict=False)
            ]
        else:
            continue
        for target, label in links:
            yield resolve(part, target.partition("#")[0]), " ".join("".join(label.itertext()).split())


def _read_chapter(archive: Archive, name: str, label: str | None) -> Iterator[Block | Row | Flaw]:
    """Yield the content of the chapter file `name`. `label` is its heading if it does not start with one."""
    if name not in archive:
        yield Flaw("a chapter is missing from the book", Place(headings=(label or name,)))
        return
    pieces = list(html.read_body(_parse_page(archive, name)))
    if label and pieces and not isinstance(pieces[0], Heading):
        pieces.insert(0, Heading(1, label))
    yield from add_heading_paths(pieces)


def _parse_page(archive: Archive, name: str) -> Element:
    return html.parse(Document(io.BytesIO(archive.read(name) or b"<p></p>"), name))
