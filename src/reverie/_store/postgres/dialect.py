"""The SQL that is particular to PostgreSQL."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Table, Text, and_, any_, bindparam, cast, false, func, literal
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, insert

from reverie._store.backend import ORDERINGS, Dialect, Test
from reverie._types.validation import Condition


def _texts(items: Sequence[str]) -> ColumnElement[Any]:
    return literal(list(items), ARRAY(Text))


class PostgresDialect(Dialect):
    def one_of(self, column: ColumnElement[Any], parameter: str) -> Test:
        item: Any = Text() if isinstance(column.type, Text) else column.type
        return column == any_(bindparam(parameter, type_=ARRAY(item, dimensions=1)))

    def holds_any(self, column: ColumnElement[str], wanted: Sequence[str]) -> Test:
        return cast(column, JSONB).bool_op("?|")(_texts(wanted))

    def satisfies(self, column: ColumnElement[str], condition: Condition) -> Test:
        value: ColumnElement[Any] = cast(column, JSONB)
        for key in condition.path:  # Key by key, because a path operator would take "0" for a place in a list.
            value = value.op("->", return_type=JSONB)(literal(key, Text))
        operand, kind = json.loads(condition.operand), func.jsonb_typeof(value)
        compare = ORDERINGS.get(condition.operator)
        if compare and isinstance(operand, str):
            text = value.op("#>>", return_type=Text)(_texts([])).self_group().collate("C")
            test = and_(kind == "string", compare(text, literal(operand, Text)))
        elif compare:
            test = and_(kind == "number", compare(value, cast(literal(condition.operand, Text), JSONB)))
        else:
            wanted = operand if condition.operator == "$in" else [operand]
            test = value == any_(cast(_texts([json.dumps(item) for item in wanted]), ARRAY(JSONB)))
        return func.coalesce(test, false())

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def pairs(self) -> tuple[ColumnElement[int], ColumnElement[int]]:
        lists = (bindparam(name, type_=ARRAY(BigInteger, dimensions=1)) for name in ("firsts", "seconds"))
        pairs = func.unnest(*lists).table_valued("a", "b").render_derived("pairs")
        return pairs.c.a, pairs.c.b
