"""Ways to see that a name is gone, and that everything else still works."""

import json
from collections import Counter

from linkgate.audit.explain import explain, paragraphs
from linkgate.audit.export import export_lineage
from linkgate.audit.verify import verify, verify_file
from tests.support.schemas import client


def dump(server, dsn):
    return client(server, "pg_dump", "--encoding=UTF8", "--dbname", dsn)


def verified(db, folder, checkpoints=(), archives=()):
    """The database passes, and so does its export, with the same counts."""
    result = verify(db, checkpoints, archives=archives)
    assert result.problems == [], result.problems
    with (folder / "export.jsonl").open("wb") as out:
        export_lineage(db, out)
    offline = verify_file(folder / "export.jsonl", checkpoints, archives=archives)
    assert offline.problems == [], offline.problems
    assert (offline.erased, offline.archived) == (result.erased, result.archived)
    return result


def rows_of(db, view):
    return Counter(row for (row,) in db.execute(f"SELECT link::text FROM {view} AS link"))


def read_everything(db, cli, folder, table):
    """Every view, every link's explanation, and the commands that read the lineage."""
    views = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'v' AND oid >= 16384"
    for (view,) in db.execute(views).fetchall():
        rows_of(db, view)
    keys = "SELECT DISTINCT link_key FROM linkgate.link_history WHERE link_table = %s"
    for (key,) in db.execute(f"{keys} AND NOT link_key ? 'erased'", [table]).fetchall():
        assert paragraphs(explain(db, table, json.dumps(key)))
    for words in (
        ["report", "-o", folder / "report.html"],
        ["export", folder / "audit.csv"],
        ["review", "list"],
        ["review", "sample", "--table", table, "-n", 5],
        ["reconcile", "--table", table],
        ["factors"],
        ["calibrate"],
        ["status"],
    ):
        result = cli(*words)
        assert result.exit_code == 0, (words, result.output)


def as_json(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
