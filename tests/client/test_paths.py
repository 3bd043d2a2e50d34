"""Paths that cannot name a file."""

import pytest

from reverie import InvalidInput, Memory


@pytest.mark.parametrize("path", ["~nobodyx/a.db", "a\ud800.db"], ids=["unknown home", "surrogate"])
def test_a_path_that_cannot_be_resolved_is_invalid(path):
    with pytest.raises(InvalidInput, match="path"):
        Memory(path)
