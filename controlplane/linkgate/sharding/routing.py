"""Sends each row of a file straight to its shard, all shards at once."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from linkgate.database import Connection, scalar
from linkgate.database.tables import GuardedTable, describe
from linkgate.errors import Refused
from linkgate.files import Claim, ClaimFile, Outcome, OutcomeFile, RejectsWriter
from linkgate.loading import claims, outcomes
from linkgate.loading.batches import Advance, Send, Summary
from linkgate.loading.repeats import Row
from linkgate.loading.spool import Result
from linkgate.plpython.rules.link_keys import quote
from linkgate.plpython.rules.shards import belongs_sql, route_table
from linkgate.sharding.fleet import Fleet, errors_naming

OpenSender = Callable[[Connection, GuardedTable, Summary], AbstractContextManager[Send[Row]]]


class ShardedTable:
    """One guarded table on every shard. All must answer."""

    def __init__(self, fleet: Fleet, name: str) -> None:
        self.shards = fleet.shards
        self.parts: list[tuple[Connection, GuardedTable]] = []
        for shard in fleet.shards:
            with errors_naming(shard):
                connection = fleet.connection(shard)
                self.parts.append((connection, describe(connection, name)))
                if not scalar(connection, "SELECT to_regclass(%s)", [route_table(self.table.name)]):
                    raise Refused(f"Its {name} is detached. Run `linkgate attach` there.")
                if _shape(self.parts[-1][1]) != _shape(self.table):
                    raise Refused(
                        f"Its {name} differs from that of shard {fleet.shards[0].name}. "
                        "Give the table the same columns and key on every shard."
                    )

    @property
    def table(self) -> GuardedTable:
        return self.parts[0][1]

    def remainders(self, keys: Sequence[Mapping[str, Any]]) -> list[int]:
        """A key that its columns cannot hold goes to the first shard, which says what is wrong."""
        connection, table = self.parts[0]
        columns = [f"link.{quote(name)}" for name in table.key]
        types = ", ".join(f"{quote(name)} {type}" for name, type in table.key_types.items())
        query = f"""
            SELECT array_agg(candidate.remainder ORDER BY given.place)
            FROM jsonb_array_elements($1) WITH ORDINALITY AS given (key, place),
                 jsonb_to_record(given.key) AS link ({types}),
                 generate_series(0, {len(self.shards) - 1}) AS candidate (remainder)
            WHERE {belongs_sql(table.name, len(self.shards), "candidate.remainder", columns)}"""
        values = Jsonb([{name: key.get(name) for name in table.key} for key in keys])
        try:
            with connection.transaction(), psycopg.RawCursor(connection) as cursor:
                return list(cursor.execute(query.encode(), [values]).fetchall()[0][0])
        except psycopg.DataError:
            if len(keys) == 1:
                return [0]
            return self.remainders(keys[: len(keys) // 2]) + self.remainders(keys[len(keys) // 2 :])

    def load_claims(
        self,
        file: ClaimFile,
        *,
        run: str | None = None,
        dry_run: bool = False,
        clear_blanks: bool = False,
        rejects: RejectsWriter | None = None,
        advance: Advance | None = None,
        complete: bool = False,
    ) -> Summary:
        sender = partial(claims.claim_sender, file, run, dry_run, clear_blanks)
        connections = [connection for connection, _ in self.parts]
        run_file = partial(
            claims.send_claims,
            connections,
            self.table,
            file,
            rejects=rejects,
            advance=advance,
            complete=complete,
            dry_run=dry_run,
        )
        return self._load(sender, run_file)

    def load_outcomes(
        self,
        file: OutcomeFile,
        *,
        dry_run: bool = False,
        rejects: RejectsWriter | None = None,
        advance: Advance | None = None,
        note: str | None = None,
    ) -> Summary:
        sender = partial(outcomes.outcome_sender, dry_run, note)
        connections = [connection for connection, _ in self.parts]
        run_file = partial(
            outcomes.send_outcomes, connections, self.table, file, rejects=rejects, advance=advance
        )
        return self._load(sender, run_file)

    def _load(
        self, open_sender: OpenSender[Row], run_file: Callable[[Send[Row], Summary], None]
    ) -> Summary:
        """A batch commits on each shard separately."""
        summary, tallies = Summary(), [Summary() for _ in self.parts]
        senders: list[Send[Row]] = []
        pool = ThreadPoolExecutor(len(self.parts))

        def send_part(remainder: int, rows: dict[int, Row]) -> dict[int, Result]:
            with errors_naming(self.shards[remainder]):
                results = senders[remainder](list(rows.values())) if rows else {}
            places = list(rows)
            return {places[place]: result for place, result in results.items()}

        def send(rows: list[Row]) -> dict[int, Result]:
            with errors_naming(self.shards[0]):
                remainders = self.remainders([_key(row) for row in rows])
            split: list[dict[int, Row]] = [{} for _ in self.parts]
            for place, remainder in enumerate(remainders):
                split[remainder][place] = rows[place]
            answers = pool.map(send_part, range(len(split)), split)
            return {place: result for answer in answers for place, result in answer.items()}

        with ExitStack() as stack:
            for part, tally in zip(self.parts, tallies, strict=True):
                senders.append(stack.enter_context(open_sender(*part, tally)))
            stack.enter_context(pool)  # last, so that it drains before any sender closes
            run_file(send, summary)
        for tally in tallies:
            summary.counts.update(tally.counts)
            summary.flags.update(tally.flags)
            summary.decisions.update(tally.decisions)
        return summary


def _shape(table: GuardedTable) -> tuple[Any, ...]:
    return table.name, table.key, table.fields, table.columns


def _key(row: Claim | Outcome) -> Mapping[str, Any]:
    return row.fields if isinstance(row, Claim) else row.key
