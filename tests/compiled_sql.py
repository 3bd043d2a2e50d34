"""One cache of compiled SQL for every engine of a test process.

Each test opens a store of its own, and compiling the same statements for each took a fifth of the suite's time.
"""

from functools import partial

import pytest
import sqlalchemy


class ByDialectName(dict):
    """SQLAlchemy's keys start with the engine's own dialect object. This cache uses the dialect's name instead."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, compiled):
        if "SELECT *" not in compiled.string:  # Its columns are cached too, and they depend on the database.
            super().__setitem__((key[0].name, *key[1:]), compiled)


@pytest.fixture(scope="session", autouse=True)
def shared_compiled_sql():
    create = partial(sqlalchemy.create_engine, execution_options={"compiled_cache": ByDialectName()})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlalchemy, "create_engine", create)
        yield
