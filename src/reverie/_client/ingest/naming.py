"""What a file is called in the store."""

import hashlib
import os
import re
from pathlib import Path

from reverie._protocol.ingest import ForgetPath
from reverie._protocol.write import Forget
from reverie._text.redaction.redact import redact
from reverie._types.files import as_path
from reverie._types.validation import MAX_LABEL

#: Leaves room in a label for the name of a conversation.
_LONGEST = MAX_LABEL - 50
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with its control characters and undecodable bytes spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def source_name(name: str) -> str:
    """A name that can be stored and shown. One that loses a credential or its start gains a hash, to stay its own."""
    plain = printable(name)
    safe = "/".join(redact(segment)[0] for segment in plain.split("/")) if plain[0] == "/" else redact(plain)[0]
    return plain if safe[-_LONGEST:] == plain else f"{safe[-_LONGEST:]}~{short_hash(name)}"


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def forgetting(source: object = None, **selectors: object) -> Forget:
    """The request to forget a source, which may be the path of a file or folder that was ingested."""
    if isinstance(source, os.PathLike):
        source = printable(str(path := as_path(source)))
        return ForgetPath.of(source=source, path=source_name(real(path).as_posix()), **selectors)
    if not isinstance(source, str) or not source.strip() or "\0" in source:
        return Forget.of(source=source, **selectors)
    is_address = "://" in source
    path_name = source_name(source if is_address else real(as_path(source)).as_posix())
    if is_address and path_name == source:
        return Forget.of(source=source, **selectors)
    return ForgetPath.of(source=source.encode(errors="backslashreplace").decode(), path=path_name, **selectors)
