"""What users have granted on linkgate's views, and built on them, outlasts repairs and upgrades."""

import pytest

from linkgate.database import connect, scalar
from linkgate.errors import Refused
from linkgate.lifecycle.install import install
from tests.controlplane.lifecycle.releases import make_older, other_release
from tests.support.ddl import drift
from tests.support.links import TABLE, claim, insert
from tests.support.schemas import client

VIEWS = f"{TABLE}_published", f"{TABLE}_entities"


def build_on_them(db, reader):
    db.execute(
        f"""GRANT USAGE ON SCHEMA db2 TO {reader};
        GRANT SELECT ON {VIEWS[0]} TO {reader} WITH GRANT OPTION;
        GRANT SELECT (record) ON {VIEWS[1]} TO {reader};
        CREATE VIEW public.links AS SELECT source_id FROM {VIEWS[0]};
        CREATE MATERIALIZED VIEW public.records AS SELECT record FROM {VIEWS[1]};
        CREATE VIEW public.waiting WITH (security_barrier) AS
            SELECT link_key, linkgate.assess(evidence) FROM linkgate.db1_links;
        CREATE VIEW public.backlog AS SELECT count(*) FROM public.waiting;
        COMMENT ON VIEW public.waiting IS 'Ours';
        GRANT SELECT ON public.waiting TO {reader};
        SET ROLE {reader}; GRANT SELECT ON {VIEWS[0]} TO PUBLIC; RESET ROLE"""
    )
    insert(db, claim(1), claim(2, 10))


def built(db, reader):
    return db.execute(
        """SELECT relname, obj_description(oid), reloptions,
                  CASE relnamespace WHEN 'public'::regnamespace THEN pg_get_viewdef(oid) END,
                  ARRAY(SELECT concat(name, grantee::regrole, privilege_type, is_grantable) FROM (
                      SELECT '', relacl
                      UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = oid
                  ) AS each (name, acl), aclexplode(acl)
                  WHERE grantee IN (0, %s::regrole) ORDER BY 1)
           FROM pg_class WHERE relkind IN ('v', 'm')
            AND (relnamespace = 'public'::regnamespace OR oid = ANY (%s::regclass[])) ORDER BY 1""",
        [reader, list(VIEWS)],
    ).fetchall()


def test_a_restore_without_owners(server, db, dsn, empty_database, role, cli, tmp_path):
    reader = role().info.user
    build_on_them(db, reader)
    client(server, "pg_dump", "--format=custom", "--dbname", dsn, "--file", tmp_path / "dump")
    client(server, "pg_restore", "--no-owner", "--dbname", empty_database, tmp_path / "dump")
    with connect(empty_database) as copy:
        assert any("_published" in each for each in install(copy).repairs)
        assert (drift(copy), built(copy, reader)) == ([], built(db, reader))
        assert insert(copy, claim(3), claim(4, 10)) == 1
        assert scalar(copy, "SELECT count(*) FROM public.links") == 2
    assert cli("verify", "--dsn", empty_database).exit_code == 0


def test_an_upgrade_that_replaces_what_a_view_reads(empty_database, role, tmp_path):
    reader = role().info.user
    with connect(empty_database) as db:
        with other_release(tmp_path, "0.0.1", make_older):
            install(db, starter=True)
        build_on_them(db, reader)
        before = built(db, reader)
        db.execute("CREATE VIEW public.doomed AS SELECT why FROM linkgate.db1_links")
        with pytest.raises(Refused, match=r"view public\.doomed \(column .*why"):
            install(db)
        db.execute("DROP VIEW public.doomed")
        install(db)
        assert (drift(db), built(db, reader)) == ([], before)
        assert scalar(db, "TABLE public.backlog") == 1
