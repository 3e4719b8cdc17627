"""The report's figures on each published table: its size, certificates and what is left out."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from psycopg import sql

from linkgate import certificates
from linkgate.certificates import Certificate, Standing
from linkgate.database import Connection, scalar
from linkgate.plpython.rules.names import PUBLISHED
from linkgate.plpython.rules.policy import Table
from linkgate.policy.versions import read_version

_CAUSES = {
    "calibration": "Calibration lowered the score to SPECULATIVE",
    "speculative": "Claimed as SPECULATIVE",
    "weak_evidence": "The evidence is too weak",
    "outranked": "A rival link is stronger",
    "conflict": "A stored rival waits for review",
    "known_false": "An outcome says that it is false",
    "retracted": "A reviewer retracted it",
}
# A link that two causes keep out counts under the first of them here.
_LEFT_OUT_SQL = """
    WITH left_out AS (
        SELECT DISTINCT ON (link_table, link_key::text) * FROM (
            SELECT link_table, link_key, 'retracted' AS cause, 1 FROM linkgate.retracted_links
            UNION ALL
            SELECT link_table, link_key, CASE
                WHEN reason = 'speculative' AND claimed_tier <> 'SPECULATIVE' THEN 'calibration'
                ELSE reason END, 2
            FROM linkgate.db1_links
            UNION ALL
            SELECT link_table, link_key, 'known_false', 3 FROM linkgate.known_false_links
        ) AS each_cause (link_table, link_key, cause, place)
        ORDER BY link_table, link_key::text, place
    ), labelled AS (
        SELECT DISTINCT ON (link_table, link_key::text) link_table, link_key, outcome
        FROM linkgate.outcomes ORDER BY link_table, link_key::text, event_id DESC
    )
    SELECT link_table, cause, count(*), count(*) FILTER (WHERE outcome = 'failure'),
           count(*) FILTER (WHERE outcome = 'success')
    FROM left_out LEFT JOIN labelled USING (link_table, link_key)
    GROUP BY 1, 2 ORDER BY 3 DESC, 2"""
# A link that is labelled false gets retracted, so those that calibration keeps out are seldom the
# labelled ones. What speaks for keeping them out is the record of their matcher's band.
_LIKE_CLAIMS_SQL = """
    WITH bands AS (
        SELECT DISTINCT link_table, matcher, width_bucket(claimed_score, %(edges)s::int[]) AS band
        FROM linkgate.db1_links WHERE reason = 'speculative' AND claimed_tier <> 'SPECULATIVE'
    )
    SELECT bands.link_table, count(*), count(*) FILTER (WHERE outcome = 'failure')
    FROM bands JOIN linkgate.outcomes AS pair
        ON coalesce(pair.matcher, '') = coalesce(bands.matcher, '')
       AND width_bucket(pair.claimed_score, %(edges)s::int[]) = band
    WHERE superseded_by IS NULL AND value IS NOT NULL
    GROUP BY 1"""


class Labels(NamedTuple):
    claims: int
    false: int


class LeftOut(NamedTuple):
    cause: str
    links: int
    false: int
    true: int


@dataclass(frozen=True)
class PublishedTable:
    name: str
    tiers: dict[str, int] | None  # None while it is detached or gone
    standing: list[Standing]
    draws: list[Certificate]
    left_out: list[LeftOut]
    like_claims: Labels | None  # of the matchers and bands whose links calibration keeps out

    @property
    def is_unused(self) -> bool:
        return self.tiers == {} and not (self.draws or self.left_out)


def tables(connection: Connection) -> list[PublishedTable]:
    if not scalar(connection, "SELECT EXISTS (SELECT FROM linkgate.policies)"):
        return []
    left_out = defaultdict(list)
    for table, cause, *counts in connection.execute(_LEFT_OUT_SQL):
        left_out[table].append(LeftOut(_CAUSES.get(cause, cause), *counts))
    policy = read_version(connection).policy
    found = connection.execute(_LIKE_CLAIMS_SQL, {"edges": policy.document["calibration"]["bands"]})
    like_claims = {table: Labels(*counts) for table, *counts in found}
    standing, draws = certificates.standing(connection), certificates.listed(connection)
    return [
        PublishedTable(
            name,
            _tiers(connection, table),
            [each for each in standing if each.certificate.link_table == name],
            [each for each in draws if each.link_table == name],
            left_out[name],
            like_claims.get(name),
        )
        for name, table in sorted(policy.tables.items())
    ]


def _tiers(connection: Connection, table: Table) -> dict[str, int] | None:
    view = sql.Identifier(table.schema, table.relation + PUBLISHED)
    is_readable = (
        "SELECT to_regclass(%s) IS NOT NULL AND NOT detached"
        " FROM linkgate.guarded_tables JOIN linkgate.table_names AS known"
        " ON lineage_name = guarded_tables.name WHERE known.name = %s"
    )
    if not scalar(connection, is_readable, [view.as_string(connection), table.name]):
        return None
    query = sql.SQL("SELECT concat({}), count(*) FROM {} GROUP BY 1 ORDER BY 1 DESC")
    tier = sql.Identifier(table.columns["confidence_tier"])
    return dict(connection.execute(query.format(tier, view)).fetchall())
