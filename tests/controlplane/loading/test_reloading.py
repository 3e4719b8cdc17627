"""Files whose rows bear on one another, through the real command. All are synthetic."""

import json
import random
import tracemalloc

import pytest

from linkgate.database import records
from linkgate.files import Claim
from linkgate.loading import claims as loading
from linkgate.loading.batches import Summary, run_batches
from linkgate.loading.repeats import RepeatedClaims
from linkgate.loading.spool import Result
from tests.controlplane.files.samples import FORMATS, KEY, as_csv, link, opened
from tests.support.links import TABLE, claim, deploy, events, queue, stored, upsert
from tests.support.logins import login

LEXICAL, MANUAL = "semapv:LexicalMatching", "semapv:ManualMappingCuration"
KEY_MAPS = ("--map", "source_id=subject_id", "--map", "target_id=object_id")


def links(db):
    return records(db, f"SELECT * FROM {TABLE} ORDER BY source_id, target_id")


def keys(db):
    return [(row["source_id"], row["target_id"]) for row in links(db)]


def signals(row):
    return {each["signal_name"]: each["weight"] for each in row["evidence"]}


def mapping(n=1, justification=LEXICAL, confidence=0.9, **slots):
    return {
        "subject_id": f"a:{n}",
        "predicate_id": "skos:exactMatch",
        "predicate_modifier": "",
        "object_id": f"b:{n}",
        "mapping_justification": justification,
        "confidence": confidence,
        "reviewer_agreement": "",
        **slots,
    }


def tsv(*mappings):
    return as_csv(mappings, "\t")


def scored(n, score, **fields):
    return claim(n, score, **fields) | {"last_reviewed": None}


@pytest.mark.parametrize("kind", FORMATS)
def test_a_repeated_key_is_one_claim_in_any_format(db, twice, kind, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 2)
    rows = [(1, 60), (2, 90), (3, 90), (4, 20), (1, 90), (2, 85), (3, 60), (4, 90), (1, 90)]

    counts = twice("load", FORMATS[kind]([scored(*row) for row in rows]))

    assert counts == {"passed": 4, "repeated_key": 5}
    assert [row["confidence_score"] for row in links(db)] == [90] * 4
    assert [row["requires_review"] for row in links(db)] == [False, False, True, True]


def test_a_row_that_counts_for_nothing_does_not_hide_a_sound_one(db, run, tmp_path):
    db.execute(f"ALTER TABLE {TABLE} ADD rank smallint")
    rows = [scored(1, 70), scored(1, 80), scored(1, 150), scored(1, 95, rank=99999)]
    rows += [scored(2, 20), scored(2, 30)]
    rejects = tmp_path / "rejects.jsonl"

    counts = run("load", FORMATS["jsonl"](rows), "--rejects", rejects, exit_code=1)

    once = dict.fromkeys(["passed", "invalid_fields", "wrong_type", "speculative"], 1)
    assert counts == once | {"repeated_key": 2}
    assert stored(db)["confidence_score"] == 80
    kept = [json.loads(line) for line in rejects.read_text().splitlines()]
    assert [row["linkgate_line"] for row in kept] == [3, 4, 5, 6]
    assert kept[2]["linkgate_reason"] == "repeated_key: line 6 speaks for this link"


@pytest.mark.parametrize(
    ("kind", "one", "same", "other"),
    [
        ("bigint", "007", "7.0", "70"),
        ("numeric", "100", "100.00", "10"),
        ("uuid", "a" * 32, "AAAAAAAA-AAAA-AAAA-AAAA-AAAAAAAAAAAA", "b" * 32),
        ("date", "2026-04-25", "25.04.2026 09:00", "2026-04-26"),
        ("timestamptz", "2026-04-25 12:00Z", "2026-04-25 14:00+02", "2026-04-25 14:00Z"),
    ],
)
def test_keys_repeat_as_their_type_sees_them(db, twice, kind, one, same, other):
    db.execute(f"""
        CREATE TABLE db2.typed (
            source_id {kind}, target_id text, confidence_score int, confidence_tier text,
            evidence jsonb, match_method text, last_reviewed timestamptz, requires_review boolean,
            PRIMARY KEY (source_id, target_id))""")
    deploy(db, tables={"db2.typed": {"key": list(KEY)}})
    rows = [link(one, confidence_score=85), link(same), link(other)]

    assert twice("load", as_csv(rows), table="db2.typed") == {"passed": 2, "repeated_key": 1}


