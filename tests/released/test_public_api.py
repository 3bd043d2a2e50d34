"""The public API is pinned in api.txt. A change that is no addition needs its upgrade step in the changelog."""

from pathlib import Path

import pytest
from public_api import describe, promises

PINNED = promises(Path(__file__).with_name("api.txt").read_text(encoding="utf-8").splitlines())


@pytest.fixture(scope="module")
def offered():
    return promises(describe())


def test_nothing_that_was_promised_is_removed_or_changed(offered):
    assert sorted(PINNED - offered) == []


def test_whatever_is_added_is_pinned(offered):
    assert sorted(offered - PINNED) == [], "run: python tests/released/public_api.py > tests/released/api.txt"
