"""Each thing that a superuser might do, and what `verify` then names."""

import json
from collections import Counter
from contextlib import nullcontext

import pytest

from linkgate.audit.checkpoints import write_checkpoint
from linkgate.audit.verify import verify
from linkgate.database import scalar
from tests.support.links import TABLE, claim, insert, key
from tests.support.logs import edit_body, event_of, rehash, reseal, seal, tamper

EVENT_EDITS = {
    "id": ["id + 1000000", "-id"],
    "at": ["at + interval '1 microsecond'", "'infinity'"],
    "kind": ["'hold'", "'other'"],
    "link_table": ["'db2.identity_matches'", "NULL"],
    "link_key": ['link_key || \'{"source_id": "x"}\'', "NULL"],
    "body": ["(body::text || ' ')::json", "'[1e999999]'"],
    "hash": ["sha256(hash)", "''"],
}
AUDIT_EDITS = {
    "id": "id + 1000000",
    "timestamp": "\"timestamp\" + interval '1 microsecond'",
    "link_table": "'db2.identity_matches'",
    "record_id": "'{}'",
    "attempted_score": "NULL",
    "block_reason": "'empty_evidence'",
    "db_role": "'someone'",
    "policy_version": "policy_version + 1",
    "report": "(report::text || ' ')::json",
    "attempted": "(attempted::jsonb || '{\"confidence_score\": 31}')::json",
}
LINK_EDITS = {
    "confidence_score": "91",
    "confidence_tier": "'PROBABLE'",
    "evidence": "jsonb_set(evidence, '{0,weight}', '0.70000000000000000000001')",
    "match_method": "'exact'",
    "matcher": "'trusted'",
    "context": "''",
    "requires_review": "true",
    "claimed_score": "99",
    "claimed_tier": "NULL",
    "evidence_level": "'verified'",
    "link_version": "7",
    "link_hold": "1",
    "link_legacy": "true",
    "link_stamp": "NULL",
}


def columns_of(db, table):
    return {column.name for column in db.execute(f"SELECT * FROM {table} LIMIT 0").description}


def problems(db, *checkpoints):
    result = verify(db, checkpoints)
    assert not result.ok
    return result.problems


def only_problem(db, *checkpoints):
    (problem,) = problems(db, *checkpoints)
    return problem


def test_the_untouched_log_passes_and_has_something_for_every_check(history):
    result = verify(history)
    assert (result.problems, result.notes) == ([], [])
    assert (
        result.events
        == result.tree_size
        == scalar(history, "SELECT count(*) FROM linkgate.lineage")
    )
    assert result.links == scalar(history, f"SELECT count(*) FROM {TABLE}") == 310
    assert (result.audit_rows, result.seals) == (8, 4)
    assert scalar(history, f"SELECT confidence_score FROM {TABLE} WHERE source_id = 'a:30'") < 94


def test_progress_counts_every_event(history):
    done = Counter()

    def progress(label, total):
        return nullcontext(lambda amount: done.update({label: amount}))

    assert verify(history, progress=progress).events == done["Events"]


def test_the_edits_below_cover_every_column(history):
    assert EVENT_EDITS.keys() == columns_of(history, "linkgate.lineage")
    assert AUDIT_EDITS.keys() == columns_of(history, "linkgate.confidence_audit")
    unchecked = {"id", "source_id", "target_id", "last_reviewed"}
    assert LINK_EDITS.keys() == columns_of(history, TABLE) - unchecked


@pytest.mark.parametrize("column", EVENT_EDITS)
def test_an_edited_column_of_an_event(history, column):
    for kind, value in zip(("application", "outcome"), EVENT_EDITS[column], strict=True):
        id = event_of(history, kind)
        with history.transaction(force_rollback=True):
            tamper(history, f"UPDATE linkgate.lineage SET {column} = {value} WHERE id = {id}")
            assert abs(problems(history)[0].event_id) == id


def test_an_edit_to_an_event_of_each_kind(history):
    kinds = [kind for (kind,) in history.execute("SELECT DISTINCT kind FROM linkgate.lineage")]
    assert len(kinds) == 13
    for kind in kinds:
        with history.transaction(force_rollback=True):
            id = event_of(history, kind)
            edit_body(history, id, role="someone")
            first = problems(history)[0]
            assert (first.check, first.event_id) == ("hash", id)


def test_an_empty_field_for_a_null_one(history):
    id = event_of(history, "policy")
    tamper(history, f"UPDATE linkgate.lineage SET link_table = '' WHERE id = {id}")
    assert str(only_problem(history)) == f"event {id}: it fails its hash"


@pytest.mark.parametrize("column", AUDIT_EDITS)
def test_an_edited_column_of_an_audit_row(history, column):
    id = event_of(history, "stage")
    edit = f'"{column}" = {AUDIT_EDITS[column]}'
    tamper(history, f"UPDATE linkgate.confidence_audit SET {edit} WHERE id = {id}")
    first = problems(history)[0]
    assert (first.check, first.event_id) == ("audit", id)
    assert column == "id" or column in first.message