def test_the_rows_of_a_mapping_are_one_claim_in_any_order(db, run, twice):
    rows = [
        mapping(1, MANUAL, 0.97),
        mapping(1, LEXICAL, 0.3),
        mapping(2, "semapv:UnspecifiedMatching", 0.97),
        mapping(2, LEXICAL, 0.7),
        mapping(2, "https://w3id.org/semapv/vocab/LexicalMatching", ""),
        mapping(3, f"semapv:UnspecifiedMatching|{MANUAL}", 0.97),
    ]
    twice("load", tsv(*rows))
    run("load", json.dumps({"mappings": rows[::-1]}))

    assert len(events(db, "application")) == 3
    assert [(row["confidence_tier"], row["claimed_score"], signals(row)) for row in links(db)] == [
        ("VERIFIED", 97, {LEXICAL: 1, MANUAL: 1}),
        ("PROBABLE", 97, {LEXICAL: 1}),
        ("PROBABLE", 97, {MANUAL: 1}),
    ]
    assert queue(db) == []


@pytest.mark.parametrize("options", [(), (*KEY_MAPS, "--default", "requires_review=no")])
def test_a_denial_counts_wherever_it_stands(db, twice, options, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 2)
    negated = {"justification": MANUAL, "predicate_modifier": "Not"}
    rows = [
        mapping(1, **negated),
        *map(mapping, range(1, 8)),
        mapping(2, **negated, predicate_id="owl:sameAs"),
        mapping(3, **negated, subject_id="b:3", object_id="a:3"),
        mapping(4, MANUAL, predicate_id="owl:differentFrom"),
        mapping(5, reviewer_agreement=-0.8),
        mapping(6, reviewer_agreement="-0.00"),
        mapping(7, **negated, predicate_id="skos:broadMatch"),
        mapping(8, **negated),
    ]
    assert twice("load", tsv(*rows), *options)["passed"] == 7

    assert [row["requires_review"] for row in links(db)] == [True] * 6 + [False]
    assert [signals(row) for row in links(db)] == [
        *[{LEXICAL: 1, f"negated by {MANUAL}": 0}] * 4,
        {LEXICAL: 1, "a reviewer disagrees": 0},
        *[{LEXICAL: 1}] * 2,
    ]
    assert {row["confidence_tier"] for row in links(db)} == {"PROBABLE"}
    assert len(queue(db)) == 6


def test_an_export_loads_back_as_the_same_links(db, cli, run):
    ids = ["a:Müller", "a:O'Neil", "a:x y", "a:x%20y", 'a:"q"|\t\n', " 7 ", "https://a.example/7"]
    upsert(db, *(claim(n, 70, source_id=each, target_id="b:1") for n, each in enumerate(ids)))
    before = keys(db)
    export = ["export", "--format", "sssom", "--table", TABLE, "--subject-prefix", "a"]
    export += ["--prefix", "a", "https://a.example/", "--prefix", "b", "https://b.example/"]
    plain, encoded = cli(*export).stdout, cli(*export, "--ascii-only").stdout

    assert {"a:Müller", "a:O'Neil"} <= {line.split("\t")[0] for line in plain.splitlines()}
    assert encoded.isascii()
    for text in (plain, encoded):
        assert run("load", text) == {"passed": len(ids)}
        assert keys(db) == before


def test_a_later_outcome_corrects_an_earlier_one_once(db, twice):
    upsert(db, claim(1))
    text = "source_id,target_id,outcome\na:1,b:1,no\na:1,b:1,yes\n"

    assert twice("outcomes", text) == {"success": 1, "repeated_key": 1}


