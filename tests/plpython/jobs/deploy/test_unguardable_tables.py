"""A table that cannot be guarded is refused with statements that, run as printed, fix it."""

import re

import psycopg
import pytest

from linkgate.database import scalar
from linkgate.policy.sweeps import adopt
from tests.support.links import claim, deploy, insert, submit

KEY = ["source_id", "target_id"]
TABLE = """CREATE TABLE {} (
    source_id text NOT NULL, target_id text NOT NULL, confidence_score integer,
    confidence_tier text, evidence jsonb, match_method text, last_reviewed timestamptz,
    requires_review boolean, CONSTRAINT {}_key UNIQUE (source_id, target_id))"""
KEEP = "FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()"

# Each spoils table @, which has one good row.
FAULTS = [
    "ALTER TABLE @ DROP last_reviewed, DROP requires_review",
    "ALTER TABLE @ DROP CONSTRAINT @_key, ALTER source_id DROP NOT NULL",
    "ALTER TABLE @ DROP CONSTRAINT @_key, ADD PRIMARY KEY (target_id, source_id) DEFERRABLE",
    "ALTER TABLE @ DROP CONSTRAINT @_key; CREATE UNIQUE INDEX ON @ (source_id, target_id)"
    " WHERE NOT requires_review",
    "ALTER TABLE @ ALTER confidence_score TYPE real USING confidence_score / 100.0",
    "ALTER TABLE @ ALTER confidence_score TYPE text, ALTER confidence_score SET DEFAULT '0'",
    "ALTER TABLE @ ALTER requires_review TYPE int USING 0, ALTER requires_review SET DEFAULT 0",
    "ALTER TABLE @ ALTER requires_review TYPE char USING 'N', ALTER confidence_tier TYPE char(12)",
    "ALTER TABLE @ ALTER evidence TYPE text, ALTER last_reviewed TYPE timestamp",
    "ALTER TABLE @ ALTER evidence TYPE jsonb[] USING ARRAY[evidence -> 0, evidence -> 1],"
    " ALTER last_reviewed TYPE date",
    """CREATE TYPE "@ Tier" AS ENUM ('VERIFIED');
    ALTER TABLE @ ALTER confidence_tier TYPE "@ Tier" USING confidence_tier::"@ Tier" """,
    "ALTER TABLE @ DROP confidence_tier, ADD confidence_tier text"
    " GENERATED ALWAYS AS (CASE WHEN confidence_score >= 80 THEN 'VERIFIED' END) STORED",
    "ALTER TABLE @ DROP target_id, ADD target_id text NOT NULL"
    " GENERATED ALWAYS AS (replace(source_id, 'a', 'b')) STORED",
    "ALTER TABLE @ ADD claimed_score int NOT NULL DEFAULT 0",
    "ALTER TABLE @ ADD link_stamp text DEFAULT 'old'",
    "ALTER TABLE @ SET UNLOGGED",
    "CREATE TYPE @_row AS (source_id text, target_id text, confidence_score integer,"
    " confidence_tier text, evidence jsonb, match_method text, last_reviewed timestamptz,"
    " requires_review boolean); ALTER TABLE @ OF @_row",
    "CREATE TABLE @_child () INHERITS (@)",
    "CREATE TABLE @_parent (source_id text); ALTER TABLE @ INHERIT @_parent",
    "CREATE TABLE @_root (LIKE @) PARTITION BY LIST (source_id);"
    " ALTER TABLE @_root ATTACH PARTITION @ DEFAULT",
    f'CREATE TRIGGER "über" BEFORE UPDATE ON @ {KEEP};'
    f' CREATE TRIGGER "~z" BEFORE UPDATE ON @ {KEEP}',
]


def refusal(db, name, key=KEY):
    with pytest.raises(psycopg.Error) as refused:
        deploy(db, tables={name: {"key": key}})
    assert refused.value.sqlstate == "LG008"
    return refused.value.diag.message_detail


def test_the_suggested_statements_fix_the_table_and_keep_its_row(db):
    for number, fault in enumerate(FAULTS):
        relation = f"t{number}"
        name = f"public.{relation}"
        db.execute(TABLE.format(name, relation))
        insert(db, claim(1, 90), table=name)
        db.execute(fault.replace("@", relation))

        for statement in re.findall("ALTER .*;$", refusal(db, name), re.MULTILINE):
            db.execute(statement)
        deploy(db, tables={name: {"key": KEY}})
        assert adopt(db, name).links("passed") == 1, fault
        assert scalar(db, f"SELECT confidence_score FROM {name}_published") == 90, fault
        assert submit(db, claim(1, 95), name)["status"] == "PASSED", fault


def test_where_no_statement_would_do_it_says_what_to_change(db):
    db.execute(
        "CREATE TABLE parts (LIKE db2.entity_links) PARTITION BY RANGE (id);"
        "CREATE VIEW shown AS SELECT * FROM db2.entity_links"
    )
    detail = refusal(db, "public.parts")
    assert "partition column id" in detail
    assert "ADD UNIQUE" not in detail
    assert "Guard the table that holds its rows" in refusal(db, "public.shown")
