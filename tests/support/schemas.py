"""A database's schema as text, to compare with another or with the committed snapshot."""

import re
import subprocess
from itertools import compress

from linkgate.lifecycle import manifest
from tests.support.links import TABLE
from tests.support.paths import ROOT

SNAPSHOT = ROOT / "tests/sql/schema.txt"
_HEADING = f"""\
# Schema linkgate and the starter table {TABLE}, without the bodies of functions and views.
# Generated: make generate
"""
# Names for the manifest's booleans, in their order.
_FLAGS = {
    "attributes": ("SUPERUSER", "LOGIN", "CREATEROLE", "CREATEDB", "REPLICATION", "BYPASSRLS"),
    "settings": ("SECURITY DEFINER", "STRICT", "LEAKPROOF"),
}
# What the manifest has no need of, and what the gate keeps on a guarded table.
_MORE = """
    WITH own AS (
        SELECT oid, relkind, relacl, relnamespace = 'linkgate'::regnamespace AS in_manifest,
               CASE relkind WHEN 'v' THEN 'VIEW ' ELSE 'TABLE ' END || oid::regclass AS name
        FROM pg_class
        WHERE relkind IN ('r', 'p', 'v') AND (
            relnamespace = 'linkgate'::regnamespace OR starts_with(oid::regclass::text, %s))
    ), facts (name, place, fact) AS (
        SELECT name, attnum, concat_ws(
                   ' ', 'column', attname, format_type(atttypid, atttypmod),
                   CASE WHEN attnotnull THEN 'NOT NULL' END,
                   'DEFAULT ' || pg_get_expr(adbin, adrelid))
        FROM own JOIN pg_attribute ON attrelid = own.oid AND attnum > 0 AND NOT attisdropped
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        UNION ALL
        SELECT name, NULL, 'constraint ' || conname || ' ' || pg_get_constraintdef(c.oid)
        FROM own JOIN pg_constraint AS c ON conrelid = own.oid AND contype IN ('c', 'f', 'x')
        UNION ALL
        SELECT name, NULL, pg_get_indexdef(indexrelid) FROM own JOIN pg_index ON indrelid = own.oid
        UNION ALL
        SELECT name, NULL, regexp_replace(pg_get_triggerdef(t.oid), ' WHEN .* EXECUTE', ' EXECUTE')
        FROM own JOIN pg_trigger AS t ON tgrelid = own.oid WHERE NOT (in_manifest OR tgisinternal)
        UNION ALL
        SELECT name, NULL, 'policy ' || polname FROM own JOIN pg_policy ON polrelid = own.oid
        UNION ALL
        SELECT name, NULL, concat_ws(' ', 'grant', grantee::regrole, privilege_type)
        FROM own, aclexplode(relacl) WHERE NOT in_manifest AND grantee <> grantor
    )
    SELECT name, array_agg(fact ORDER BY place, fact COLLATE "C") FROM facts GROUP BY name"""


def snapshot(db):
    """The same on every version of PostgreSQL, and whatever the server's Python code is."""
    with db.transaction():
        manifest.pin_settings(db)
        objects, more = manifest.live(db), dict(db.execute(_MORE, [TABLE]).fetchall())
    blocks = []
    for name in sorted(objects.keys() | more.keys()):
        aspects = objects.get(name, {})
        left_out = {"body", "query", "structure", *(["signature"] if name in more else [])}
        facts = [_fact(*each) for each in sorted(aspects.items()) if each[0] not in left_out]
        blocks.append("\n    ".join([name, *more.get(name, []), *filter(None, facts)]))
    return _HEADING + "\n" + "\n".join(blocks) + "\n"


def _fact(aspect, value):
    if aspect.endswith("grants"):  # "-" is how PostgreSQL names PUBLIC as a role
        value = [re.sub("^- ", "PUBLIC ", each) for each in value if not each.startswith("owner ")]
    if isinstance(value, list):
        flags = compress(_FLAGS.get(aspect, ()), (each for each in value if type(each) is bool))
        rest = (str(each) for each in value if each and each is not True)
        value = ", ".join([*flags, *rest])
    return value and f"{aspect}: {value}"


def client(server, program, *arguments, input=None):
    words = [server.program(program), *arguments]
    done = subprocess.run(words, input=input, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def schema_of(server, dsn):
    """Each entry of a schema dump. Grants come in the order that they were made, so are sorted."""
    dump = client(server, "pg_dump", "--schema-only", "--dbname", dsn)
    dump = re.sub(r"(?m)^\\(un)?restrict .*", "", dump)
    dump = re.sub(r' CONSTRAINT \S+_not_null"?', "", dump)  # a restore can rename these
    entries = re.split(r"(?m)^--\n(?=-- Name: )", dump)
    return sorted(
        "\n".join(sorted(entry.splitlines())) if "; Type: ACL;" in entry else entry
        for entry in entries
    )