def test_splinks_labels_find_its_predictions_either_way_round(db, run, twice):
    run(
        "load",
        "match_weight,match_probability,db_l,db_r,unique_id_l,unique_id_r,bf_name,bf_town\n"
        + "".join(f"5,0.97,x,y,{n},9,8,4\n" for n in ("1", "1.0", "2")),
    )
    assert set(keys(db)) == {("x:1", "y:9"), ("x:1.0", "y:9"), ("x:2", "y:9")}
    labels = "db_l,unique_id_l,db_r,unique_id_r,clerical_match_score\n"
    labels += "x,1,y,9,1.0\ny,9,x,1.0,1\nx,1.0,y,9,0.25\ny,9,x,2,0.5\nx,3,y,9,1\nx,4,y,9,\n"

    assert twice("outcomes", labels)["no_claim"] == 1
    recorded = {e["link_key"]["source_id"]: e["body"]["outcome"] for e in events(db, "outcome")}
    assert recorded == {"x:1": "success", "x:1.0": "failure", "x:2": "indeterminate"}
    assert run("outcomes", "source_id,target_id,outcome\nx:1.0,y:9,no\n") == {"failure": 1}


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("unique_id_l,unique_id_r,db_l,db_r", ()),
        (
            "unique_id_l,unique_id_r,source_dataset_l,source_dataset_r",
            ("--map", "source_id=unique_id_l", "--map", "target_id=unique_id_r"),
        ),
    ],
)
def test_two_of_splinks_pairs_never_become_one_link(db, cli, header, options):
    text = f"match_probability,{header},bf_name\n0.9,1,2,x,y,8\n0.9,1,2,x,z,8\n"

    result = cli("load", "-", "--table", TABLE, *options, input=text)

    assert (result.exit_code, links(db)) == (2, [])
    assert "lines 2 and 3" in result.stderr
    assert "--map source_dataset_l=" in result.stderr


def test_outcomes_that_match_nothing_show_both_keys(db, cli, role):
    command = ("outcomes", "-", "--table", TABLE, "--dsn", login(role("linkgate_reviewer")))
    text = "source_id,target_id,outcome\n1,1,yes\n"
    assert "has no valid claims" in cli(*command, input=text).stderr
    upsert(db, claim(1))

    result = cli(*command, input=text)

    assert result.exit_code == 1
    assert '{"source_id": "1", "target_id": "1"}' in result.stderr
    assert '{"source_id": "a:1", "target_id": "b:1"}' in result.stderr
    for _ in ("recorded", "unchanged"):
        assert cli(*command, input=f"{text}a:1,b:1,yes\n").exit_code == 0


def batched(rows, send, symmetric=False, **options):
    summary, mirror = Summary(), dict(zip(KEY, KEY[::-1], strict=True)) if symmetric else {}
    with opened(as_csv([link()])) as file:
        repeats = RepeatedClaims(file, dict.fromkeys(KEY, "text"), mirror)
        run_batches(rows, 7, send, summary, None, None, repeats=repeats, **options)
    return summary


def row(line, source, target, score, raw=""):
    fields = {"source_id": source, "target_id": target, "confidence_score": score}
    return Claim(line, {"cell": raw}, fields)


def test_rows_can_be_sent_strongest_first_and_told_in_the_files_order():
    scores = random.Random(0).sample(range(50, 100), 30)
    rows = [row(n, f"a{n}", "b", score) for n, score in enumerate(scores)] + [row(30, "b", "a0", 1)]
    sent = []

    def send(batch):
        sent.extend(each.fields["confidence_score"] for each in batch)
        return dict.fromkeys(range(len(batch)), Result("blocked", "any", "why"))

    summary = batched(rows, send, True, strength=lambda c: (c.fields["confidence_score"], 0, b""))

    assert sent == sorted(scores, reverse=True)
    assert [line for line, _ in summary.examples] == [0, 1, 2, 3, 4]
    assert summary.counts["skipped", "repeated_key"] == 1


@pytest.mark.parametrize("distinct", [1, 10**6])
def test_rows_are_not_held_however_they_repeat(distinct):
    def peak(count):
        rows = (row(n, str(n % distinct), "b", 90, f"{n}{'x' * 4000}") for n in range(count))
        tracemalloc.start()
        try:
            assert batched(rows, lambda _: {}).rows == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 1.3 * peak(500)
