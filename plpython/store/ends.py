"""The two ends of a table's links, and the SQL that spells each one's record and dataset."""

from typing import NamedTuple

from ..pg.backend import Row
from ..rules.entities import Record
from ..rules.link_keys import INTEGERS, PLAIN, literal, quote, spelling
from .layout import Column, Layout


class End(NamedTuple):
    columns: list[Column]  # those of the record's id, which leaves out its dataset
    dataset: Column | None
    name: str | None  # stands for the dataset, where the two ends share no ids
    has_prefix: bool

    def record_sql(self, row: str) -> str:
        """An id of several columns is a JSON array of their texts."""
        parts = [text_sql(column, row) for column in self.columns]
        return parts[0] if len(parts) == 1 else f"concat(jsonb_build_array({', '.join(parts)}))"

    def dataset_sql(self, row: str) -> str:
        if self.dataset:
            return text_sql(self.dataset, row)
        if self.has_prefix:
            record = self.record_sql(row)
            return f"NULLIF(left({record}, GREATEST(strpos({record}, ':') - 1, 0)), '')"
        return f"{literal(self.name) if self.name else 'NULL'}::text"


def ends_of(layout: Layout) -> list[End]:
    table, found = layout.table, []
    for names, dataset in zip(table.ends, table.dataset_columns or ("", ""), strict=False):
        ids = [name for name in names if name != dataset] or names
        found.append(
            End(
                columns=[layout.columns[name] for name in ids],
                dataset=layout.columns[dataset] if dataset else None,
                name=None if table.shares_ids else "+".join(names),
                has_prefix=table.dataset == "prefix",
            )
        )
    return found


def text_sql(column: Column, row: str) -> str:
    spelled = spelling(f"{row}.{quote(column.name)}", column.type, pinned=False)
    return f"concat({spelled})" if column.type in PLAIN and column.type != "enum" else spelled


def records_of(row: Row) -> tuple[Record, Record]:
    """From a row whose columns are named as in `template_values`."""
    return (
        Record(row["first_dataset"], row["first_record"]),
        Record(row["second_dataset"], row["second_record"]),
    )


def template_values(layout: Layout) -> dict[str, str]:
    """What sql/templates/entities.sql and its kin say of a row named `published`."""
    first, second = ends = ends_of(layout)
    numbered = all(len(end.columns) == 1 and end.columns[0].type in INTEGERS for end in ends)
    return {
        "first_dataset": first.dataset_sql("published"),
        "first_record": first.record_sql("published"),
        "second_dataset": second.dataset_sql("published"),
        "second_record": second.record_sql("published"),
        "numbered": str(numbered).lower(),
        "qualified": str(bool(layout.table.dataset_columns)).lower(),
    }