def test_an_audit_row_removed_or_added(history):
    removed, added = event_of(history, "stage"), event_of(history, "application", 100)
    tamper(history, f"UPDATE linkgate.confidence_audit SET id = {added} WHERE id = {removed}")
    assert [str(problem) for problem in problems(history)] == [
        f"event {added}: an audit row has this id, but no such write",
        f"event {removed}: its audit row is missing",
    ]


@pytest.mark.parametrize("sealed", [True, False])
def test_an_event_removed(history, sealed):
    insert(history, claim(40), claim(41), claim(42))
    id = event_of(history, "application", 41)
    if sealed:
        seal(history)
    tamper(history, f"DELETE FROM linkgate.lineage WHERE id = {id}")
    first = problems(history)[0]
    assert first.event_id == id
    assert first.message == f"it is missing, though {'seal 5' if sealed else 'the queue'} lists it"


def test_an_event_inserted_with_a_valid_hash(history):
    history.execute(
        "INSERT INTO linkgate.lineage SELECT 9999, at, kind, link_table, link_key, body, hash"
        f" FROM linkgate.lineage WHERE id = {event_of(history, 'application', 31)}"
    )
    rehash(history)
    assert str(problems(history)[0]) == "event 9999: it is neither sealed nor waiting to be"


def test_an_event_listed_twice(history):
    history.execute("INSERT INTO linkgate.unsealed VALUES (50, '{50}')")
    assert str(only_problem(history)) == "event 50: both seal 1 and the queue list it"


def test_two_events_reordered(history):
    one, other = (event_of(history, "application", n) for n in (150, 160))
    for old, new in ((one, 0), (other, one), (0, other)):
        tamper(history, f"UPDATE linkgate.lineage SET id = {new} WHERE id = {old}")
    assert [problem.event_id for problem in problems(history)[:2]] == [one, other]
    rehash(history)
    assert any("root of seal 1" in problem.message for problem in problems(history))


def test_an_edit_with_a_valid_hash_is_narrowed_to_a_node(history):
    tamper(history, "UPDATE linkgate.lineage SET at = now() WHERE id = 100")
    rehash(history)
    assert str(only_problem(history)).endswith("look at events 1 to 256")


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("UPDATE linkgate.seals SET number = 9 WHERE number = 4", "seal 9 fails its hash"),
        *(
            (f"UPDATE linkgate.seals SET {edit} WHERE number = 2", "seal 2 fails its hash")
            for edit in (
                "sealed_at = now()",
                "first_leaf = 1",
                "tree_size = 9999",
                "event_ids = '{[1,)}'",
                "root = hash",
                "previous = hash",
                "hash = root",
            )
        ),
        ("DELETE FROM linkgate.seals WHERE number = 2", "seal 3 does not follow seal 1"),
        ("UPDATE linkgate.tree_nodes SET hash = sha256(hash)", "node over leaves 0 to 255"),
        ("DELETE FROM linkgate.tree_nodes", "node over leaves 0 to 255"),
        ("INSERT INTO linkgate.tree_nodes VALUES (8, 7, '')", "node that is not in the tree"),
        ("UPDATE linkgate.settings SET epoch = 1", "linkgate.settings"),
        ("UPDATE linkgate.factor_heads SET event_id = 3", "linkgate.factor_heads"),
        ("DELETE FROM linkgate.guarded_tables", "linkgate.guarded_tables"),
        ("DELETE FROM linkgate.retractions", "linkgate.retractions"),
        ("INSERT INTO linkgate.retractions VALUES ('a.b', '{}', 1)", "linkgate.retractions"),
        ("DELETE FROM linkgate.review_items", "linkgate.review_items"),
        ("UPDATE linkgate.review_items SET latest_event = id", "linkgate.review_items"),
        ("ALTER TABLE linkgate.lineage ENABLE ROW LEVEL SECURITY", "not a plain table"),
    ],
)
def test_an_edited_seal_node_or_side_table(history, statement, said):
    tamper(history, statement)
    assert any(said in problem.message for problem in problems(history))


def test_a_factor_forged_with_valid_hashes(history):
    id = event_of(history, "factor")
    edit_body(history, id, factor=9999)
    reseal(history)
    first = problems(history)[0]
    assert (first.check, first.event_id) == ("factor", id)
    assert "factor is 9999" in first.message


