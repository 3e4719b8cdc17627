import json

import pytest

from linkgate.errors import BadInput
from linkgate.files import ReadOptions, Unreadable, read_claims
from tests.controlplane.files.samples import (
    KEY,
    as_csv,
    as_jsonl,
    claims,
    expected,
    link,
    opened,
    rows,
    stream,
)


def with_values(field, *cells):
    return as_csv([link(**{field: cell}) for cell in cells], ";")


def read_values(field, *cells, **options):
    return [each.get(field) for each in claims(with_values(field, *cells), **options)]


def with_evidence(literal):
    return f'{{"source_id": "a", "target_id": "b", "evidence": {literal}}}'


@pytest.mark.parametrize(
    "changes",
    [
        {"evidence": []},
        {"evidence": {"signal_name": "name"}},
        {"evidence": [{"signal_name": "", "weight": True}, {"weight": "0.5"}, None]},
        {"confidence_score": 150},
        {"confidence_score": -3},
        {"confidence_tier": "SPECULATIVE"},
        {"confidence_tier": "Sure", "match_method": "Guess"},
        {"last_reviewed": "-infinity"},
    ],
    ids=str,
)
@pytest.mark.parametrize("save", [as_jsonl, lambda links: as_csv(expected(*links))])
def test_what_the_gate_would_refuse_reaches_it_unchanged(changes, save):
    assert claims(save([link(**changes)])) == expected(link(**changes))


def test_blanks_stay_absent():
    blank = dict.fromkeys(("confidence_score", "confidence_tier", "evidence", "last_reviewed"))
    row = link(**blank, requires_review="NA")
    for content in (as_csv([row]), as_jsonl([row])):
        assert list(claims(content)[0]) == [*KEY, "match_method"]


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("1e5000", "1E+5000"),
        ("0.1234567890123456789012345", "0.1234567890123456789012345"),
        ("NaN", '"NaN"'),
        ("-Infinity", '"-Infinity"'),
        (r'"\\u0000 1E+999999"', r'"\\u0000 1E+999999"'),
    ],
)
def test_weights_keep_their_digits(written, sent):
    [claim] = claims(with_evidence(f'[{{"weight": {written}}}]'))
    assert claim["evidence"] == f'[{{"weight": {sent}}}]'


@pytest.mark.parametrize("literal", [r'["\u0000"]', r'["\ud800"]', "[1e200000]", "[1e-20000]"])
def test_evidence_that_would_abort_copy_is_unreadable(literal):
    [row] = rows(with_evidence(literal))
    assert isinstance(row, Unreadable)
    assert row.reason.startswith("evidence ")


def test_scores_round_down_in_decimal():
    probabilities = [f"{n / 100}" for n in range(101)]
    assert read_values("confidence_score", *probabilities, score_scale=1) == list(range(101))
    odd = ["0,879", "0." + "9" * 40, "6e-05", "1.001", "-0.001", "87%"]
    assert read_values("confidence_score", *odd, score_scale=1) == [87, 99, 0, 101, -1, 87]


def test_scores_out_of_100():
    cells = ["87.0", "79,9", " 50 % ", "100.2", "1", "0"]
    assert read_values("confidence_score", *cells) == [87, 79, 50, 101, 1, 0]
    assert read_values("confidence_score", "0.87", "1", score_scale=100) == [0, 1]
    assert read_values("confidence_score", "0", "0.0") == [0, 0]


@pytest.mark.parametrize(
    ("field", "cells", "message"),
    [
        ("confidence_score", [90, "0.87"], r"line 3: confidence_score '0\.87'.*--score-scale 1"),
        ("confidence_score", [0, 1, 1], r"line 3: confidence_score '1'.*--score-scale"),
        ("last_reviewed", ["2026-01-01", "03/04/2026"], r"line 3: .*'03/04/2026'.*--date-order"),
        ("last_reviewed", ["3/4/26", "25/4/26", "4/25/26"], r"line 2: .*both.*--date-order"),
    ],
)
def test_doubt_stops_the_file_before_its_first_row(field, cells, message):
    with pytest.raises(BadInput, match=message):
        opened(with_values(field, *cells))


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-04-25T14:30:00Z",
        "2026-04-25 14:30:00+00",
        "2026-04-25 14:30:00 UTC",
        "2026/4/25 14:30",
        "25.04.2026 14:30",
        "25/04/26 14:30",
        "4/25/2026 2:30:00\u202fPM",
        "25-Apr-26 14:30",
        "April 25th, 2026 at 2:30 p.m.",
        "Sat, 25 Apr 2026 14:30:00 +0000",
        "46137,6041666667",
        "1777127400000",
    ],
)
def test_spellings_of_a_time(spelling):
    assert read_values("last_reviewed", spelling) == ["2026-04-25T14:30:00+00:00"]


