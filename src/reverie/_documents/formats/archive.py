"""Opens the zip files of XML that Office documents and EPUB books are made of, within limits."""

import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO
from urllib.parse import unquote

from reverie._documents.formats import Element
from reverie._documents.model import MAX_UNPACKED, MAX_WHOLE_FILE, MB, Title, Unreadable, too_deep_error

#: A deck of a thousand slides with notes and pictures has under 10,000 members.
MAX_MEMBERS = 20_000

#: The signature of the container that holds both old and encrypted Office files.
_OLE = bytes.fromhex("d0cf11e0a1b11ae1")
_ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")
#: The titles that Office gives by default.
_DEFAULT_TITLES = {"", "powerpoint presentation", "word document", "untitled"}


class Archive:
    """A zip file that has been checked against the size limits. Member names are not case-sensitive."""

    def __init__(self, stream: IO[bytes]) -> None:
        if stream.read(len(_OLE)) == _OLE:
            if _ENCRYPTED_PACKAGE in stream.read():
                raise Unreadable("encrypted", "it is encrypted: save a copy without its password")
            raise Unreadable("unsupported", "it is in an old Office format: save it as DOCX, XLSX or PPTX")
        self._zip = zipfile.ZipFile(stream)
        members = self._zip.infolist()
        if len(members) > MAX_MEMBERS:
            raise Unreadable("too_large", f"it has over the limit of {MAX_MEMBERS:,} members")
        # zipfile never unpacks more than a member's stated size, provided that it is deflated or stored.
        if sum(member.file_size for member in members) > MAX_UNPACKED:
            raise Unreadable("too_large", f"it unpacks to over the limit of {MAX_UNPACKED // MB} MB")
        if any(member.flag_bits & 1 for member in members):
            raise Unreadable("encrypted", "it is encrypted: save a copy without its password")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise Unreadable("unsupported", "it is packed by a method that its format does not allow")
        self._members = {member.filename.replace("\\", "/").lower(): member for member in members}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._members

    def open(self, name: str) -> IO[bytes]:
        return self._zip.open(self._members[name.lower()])

    def read(self, name: str) -> bytes:
        with self.open(name) as member:
            content = member.read(MAX_WHOLE_FILE + 1)
        if len(content) > MAX_WHOLE_FILE:
            raise Unreadable("too_large", f"a part unpacks to over the limit of {MAX_WHOLE_FILE // MB} MB")
        return content

    def xml(self, name: str) -> Element:
        """Parse the XML file `name` in the archive, and strip its namespaces. `r:id` becomes `rid`."""
        from lxml import etree

        parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
        try:
            root = etree.fromstring(self.read(name), parser)
        except etree.XMLSyntaxError as error:
            if "depth" in error.msg:
                raise too_deep_error() from error
            raise
        if next(root.iter(etree.Entity), None) is not None:
            raise Unreadable("unsupported", "it uses XML entities, which are never expanded")
        for element in root.iter(etree.Element):
            element.tag = str(element.tag).rpartition("}")[2]
            for key, value in element.items():
                namespace, _, local = key.rpartition("}")
                if namespace:
                    element.set(f"r{local}" if namespace.endswith("relationships") else local, value)
        # Office writes newer content twice, and the fallback copy is for old programs.
        etree.strip_elements(root, "Fallback", with_tail=False)
        return root

    def links(self, part: str, kind: str = "") -> dict[str, str]:
        """Return {relationship id: file name} for the files in the archive that the file `part` refers to.

        Only relationships whose type ends with `kind` count. An empty `part` means the Office package itself.
        """
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            link.attrib["Id"]: resolve(part, link.attrib["Target"])
            for link in (self.xml(listing) if listing in self else ())
            if link.get("TargetMode") != "External" and link.get("Type", "").endswith(kind)
        }

    def linked_xml(self, part: str, kind: str) -> Iterator[Element]:
        """Parse each XML file in the archive that the file `part` refers to by a relationship of type `kind`."""
        return map(self.xml, self.links(part, f"/{kind}").values())

    def main_part(self, tag: str) -> tuple[str, Element]:
        """Return the name and the tree of an Office file's main part, whose root element must be `tag`."""
        (name,) = self.links("", "/officeDocument").values()
        root = self.xml(name)
        if root.tag != tag:
            raise Unreadable("unsupported", f"it is not a {tag}: give it the extension of its real format")
        return name, root

    def title(self) -> Title | None:
        """Return the title in an Office file's properties, or None if it is only a default title."""
        text = "".join(core.findtext("title", "") for core in self.linked_xml("", "core-properties")).strip()
        return None if text.lower() in _DEFAULT_TITLES else Title(text)


def resolve(part: str, target: str) -> str:
    """Return the full name in the archive of `target`, a path that is relative to the file `part`."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(part), unquote(target))).lstrip("/")
