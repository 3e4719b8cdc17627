import random
from datetime import UTC, datetime

import psycopg
import pytest
from psycopg.types.json import Jsonb

from linkgate.audit.checkpoints import write_checkpoint
from linkgate.audit.prove import prove_inclusion
from linkgate.audit.verify import verify
from linkgate.database import connect, scalar
from linkgate.errors import Refused
from linkgate.retention.archive import archive
from linkgate.retention.erase import erase
from linkgate.worker.db1 import deliver
from tests.support.histories import decide, record
from tests.support.links import TABLE, claim, insert, key, stored, submit, upsert
from tests.support.logs import event_of
from tests.support.retention import as_json, read_everything, rows_of, verified
from tests.support.servers import temporary_database

CURRENT = (
    *(TABLE, f"{TABLE}_published", "linkgate.stored_claims", "linkgate.db1_links"),
    *("linkgate.review_queue", "linkgate.retracted_links", "linkgate.outcomes"),
    *("linkgate.factor_history", "linkgate.signal_reliability"),
    *("linkgate.link_claims", "linkgate.known_false_links"),
)


def now():
    return datetime.now(UTC)


def current(db):
    return {view: rows_of(db, view) for view in CURRENT}


def test_it_frees_what_nothing_needs(db, cli, signing_key, tmp_path):
    for score in (91, 92, 93):
        upsert(db, claim(300, score, matcher="m"), claim(20, score - 60, matcher=None))
    first = event_of(db, "application", 301) - 1
    before, state = write_checkpoint(db, signing_key, tmp_path).checkpoint, current(db)
    folder = tmp_path / "old" / "events"
    words = ["archive", "--before", "2999-01-01", "-o", folder, "--json"]
    planned = as_json(cli(*words, "--dry-run"))
    assert not folder.exists()
    done = as_json(cli(*words))
    assert done["events"] == planned["events"] > 6
    assert scalar(db, "SELECT kind FROM linkgate.lineage WHERE id = %s", [first]) == "archived"

    assert current(db) == state
    left = verified(db, tmp_path, [before])
    assert (left.archived, left.restored) == (done["events"], 0)
    assert done["file"].endswith(left.notes[0].rsplit(" ", 1)[1].rstrip("."))
    whole = verified(db, tmp_path, [before], [folder])
    assert (whole.restored, whole.audit_rows) == (
        left.archived,
        left.audit_rows + done["audit_rows"],
    )
    assert verify(db, since=before).ok
    assert prove_inclusion(db, first, before, [folder]).holds()
    with pytest.raises(Refused, match="--archive"):
        prove_inclusion(db, first, before)
    read_everything(db, cli, tmp_path, TABLE)
    assert as_json(cli(*words))["file"] is None


def test_the_state_at_the_cutoff_stays(db, tmp_path):
    upsert(db, claim(300, 91, matcher="m"))
    cutoff, then = now(), event_of(db, "application", 300)
    upsert(db, claim(300, 92, matcher="m"))
    archive(db, cutoff, tmp_path, "old")
    left = "SELECT array_agg(id ORDER BY id) FROM linkgate.lineage WHERE link_key = %s"
    assert scalar(db, left, [Jsonb(key(300))]) == [then, event_of(db, "application", 300)]


def test_a_link_with_archived_versions_can_be_deleted_in_a_merge(db, tmp_path):
    for score in (91, 92):
        upsert(db, claim(300, score, matcher="m"))
    archive(db, now(), tmp_path / "archive", "old")
    db.execute(
        f"MERGE INTO {TABLE} USING (VALUES ('a:300'), ('a:301')) AS given (n) ON source_id = n"
        " WHEN MATCHED AND n = 'a:300' THEN DELETE"
        " WHEN MATCHED THEN UPDATE SET confidence_score = 91"
    )
    assert stored(db, 300) is None
    insert(db, claim(300))
    verified(db, tmp_path)


def test_archives_and_erasures_in_turn(db, name, empty_database, tmp_path):
    folder = tmp_path / "archive"
    with connect(empty_database) as db1:
        for link in (claim(900, 20), claim(900, 90), claim(900, 91), claim(602, 21)):
            submit(db, link)
        db.execute("SELECT linkgate.seal()")
        deliver(db, db1)
        erase(db, TABLE, name, "asked")
        archive(db, now(), folder, "old")
        erase(db, TABLE, "a:900", "asked")
        deliver(db, db1)
        assert "a:900" not in str(rows_of(db1, "linkgate_db1.claims"))
    verified(db, tmp_path, archives=[folder])
    for score in (60, 61):
        submit(db, claim(900, score))
    archive(db, now(), folder, "old")
    result = verified(db, tmp_path, archives=[folder])
    assert result.restored == result.archived


def act(db, random):
    """One step of a synthetic year. What comes of it, without the ids that an archive shifts."""
    n, choice = random.randrange(1000, 1012), random.random()
    try:
        if choice < 0.6:
            score = random.choice([20, 30, 55, 60, 85, 90, 95, 101])
            report = submit(db, claim(n, score, matcher=random.choice(["m", "other"])))
            return report["status"], report["reason"]
        if choice < 0.68:
            return record(db, {n: random.choice(["success", "failure"])})
        return decide(db, random.choice(ACTIONS), n)
    except psycopg.Error as error:
        return error.sqlstate


ACTIONS = ["approve", "approve", "reject", "reject", "retract", "reinstate", "reinstate", "promote"]
OUTCOME = f"""(
    SELECT source_id, confidence_score, matcher, requires_review, link_version,
           ARRAY(SELECT ROW(matcher, claimed_score, outcome)::text FROM linkgate.outcomes
                 WHERE link_key ->> 'source_id' = source_id ORDER BY event_id)
    FROM {TABLE})"""


@pytest.mark.parametrize("seed", [1, 2])
def test_the_gate_goes_on_as_if_nothing_had_been_archived(server, story, db, tmp_path, seed):
    with temporary_database(server, story) as twin_dsn, connect(twin_dsn) as twin:
        ours, theirs = random.Random(seed), random.Random(seed)
        for _ in range(3):
            for _ in range(70):
                assert act(db, ours) == act(twin, theirs)
            state = current(db)
            assert archive(db, now(), tmp_path / "archive", "old").events
            assert current(db) == state
        assert rows_of(db, OUTCOME) == rows_of(twin, OUTCOME)
    verified(db, tmp_path)
    verified(db, tmp_path, archives=[tmp_path / "archive"])


@pytest.mark.parametrize(
    ("before", "folder", "message"),
    [("31/01/2026", "new", "2026-01-31"), ("2999-01-01", "file", "Cannot make the folder")],
)
def test_bad_input_frees_nothing(db, cli, tmp_path, before, folder, message):
    (tmp_path / "file").touch()
    result = cli("archive", "--before", before, "-o", tmp_path / folder)
    assert (result.exit_code, message in result.output) == (2, True)
    assert not event_of(db, "archived")
