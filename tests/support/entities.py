"""Guarded tables of any shape, filled with synthetic links, and their entities."""

from collections import defaultdict

from tests.support.links import TABLE, claim, deploy, insert

CLAIM_COLUMNS = """confidence_score integer, confidence_tier text, evidence jsonb,
    match_method text, last_reviewed timestamptz, requires_review boolean"""
LINKS = "db2.links"


def guard(db, key, others="", then="", **settings):
    """Creates and guards db2.links. `key` and `others` are columns with their types."""
    names = [column.split()[0] for column in key.split(", ")]
    columns = filter(None, [key, others, CLAIM_COLUMNS, f"PRIMARY KEY ({', '.join(names)})"])
    db.execute(f"CREATE TABLE {LINKS} ({', '.join(columns)}) {then}")
    deploy(db, tables={LINKS: {"key": names, **settings}})


def link(db, *links, table=TABLE, columns=("source_id", "target_id")):
    """Each link is a value for each of the columns, and then perhaps a score."""
    claims = []
    for values in links:
        fields = claim(1, *values[len(columns) :])
        del fields["source_id"], fields["target_id"]
        claims.append(fields | dict(zip(columns, values, strict=False)))
    assert insert(db, *claims, table=table) == len(links)


def grouped(rows):
    found = defaultdict(list)
    for entity_id, record, dataset in rows:
        found[entity_id].append((dataset, record))
    return {entity_id: sorted(members) for entity_id, members in found.items()}


def entities(db, table=TABLE):
    return grouped(db.execute(f"SELECT entity_id, record, dataset FROM {table}_entities"))


def entity(db, record, dataset=None, table=TABLE):
    return grouped(
        db.execute("SELECT * FROM linkgate.entity(%s, %s, %s)", [table, record, dataset])
    )
