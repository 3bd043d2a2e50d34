"""Queries that run so often that SQLAlchemy's work around each call would take longer than SQLite's."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from sqlalchemy import CompoundSelect, Connection, Select, engine

#: Set by judgement, so that a query with a one-off filter is seldom compiled.
WORTH_COMPILING = 10

_Query: TypeAlias = "Select[*tuple[Any, ...]] | CompoundSelect[*tuple[Any, ...]]"
_Conversion = Callable[[Any], Any]


class Prepared:
    """A query whose rows are read by position. A list that varies must be bound through `Dialect.one_of`."""

    def __init__(self, query: _Query) -> None:
        self._query = query
        self._calls = 0
        self._compiled: _Compiled | None = None

    def rows(self, connection: Connection, parameters: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        driver = connection.connection.dbapi_connection
        self._calls += 1
        if self._calls <= WORTH_COMPILING or not isinstance(driver, sqlite3.Connection):
            return connection.execute(self._query, parameters).all()
        self._compiled = self._compiled or _Compiled(self._query, connection.dialect, parameters)
        return self._compiled.rows(driver, parameters)


class _Compiled:
    """A query's SQL and constants, with SQLAlchemy's conversions of the values that go in and come out."""

    def __init__(self, query: _Query, dialect: engine.Dialect, example: Mapping[str, object]) -> None:
        compiled = query.compile(dialect=dialect)
        state, binds = compiled.construct_expanded_state(dict(example)), compiled.binds
        self._sql = state.statement
        self._constants: list[object] = []
        self._variables: list[tuple[int, str, _Conversion | None]] = []
        for place, name in enumerate(state.positiontup or ()):
            convert = binds[name].type.bind_processor(dialect) if name in binds else state.processors.get(name)
            if name in example:
                self._variables.append((place, name, convert))
                self._constants.append(None)
            else:
                self._constants.append(convert(state.parameters[name]) if convert else state.parameters[name])
        readers = (column.type.result_processor(dialect, None) for column in query.selected_columns)
        self._converted = [(place, convert) for place, convert in enumerate(readers) if convert]

    def rows(self, driver: sqlite3.Connection, parameters: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        values = self._constants.copy()
        for place, name, convert in self._variables:
            values[place] = convert(parameters[name]) if convert else parameters[name]
        rows = driver.execute(self._sql, values).fetchall()
        if self._converted:
            rows = list(map(list, rows))
            for place, convert in self._converted:
                for row in rows:
                    row[place] = convert(row[place])
        return rows
