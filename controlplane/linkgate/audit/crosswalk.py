"""Writes a table's entities as a crosswalk, with a column for each dataset."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from linkgate.audit.export import Advance, as_text, with_progress
from linkgate.audit.snapshot import snapshot, stream
from linkgate.database import Connection, scalar
from linkgate.errors import BadInput
from linkgate.files.json_text import to_json
from linkgate.files.safe_csv import SafeCsvWriter
from linkgate.files.sssom_export import write_sssom
from linkgate.plpython.rules.link_keys import quote
from linkgate.plpython.rules.names import ENTITIES, split_table_name

_NO_DATASET = "record"
_MAX_DATASETS = 1000
_IS_THE_GATES_SQL = """
    SELECT relowner = 'linkgate_publisher'::regrole FROM pg_class WHERE oid = to_regclass(%s)"""
# The first row lists the datasets, so that the view is computed only once.
_ROWS_SQL = """
    WITH member AS MATERIALIZED (
        SELECT entity_id COLLATE "C", dataset COLLATE "C", record COLLATE "C" FROM {view}
    )
    SELECT NULL AS entity_id, 0 AS place, array_agg(DISTINCT dataset), NULL FROM member
    UNION ALL
    SELECT entity_id, place, array_agg(dataset ORDER BY dataset), array_agg(record ORDER BY dataset)
    FROM (
        SELECT *, row_number() OVER (PARTITION BY entity_id, dataset ORDER BY record) AS place
        FROM member
    ) AS placed
    GROUP BY entity_id, place
    ORDER BY entity_id NULLS FIRST, place"""


class _Row(NamedTuple):
    """An entity's first record of each dataset, then in a further row its second, and so on."""

    entity_id: str
    place: int
    records: dict[str | None, str]


def export_crosswalk(
    connection: Connection,
    out: IO[bytes],
    table: str,
    format_: str,
    curie_map: Mapping[str, str],
    advance: Advance,
    **sssom: Any,
) -> dict[str, int]:
    """`table` is the policy's name. linkgate_reader's rights are enough."""
    counts = {"entities": 0, "records": 0, "with_several_of_a_dataset": 0}

    def counting(rows: Iterator[_Row]) -> Iterator[_Row]:
        for row in with_progress(rows, advance):
            counts["entities"] += row.place == 1
            counts["with_several_of_a_dataset"] += row.place == 2
            counts["records"] += len(row.records)
            yield row

    encoding = "utf-8-sig" if format_ == "csv" else "utf-8"
    with _read(connection, table) as (datasets, found), as_text(out, encoding) as text:
        rows = counting(found)
        if format_ == "sssom":
            mappings = _mappings(rows, curie_map)
            write_sssom(mappings, text, curie_map, justification="semapv:MappingChaining", **sssom)
            return counts
        header = _header(table, datasets)
        cells = ([row.entity_id, *map(row.records.get, datasets)] for row in rows)
        if format_ == "csv":
            writer = SafeCsvWriter(text, header)
            for each in cells:
                writer.write(each)
        else:
            text.writelines(to_json(dict(zip(header, each, strict=True))) + "\n" for each in cells)
    return counts


@contextmanager
def _read(connection: Connection, table: str) -> Iterator[tuple[list[str | None], Iterator[_Row]]]:
    schema, relation = split_table_name(table)
    view = f"{quote(schema)}.{quote(relation + ENTITIES)}"
    with snapshot(connection):
        if not scalar(connection, _IS_THE_GATES_SQL, [view]):
            raise BadInput(
                f"{table} has no view of its entities. It must be guarded, with a key of two "
                f"columns or `ends` in its policy, and the name {relation}{ENTITIES} must be free."
            )
        found = stream(connection, _ROWS_SQL.format(view=view))
        datasets = next(found)[2] or []
        yield (
            datasets,
            (_Row(id, at, dict(zip(names, ids, strict=True))) for id, at, names, ids in found),
        )


def _header(table: str, datasets: list[str | None]) -> list[str]:
    if len(datasets) > _MAX_DATASETS:
        raise BadInput(
            f"{table} has {len(datasets):,} datasets, too many for a column each. Check `dataset` "
            f"in its policy, or read the view that ends in {ENTITIES}."
        )
    header = ["entity_id"]
    for dataset in datasets:
        name = dataset or _NO_DATASET
        while name in header or (name != dataset and name in datasets):
            name += "_"
        header.append(name)
    return header


def _mappings(
    rows: Iterator[_Row], curie_map: Mapping[str, str]
) -> Iterator[tuple[str, str, None, str, bool]]:
    """From each entity's first record to each of its others. A chain has no score of its own."""
    first = ""
    for row in rows:
        ids = [_prefixed(*each, curie_map) for each in row.records.items()]
        if row.place == 1:
            first, *ids = ids
        yield from ((first, id, None, "", False) for id in ids)


def _prefixed(dataset: str | None, record: str, curie_map: Mapping[str, str]) -> str:
    prefix = dataset or _NO_DATASET
    is_bare = prefix in curie_map and not record.startswith((f"{prefix}:", curie_map[prefix]))
    return f"{prefix}:{record}" if is_bare else record
