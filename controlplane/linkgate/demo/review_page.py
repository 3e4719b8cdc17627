"""The review page on a throwaway server, with synthetic records and work waiting."""

import tomllib
from typing import Any

from psycopg.types.json import Jsonb

from linkgate import certificates
from linkgate.database import Connection, connect, records
from linkgate.demo.artists import MUSEUMS, Entry, by_dates, by_name, candidates, catalogue, key_of
from linkgate.demo.narration import TABLE, Say, require
from linkgate.lifecycle.install import install
from linkgate.policy.file import starter_policy
from linkgate.review.labelling import start_spot_check
from linkgate.review.worklist import waiting
from linkgate.server import temporary_server
from linkgate.web import Access, open_site

_FIELDS = ("name", "born", "died", "nationality", "birthplace", "craft")


def serve_demo(say: Say) -> None:
    say("Setting up three synthetic museums on a throwaway server.")
    with temporary_server(settings={"fsync": "off"}) as server:
        with connect(server.dsn()) as connection:
            install(connection, starter=True)
            connection.execute("CREATE ROLE curator LOGIN IN ROLE linkgate_reviewer")
            fill(connection)
        with open_site(Access(server.dsn(user="curator"))) as site:
            site.announce_and_wait(say)


def fill(connection: Connection) -> None:
    entries = catalogue()
    _store(connection, entries)
    _deploy(connection)
    pairs = list(candidates(entries))
    _submit(connection, [by_name(*pair) for pair in pairs])
    _submit(
        connection,
        [by_dates(*pair) for pair in pairs[::3] if by_name(*pair)["confidence_score"] > 70],
    )
    doubted = [pair for pair in pairs[1::15] if pair[0].person == pair[1].person]
    _submit(connection, [by_name(*pair, trust=68) for pair in doubted])
    connection.execute("SET ROLE curator")
    _certify(connection, pairs)
    start_spot_check(connection, TABLE, 12)
    reasons = waiting(connection).get(TABLE, {})
    require(
        {"conflict", "disagreement", "score_drop"} <= reasons.keys(),
        "work of several kinds",
        reasons,
    )


def _store(connection: Connection, entries: list[Entry]) -> None:
    connection.execute("CREATE SCHEMA museums; GRANT USAGE ON SCHEMA museums TO linkgate_reviewer")
    for museum in MUSEUMS:
        connection.execute(f"""
            CREATE TABLE museums.{museum} (
                id integer PRIMARY KEY, name text, born integer, died integer, nationality text,
                birthplace text, craft text);
            GRANT SELECT ON museums.{museum} TO linkgate_reviewer""")
        connection.execute(
            f"INSERT INTO museums.{museum}"
            f" SELECT * FROM jsonb_populate_recordset(NULL::museums.{museum}, %s)",
            [Jsonb([entry._asdict() for entry in entries if entry.museum == museum])],
        )


def _deploy(connection: Connection) -> None:
    policy = tomllib.loads(starter_policy())
    rules = {"cardinality": "one_to_one", "dataset": "prefix", "symmetric": True, "keep": "best"}
    policy["tables"] = {TABLE: policy["tables"][TABLE] | rules}
    policy["matchers"] = {"names": {}, "dates": {}}
    policy["records"] = {
        museum: {"table": f"museums.{museum}", "id": "id", "fields": _FIELDS} for museum in MUSEUMS
    }
    connection.execute(
        "SELECT linkgate.deploy_policy(%s, 'Link three museums', true)", [Jsonb(policy)]
    )


def _submit(connection: Connection, claims: list[dict[str, Any]]) -> None:
    connection.execute("SELECT linkgate.submit_many(%s, %s)", [TABLE, Jsonb(claims)])


def _certify(connection: Connection, pairs: list[tuple[Entry, Entry]]) -> None:
    """The synthetic truth answers the sample."""
    true = [key_of(one, other) for one, other in pairs if one.person == other.person]
    query = "SELECT link_key AS key FROM linkgate.certificate_sample(%s)"
    sample = records(connection, query, [certificates.draw(connection, TABLE, 60).id])
    outcomes = [row | {"outcome": "success" if row["key"] in true else "failure"} for row in sample]
    connection.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(outcomes)])
