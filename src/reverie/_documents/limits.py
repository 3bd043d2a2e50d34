"""How large and how deep a file may be. Past these it is refused, not read in part."""

from reverie._documents.model import Unreadable

MB = 1024 * 1024
#: Bytes of a format that streams. Memory does not grow with it, so this only catches a disk image or a dump.
MAX_STREAMED_FILE = 2048 * MB
#: Bytes of a format whose parser holds all of it, at several times its size.
MAX_WHOLE_FILE = 100 * MB
#: Bytes that a gzip or zip file may unpack to.
MAX_UNPACKED = 500 * MB
#: Levels of JSON. Real data has under twenty, and Python's stack ends at about a thousand.
MAX_NESTING = 100
#: Characters in a line of JSON Lines, which may hold a whole conversation.
MAX_LINE = 16_000_000
#: Characters in a CSV row: thirty times what a spreadsheet allows in a cell.
MAX_ROW = 1_000_000


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Unreadable(
            "too_large", f"it has {size:,} bytes, and the limit for its format is {limit // MB:,} MB; split it up"
        )
