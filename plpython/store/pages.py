"""Reads a guarded table a page at a time, in the order of its key's index."""

from collections.abc import Sequence

from ..pg.backend import Backend, Row
from ..rules.link_keys import literal, quote
from .layout import Layout

_INDEX_ORDER_SQL = """
    SELECT names FROM pg_index, LATERAL (
        SELECT array_agg(attname::text ORDER BY place) AS names
        FROM unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS part (number, place)
        JOIN pg_attribute ON attrelid = indrelid AND attnum = number
    ) AS columns
    WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indpred IS NULL
      AND names @> $2 AND names <@ $2
    ORDER BY indexrelid LIMIT 1
"""
# Beside the key and the gate's columns, each row has these.
KEY, PLACE, TID = "linkgate key", "linkgate place", "linkgate tid"
PLACE_SQL = "pg_catalog.concat(tableoid, ctid)"


class Pages:
    """Rows for which `condition` holds. It may use `value` as $1. Needs the owner's rights."""

    def __init__(self, db: Backend, layout: Layout, condition: str, value: str | None) -> None:
        self._db, self._layout, self._condition, self._value = db, layout, condition, value
        key = list(layout.table.key)
        self._key = [layout.columns[n] for n in db.scalar(_INDEX_ORDER_SQL, layout.oid, key) or key]
        self._columns = ", ".join(
            [*map(quote, layout.table.identity), *map(quote, layout.table.columns.values())]
        )

    def after(self, key: str | None, size: int) -> Sequence[Row]:
        # A row comparison takes one operator, but each type has its own, as citext does.
        ranges = [
            " AND ".join(
                column.compared(
                    ">" if place == last else "=",
                    f"($2::pg_catalog.jsonb ->> {literal(column.name)})",
                )
                for place, column in enumerate(self._key[: last + 1])
            )
            for last in range(len(self._key))
        ]
        first = f"ORDER BY {', '.join(quote(column.name) for column in self._key)} LIMIT {size}"
        parts = [f"({self._rows(each)} {first})" for each in (ranges if key else ["true"])]
        return self._read(f"({' UNION ALL '.join(parts)}) AS link {first}", key)

    def with_keys(self, keys: str) -> Sequence[Row]:
        match = self._layout.has_key_sql('"linkgate given"')
        return self._read(
            'pg_catalog.jsonb_array_elements($2::pg_catalog.jsonb) AS "linkgate given",'
            f" LATERAL ({self._rows(match)}) AS link",
            keys,
        )

    def _rows(self, where: str) -> str:
        return (
            f"SELECT {self._columns}, {PLACE_SQL} AS {quote(PLACE)}, ctid AS {quote(TID)}"
            f" FROM {self._layout.sql_name} WHERE {self._condition} AND {where}"
        )

    def _read(self, source: str, keys: str | None) -> Sequence[Row]:
        db = self._db
        select = f"SELECT link.*, {self._layout.key_sql('link')} AS {quote(KEY)} FROM {source}"
        return self._layout.as_owner(db, lambda: db.query_once(select, self._value, keys))