def test_date_order_and_zone():
    def days(*cells, **options):
        return [each[:10] for each in read_values("last_reviewed", *cells, **options)]

    assert days("03/04/2026", date_order="mdy") == ["2026-03-04"]
    assert days("03/04/2026", date_order="dmy") == ["2026-04-03"]
    assert days("03/04/2026", "25/04/2026") == ["2026-04-03", "2026-04-25"]
    assert days("04/04/2026") == ["2026-04-04"]
    assert read_values(
        "last_reviewed", "2026-07-01 09:00", "2026-07-01 09:00Z", timezone="Europe/Paris"
    ) == ["2026-07-01T09:00:00+02:00", "2026-07-01T09:00:00+00:00"]


@pytest.mark.parametrize(
    ("field", "cell"),
    [
        *(("last_reviewed", each) for each in ("now", "2026-02-30", "2026", "1 May 2026 9:00 CST")),
        ("last_reviewed", "2026-01-01T00:00+23:00"),
        ("requires_review", "maybe"),
        ("confidence_score", "1e5000"),
        ("confidence_score", "True"),
    ],
)
def test_a_value_of_the_wrong_type_is_named(field, cell):
    [row] = rows(with_values(field, cell))
    assert row.reason.startswith(f"{field} {cell!r} ")


def test_booleans():
    cells = ["TRUE", " no", "1", "f", ""]
    assert read_values("requires_review", *cells) == [True, False, True, False, None]


def test_own_columns_are_kept_and_others_reported():
    table = {
        "id": "bigint",
        "Price": "numeric(9,2)",
        "seen": "date",
        "stock": "integer",
        "note": "text",
        "claimed_score": "integer",
    }
    own = {"price": "1.234,50", "Seen": "25.4.2026", "stock": "3.0", "note": "NA"}
    with opened(as_csv([link(**own, claimed_score=1, colour="red")]), table) as file:
        assert file.fields[-5:] == ("context", "Price", "seen", "stock", "note")
        assert file.ignored_columns == ["claimed_score", "colour"]
        assert "'colour'" in file.notes[0]
        assert [row.fields for row in file] == expected(
            link(Price="1234.50", seen="2026-04-25T00:00:00+00:00", stock="3", note="NA")
        )


def test_a_key_that_only_a_late_json_row_has_is_reported():
    with opened(as_jsonl([link(), link(colour="red")])) as file:
        assert file.ignored_columns == ["colour"]


def test_two_spellings_that_disagree():
    [row] = rows(as_csv([link(**{"Source ID": "other"})]))
    assert "two values" in row.reason


def test_the_policys_name_for_a_field_is_accepted():
    content = as_csv([link()]).replace("confidence_score", "conf")
    with read_claims(stream(content), KEY, ["conf"], renamed={"confidence_score": "conf"}) as file:
        assert [row.fields for row in file] == expected(link())


def test_options_fit_another_matchers_file():
    [claim] = claims(
        "Left;Right;P;name;year;town;matcher\na;b;0,8;0,5;high;;old\n",
        column_map={"source_id": "left", "Right": "target_id", "confidence_score": "p"},
        score_scale=1,
        signals=["name", "year", "town"],
        defaults={"match_method": "Fuzzy"},
        matcher="new",
    )
    evidence = [{"signal_name": "name", "weight": 0.5}, {"signal_name": "year", "weight": "high"}]
    assert [claim] == expected(
        link("a", target_id="b", confidence_score=80, evidence=evidence, matcher="new")
    )


def test_map_can_swap_the_key():
    [claim] = claims(as_csv([link()]), column_map=dict(zip(KEY, KEY[::-1], strict=True)))
    assert (claim["source_id"], claim["target_id"]) == ("Zoë", "007")


def test_a_missing_tier_is_derived_only_on_request():
    content = "source_id,target_id,confidence_score\n" + "a,b,49\na,b,50\na,b,79\na,b,80\n"
    with opened(content) as file:
        assert all("confidence_tier" not in row.fields for row in file)
        assert "--derive-tier" in file.notes[0]
    tiers = [each["confidence_tier"] for each in claims(content, derive_tier=True)]
    assert tiers == ["SPECULATIVE", "PROBABLE", "PROBABLE", "VERIFIED"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column_map": {"confidence_scor": "x"}}, "Did you mean 'confidence_score'"),
        ({"column_map": {"matcher": "who"}}, "no column 'who'"),
        ({"signals": ["name"]}, "no column 'name'.*--signal"),
        ({"defaults": {"requires_review": "maybe"}}, "neither true nor false"),
        ({"defaults": {"confidence_score": "0.8"}}, "--score-scale"),
        ({"defaults": {"last_reviewed": "03/04/2026"}}, "write it like"),
        ({"timezone": "Mars/Base"}, "--timezone"),
        ({"encoding": "rot13"}, "--encoding"),
        ({"encoding": "idna"}, "--encoding"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(BadInput, match=message):
        read_claims(stream(json.dumps([link()])), KEY, (), ReadOptions(**options))
