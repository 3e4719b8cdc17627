"""Runs the SQL of "A managed host" in docs/replication.md."""

import json
import re

from linkgate.database import scalar
from linkgate.lifecycle.install import install
from tests.support.clusters import PASSWORD, node, until
from tests.support.links import TABLE, claim, insert, key, upsert
from tests.support.outcomes import record
from tests.support.paths import ROOT


def test_a_subscriber_without_plpython_holds_exactly_the_published_links():
    recipe = (ROOT / "docs/replication.md").read_text().partition("## A managed host")[2]
    publish, subscribe, refresh = re.findall(r"```sql\n(.*?)```", recipe, re.DOTALL)
    with (
        node(wal_level="logical") as own,
        node() as managed,
        own.connect() as db,
        managed.connect() as host,
    ):
        install(db, starter=True)
        db.execute(
            f"CREATE ROLE feed LOGIN REPLICATION PASSWORD '{PASSWORD}' IN ROLE linkgate_reader;"
            " GRANT CREATE ON SCHEMA public TO feed; GRANT CREATE ON DATABASE postgres TO feed"
        )

        def feed(statement):
            with own.connect(user="feed") as connection:
                connection.execute(statement)

        def assert_holds(*numbers):
            feed(refresh)
            published = sorted(db.execute(f"TABLE {TABLE}_published"))
            assert [row[0] for row in published] == [f"a:{n}" for n in numbers]
            until(lambda: sorted(host.execute("TABLE published_links")) == published)

        insert(db, *map(claim, range(1, 6)), claim(6, 20))
        feed(publish)
        feed(refresh)
        for statement in re.sub("'host=.*'", f"'{own.dsn(user='feed')}'", subscribe).split(";"):
            host.execute(statement)
        assert_holds(1, 2, 3, 4, 5)

        upsert(db, claim(1, 99), claim(2, 60), claim(7))  # a rise, a hold and a new link
        db.execute("SELECT linkgate.retract(%s, %s, 'wrong')", [TABLE, json.dumps(key(3))])
        record(db, 4, "failure")
        assert_holds(1, 2, 5, 7)
        record(db, 4, "success")
        assert_holds(1, 2, 4, 5, 7)

        versions = "SELECT array_agg(xmin::text ORDER BY source_id) FROM published_links"
        before = scalar(db, versions)
        feed(refresh)
        assert scalar(db, versions) == before
        assert not scalar(host, "SELECT true FROM pg_language WHERE lanname ~ 'python'")
        host.execute("DROP SUBSCRIPTION published_links")
