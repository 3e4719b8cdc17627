import pytest
from psycopg.types.json import Jsonb

from linkgate.database import connect
from tests.support.links import TABLE, TWO_SIGNALS, claim, deploy, insert, submit, upsert
from tests.support.logs import write_history
from tests.support.servers import temporary_database

NAME = 'Zoë "Z" Quenneville'


def hers(n, score=90, **fields):
    return claim(n, score, source_id=NAME, **fields)


def her_key(n):
    return Jsonb({"source_id": NAME, "target_id": f"b:{n}"})


def write_her_story(db):
    """Links 501 to 510 are hers. 601 to 605 are other people's, and speak of her."""
    deploy(db, matchers={"m": {}})
    speaking = [*TWO_SIGNALS, {"signal_name": f"via {NAME}", "weight": 0.125}]
    db.execute("SELECT set_config('linkgate.run', %s, false)", [f"for {NAME}"])
    insert(db, *(hers(n, matcher="m", evidence=speaking) for n in range(501, 506)))
    submit(db, claim(510, target_id=NAME, context=f"works of {NAME}"))
    for link in (hers(506, 20), hers(507, 101), hers(508, target_id=None), hers(502, 20)):
        submit(db, link)
    db.execute("SELECT linkgate.retract(%s, %s, %s)", [TABLE, her_key(503), f"not {NAME}"])
    for n, word in ((504, "failure"), (505, "failure"), (505, "success"), (506, "success")):
        db.execute("SELECT linkgate.record_outcome(%s, %s, %s)", [TABLE, her_key(n), word])
    other_end = Jsonb({"source_id": "a:510", "target_id": NAME})
    db.execute("SELECT linkgate.record_outcome(%s, %s, 'success')", [TABLE, other_end])
    insert(db, claim(601, evidence=speaking), claim(602, 20, evidence=speaking), claim(603))
    upsert(db, claim(603, 20, evidence=speaking))
    submit(db, claim(604, evidence=f"[{NAME.upper()}"))
    insert(db, claim(605))
    key = Jsonb({"source_id": "a:605", "target_id": "b:605"})
    db.execute("SELECT linkgate.record_outcome(%s, %s, 'failure')", [TABLE, key])
    db.execute("SELECT linkgate.retract(%s, %s, %s)", [TABLE, key, f"That is\n{NAME}."])
    db.execute("RESET linkgate.run")
    db.execute("CALL linkgate.tick()")


@pytest.fixture(scope="session")
def story(server, template):
    with temporary_database(server, template) as dsn:
        with connect(dsn) as db:
            write_history(db, audit="transactional")
            write_her_story(db)
            name = db.info.dbname
        yield name


@pytest.fixture
def dsn(server, story):
    with temporary_database(server, story) as dsn:
        yield dsn


@pytest.fixture
def name():
    return NAME
