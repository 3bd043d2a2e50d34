"""api.txt pins what the manual shows. A change that is not an addition needs its upgrade step in the changelog."""

import re
from pathlib import Path

from public_api import documented, offered, promises

PINNED = promises(Path(__file__).with_name("api.txt").read_text(encoding="utf-8").splitlines())


def test_nothing_that_was_promised_is_removed_or_changed():
    assert sorted(PINNED - promises(offered())) == []


def test_what_the_manual_shows_is_pinned_and_no_more():
    assert sorted(PINNED ^ promises(documented())) == [], (
        "run: python tests/released/public_api.py > tests/released/api.txt"
    )


def test_no_private_module_is_pinned():
    assert [promise for promise in PINNED if re.search(r"\._[a-z]", promise)] == []
