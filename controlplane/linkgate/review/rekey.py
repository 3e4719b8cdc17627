"""Moves the links of records that turned out to be others, a batch to a transaction."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from linkgate.database import Connection, scalar
from linkgate.database.transactions import PATIENCE, with_lock_retries
from linkgate.errors import BadInput
from linkgate.plpython.rules.merges import resolved

RECORDS_IN_A_BATCH = 500


@dataclass
class Rekeyed:
    table: str
    dry_run: bool
    records: int
    counts: Counter[str] = field(default_factory=Counter)  # links, by what became of them
    # Those that did not simply move, each with `from`, `to`, `result` and any review `item`.
    notable: list[dict[str, Any]] = field(default_factory=list)


def rekey(
    connection: Connection,
    table: str,
    column: str,
    merges: Iterable[tuple[str, str]],
    note: str,
    *,
    dataset: str | None = None,
    dry_run: bool = False,
    patience: float = PATIENCE,
    advance: Callable[[int], None] = lambda done: None,
) -> Rekeyed:
    """`merges` are pairs of an old id and its new one. After a kill, call it again."""
    try:
        pairs = list(resolved(merges).items())
    except ValueError as error:
        raise BadInput(f"{error}. Nothing was changed.") from None
    done = Rekeyed(table, dry_run, len(pairs))

    def move(batch: str) -> Any:
        with connection.transaction(force_rollback=dry_run):
            call = "SELECT linkgate.rekey_many(%s, %s, %s, %s, %s)"
            return scalar(connection, call, [table, column, batch, note, dataset])

    for first in range(0, len(pairs) or 1, RECORDS_IN_A_BATCH):
        batch = dict(pairs[first : first + RECORDS_IN_A_BATCH])
        result = with_lock_retries(connection, partial(move, json.dumps(batch)), patience)
        done.table = result["table"]
        done.counts.update(link["result"] for link in result["links"])
        done.notable += [link for link in result["links"] if link["result"] != "moved"]
        advance(len(batch))
    return done