def test_a_forged_factor_appended_and_put_in_force(history):
    history.execute(
        "INSERT INTO linkgate.lineage"
        " SELECT 9999, at, kind, NULL, NULL, (body::jsonb || '{\"factor\": 10000}')::json, hash"
        " FROM linkgate.lineage WHERE id = %s",
        [real := event_of(history, "factor")],
    )
    history.execute("UPDATE linkgate.factor_heads SET event_id = 9999 WHERE event_id = %s", [real])
    history.execute("UPDATE linkgate.settings SET epoch = setval('linkgate.event_ids', 9999)")
    reseal(history)
    problem = only_problem(history)
    assert (problem.check, problem.event_id) == ("factor", 9999)


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"score": 99}, "its score is 99"),
        ({"tier": "SPECULATIVE"}, "its tier is not"),
        ({"claimed_score": -2}, "not from 0 to 100"),
        ({"stamp": [1, 1, 3, 10000]}, "no complete set of factors"),
        ({"stamp": [50, 1, 3, 10000]}, "epoch 50 is not in the log"),
        ({"stamp": [99999, 1, 3, 10000]}, "no earlier epoch"),
        ({"stamp": None}, "no earlier epoch"),
    ],
)
def test_a_verdict_forged_with_valid_hashes(history, members, said):
    id = event_of(history, "application", 30)
    edit_body(history, id, **members)
    reseal(history)
    first = problems(history)[0]
    assert (first.check, first.event_id) == ("score", id)
    assert said in first.message


def test_a_verdict_that_cites_an_older_and_better_factor(history):
    id = event_of(history, "application", 30)
    stamp = "SELECT body -> 'stamp' FROM linkgate.lineage WHERE id = %s"
    epoch = scalar(history, stamp, [id])[0]
    old = scalar(history, stamp, [event_of(history, "application", 100)])
    edit_body(history, id, stamp=[epoch, *old[1:]], score=94)
    reseal(history)
    assert "does not name what was in force" in problems(history)[0].message


def test_an_outcome_pinned_on_another_claim(history):
    id = event_of(history, "outcome", 100)
    edit_body(history, id, claim=event_of(history, "application", 101))
    reseal(history)
    first = problems(history)[0]
    assert (first.check, first.event_id) == ("outcome", id)


@pytest.mark.parametrize("column", LINK_EDITS)
def test_an_edited_column_of_a_stored_link(history, column):
    tamper(history, f"UPDATE {TABLE} SET {column} = {LINK_EDITS[column]} WHERE source_id = 'a:4'")
    problem = only_problem(history)
    assert (problem.link_table, json.loads(problem.link_key)) == (TABLE, key(4))
    assert column in problem.message


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        (f"DELETE FROM {TABLE} WHERE source_id = 'a:1'", {1: "but it is gone"}),
        (
            f"INSERT INTO {TABLE} (source_id, target_id) VALUES ('a:50', 'b:50')",
            {50: "no event put it there"},
        ),
        (
            f"UPDATE {TABLE} SET source_id = 'a:5', target_id = 'b:5' WHERE source_id = 'a:4'",
            {4: "but it is gone", 5: "no event put it there"},
        ),
        (
            f"UPDATE {TABLE} SET link_hold = NULL WHERE source_id = 'a:2'",
            {2: "its link_hold is wrong"},
        ),
    ],
)
def test_a_stored_link_added_deleted_moved_or_released(history, statement, said):
    tamper(history, statement)
    found = problems(history)
    assert [json.loads(problem.link_key) for problem in found] == [key(n) for n in said]
    assert all(words in each.message for each, words in zip(found, said.values(), strict=True))


def test_a_link_put_back_to_an_earlier_version(history):
    tamper(
        history,
        f"UPDATE {TABLE} SET (confidence_score, claimed_score, link_version, link_stamp) ="
        f" (SELECT 90, 90, 1, link_stamp FROM {TABLE} WHERE source_id = 'a:4')"
        " WHERE source_id = 'a:1'",
    )
    assert f"differs from event {event_of(history, 'application', 1)}" in str(only_problem(history))


def test_the_tail_cut_off(history, signing_key, tmp_path):
    checkpoint = write_checkpoint(history, signing_key, tmp_path).checkpoint
    tamper(history, f"DELETE FROM {TABLE} WHERE source_id IN ('a:30', 'a:31')")
    tamper(
        history,
        "WITH last AS (DELETE FROM linkgate.seals WHERE number = 4 RETURNING event_ids)"
        " DELETE FROM linkgate.lineage USING last WHERE event_ids @> id",
    )
    assert verify(history).ok
    assert "its tail was cut off" in only_problem(history, checkpoint).message
    assert not verify(history, since=checkpoint).ok


def test_the_whole_log_rewritten_consistently(history, signing_key, tmp_path):
    checkpoint = write_checkpoint(history, signing_key, tmp_path).checkpoint
    tamper(history, "UPDATE linkgate.lineage SET at = at - interval '1 day' WHERE id = 100")
    insert(history, claim(40))
    reseal(history)
    assert verify(history).ok
    assert "the log was rewritten" in only_problem(history, checkpoint).message
    assert not verify(history, since=checkpoint).ok
