"""pgspot over the scripts as an install runs them."""

import subprocess
import sys

from pglast import ast, parse_sql, split
from pglast.stream import RawStream

from linkgate.database import scalar
from linkgate.lifecycle import scripts
from linkgate.lifecycle.starter import starter_sql
from linkgate.plpython.store.layout import finisher_of
from tests.support.links import TABLE

STARTER_IGNORED = {
    "PS010": "CREATE SCHEMA IF NOT EXISTS db2: it is the user's, and on no path of the gate's",
}
PATH = "SET search_path = pg_catalog, pg_temp"
PRELUDE = f"{PATH}; CREATE SCHEMA linkgate;"


def readable(statement):
    """pgspot stops at a SQL-standard function body, so it gets the same body as a string."""
    node = parse_sql(statement)[0].stmt
    if not isinstance(node, ast.CreateFunctionStmt) or node.sql_body is None:
        return statement
    if isinstance(node.sql_body, ast.ReturnStmt):
        body = f"SELECT {RawStream()(node.sql_body.returnval)}"
    else:
        body = ";".join(RawStream()(each) for each in node.sql_body[0])
    node.options += (ast.DefElem(defname="as", arg=(ast.String(body),)),)
    node.sql_body = None
    return RawStream()(node)


def findings(text, ignored=()):
    options = [f"--ignore={code}" for code in ignored]
    done = subprocess.run(
        [sys.executable, "-m", "pgspot", "--ignore-lang=plpython3u", *options],
        input=";\n".join(map(readable, split(PRELUDE + text))),
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr if done.returncode else ""


def test_the_scripts_are_clean():
    assert findings("\n".join(script.text for script in scripts.everything())) == ""
    assert findings(starter_sql(), STARTER_IGNORED) == ""


def test_it_would_find_an_unpinned_definer():
    unsafe = "CREATE FUNCTION linkgate.f() RETURNS int LANGUAGE sql SECURITY DEFINER RETURN 1"
    assert "PS003" in findings(unsafe)


def test_the_function_made_for_a_table_is_clean(db):
    assert (
        findings(scalar(db, "SELECT pg_get_functiondef(%s::regproc)", [finisher_of(TABLE)])) == ""
    )
