"""Takes an erased record out of the tables that index the lineage."""

import json

from ...pg.backend import Backend
from ...pg.json_text import to_json
from ...rules.lineage.redaction import Record
from ...rules.link_keys import quote
from ...rules.policy import Table
from ...rules.rivals import SEPARATOR, seat_parts
from ...store import fences

# Found in the catalogue, so that a table added later is not missed.
_BY_KEY_SQL = """
    SELECT relname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = 'linkgate'::regnamespace AND relkind = 'r' AND relname <> 'lineage'
      AND attname IN ('link_table', 'link_key')
    GROUP BY relname HAVING count(*) = 2"""
_SEATS_SQL = """
    DELETE FROM linkgate.seats WHERE link_table = $1 AND NOT EXISTS (
        SELECT FROM unnest($3, $4) AS part (place, text)
        WHERE split_part(seat, $2, place::int4) <> text)"""
_WAITING_SQL = """
    UPDATE linkgate.seats SET waiting = NULL
    WHERE link_table = $1 AND waiting -> 'key' = ANY ($2::jsonb[])"""


def forget(db: Backend, name: str, table: Table, record: Record, keys: list[str]) -> None:
    holders = [(row["relname"], "link_table", "link_key") for row in db.query(_BY_KEY_SQL)]
    holders.append(("reconcile_steps", "link_table", "rival"))
    fences.take_down(db, name, keys)
    for relation, owner, key in holders:
        where = f"{owner} = $1 AND {key} = ANY ($2::jsonb[])"
        db.query_once(f"DELETE FROM linkgate.{quote(relation)} WHERE {where}", name, keys)

    for parts in seat_parts(table):
        columns = {text for kind, text in parts if kind == "value"}
        for place in record.places:
            if place.keys() <= columns:
                spelled = {
                    number: text if kind == "word" else place[text]
                    for number, (kind, text) in enumerate(parts, 1)
                    if kind == "word" or (kind == "value" and text in place)
                }
                db.query_once(_SEATS_SQL, name, SEPARATOR, list(spelled), list(spelled.values()))
    values = [to_json(list(map(json.loads(key).get, table.key))) for key in keys]
    db.query_once(_WAITING_SQL, name, values)
