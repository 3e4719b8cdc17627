import json
import random

import pytest

from linkgate.plpython.rules.evidence.reader import MAX_BYTES, seconds_since_epoch
from linkgate.plpython.rules.names import is_storable
from tests.support.signals import DAY, NOW, WEIGHER, seen, signal, weigh, weigher


def with_field(field):
    return f'[{{"signal_name": "a", "weight": 1}}, {{"signal_name": "b", "weight": 1, {field}}}]'


def errors(text):
    return WEIGHER.weigh(text, NOW).errors


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (None, "evidence: is missing"),
        ("null", "evidence: must be an array of signals, not null"),
        ('{"signal_name": "a", "weight": 1}', "evidence: must be an array of signals, not an obj"),
        ('"[]"', "evidence: must be an array"),
        ("", "evidence: is not JSON"),
        (with_field('"x": 1') + "]", "evidence: is not JSON"),
        ("[[]]", "evidence[0]: must be an object"),
        ('[{"weight": 1}]', "evidence[0].signal_name: is missing"),
        (with_field('"x": "\\u0000", "x": 1'), "evidence: holds a NUL"),
    ],
)
def test_evidence_of_the_wrong_shape(text, start):
    weighing = WEIGHER.weigh(text, NOW)
    (error,) = weighing.errors
    assert error.startswith(start)
    assert (weighing.empty, weighing.corroborated) == (False, False)
    assessment = WEIGHER.assessment(text, NOW, "negligible")
    assert [assessment[key] for key in ("level", "action", "errors")] == [
        "unknown",
        "abstain",
        [error],
    ]


BAD_VALUES = {
    "weight": ["true", '"1"', "null", "[1]", "1e5000", "1" + "0" * 5000, "NaN", "-Infinity"],
    "signal_name": ['""', '" \\t\\u00a0"', "1", '["b", null, null]', '"\\u0000"', '"\ud800"'],
    "source": ['"guess"', '""', "false", "{}"],
    "origin": ['""', "0", "[]"],
    "derived_from": ['"a"', "[1]", '[""]', '["B"]', json.dumps(["a"] * 257)],
    "inference_steps": ["0", "1.5", "true", '"1"', "1e5000"],
    "compacted": ["1", '"false"'],
    "note": ['[{"\\udc00": 1}]', '"\\ud83d"', '"\\ud83d\\\\\\ude00"', '"\\\\\\u0000"'],
    "observed_at": [
        "1800000000",
        '"2027-01-15T08:05:01Z"',
        '"2027-01-16"',
        '"2026-01-01T08:00:00"',
        '"2026-02-30"',
        '"0000-01-01"',
        '"20260101"',
        '"2026-W01-1"',
        '"2026-01-01T24:00:00Z"',
        '"2026-01-01T00:00:00+00:60"',
        '"2026-01-01\\n"',
    ],
}


@pytest.mark.parametrize("field", BAD_VALUES)
def test_a_bad_field_is_named_with_its_position(field):
    for value in BAD_VALUES[field]:
        (error,) = errors(with_field(f'"{field}": {value}'))
        assert error.startswith(f"evidence[1].{field}: "), value
        assert is_storable(error)


@pytest.mark.parametrize(
    "field",
    [
        '"source": null, "observed_at": null, "origin": null',
        '"derived_from": null, "inference_steps": null, "compacted": null',
        '"weight": "overwritten", "weight": 2',
        '"note": "\\\\u0000 \\ud83d\\uDE00 é"',
        '"note": 1' + "0" * 5000,
        '"note": "\\\\\\"' + "[,{" * 300 + '"',
        '"note": ' + json.dumps(list(range(300))),
    ],
    ids=lambda field: field[:30],
)
def test_what_is_unusual_but_valid(field):
    for text in (with_field(field), f"\n {with_field(field)} "):
        weighing = WEIGHER.weigh(text, NOW)
        assert (weighing.errors, weighing.level, weighing.corroborated) == ((), "moderate", True)


def test_empty_evidence_is_no_error():
    weighing = WEIGHER.weigh("[ ]", NOW)
    assert (weighing.empty, weighing.errors, weighing.level) == (True, (), "unknown")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2027-01-15T08:00:00Z", NOW),
        ("2027-01-15t02:30:00.250000000-05:30", NOW + 0.25),
        ("2027-01-15 07:59:60z", NOW),
        ("2027-01-15", NOW - 8 * 3600),
        ("0001-01-01T00:00:00+01:00", -62135600400),
    ],
)
def test_moments(text, seconds):
    assert seconds_since_epoch(text) == seconds


def test_each_limit_is_exact_and_named():
    assert not weigh(*[signal("a")] * 256).errors
    assert weigh(*[signal("a")] * 257).errors == ("evidence: is over the limit of 256 signals",)
    assert not errors(with_field('"x": ' + "[" * 30 + "]" * 30))
    for depth in (31, 100_000):
        assert "limit of 32 levels" in errors(with_field('"x": ' + "[" * depth + "]" * depth))[0]
    room = MAX_BYTES - len(with_field('"x": ""'))
    assert not errors(with_field(f'"x": "{"a" * room}"'))
    assert "limit of 1 MB" in errors(with_field(f'"x": "é{"a" * (room - 1)}"'))[0]


DEEP = '{"":' * 33 + "0" + "}" * 33


@pytest.mark.parametrize(
    "text",
    [
        *(with_field(f'"{field}": {DEEP}') for field in ("x", *BAD_VALUES)),
        with_field(f'"source": "inference", "x": {DEEP}'),
        DEEP,
        f"[{DEEP}]",
        "[" * 512,
    ],
    ids=lambda text: text[68:85],
)
def test_a_short_text_is_held_to_the_limit_of_depth_wherever_it_nests(text):
    assert errors(text) == ("evidence: is nested over the limit of 32 levels",)


def test_errors_are_few_and_short():
    found = weigh(*[signal("a", "\x1b" * 500, "z" * 500)] * 256).errors
    assert (len(found), found[-1]) == (21, "evidence: and 492 more errors")
    assert all(len(error) < 300 and error.isprintable() for error in found)


def test_any_text_is_weighed_and_the_short_way_agrees_with_the_analysis():
    values = {
        "signal_name": ["a", "B", "b", "born", "gallery", "surname", "full_name", "50%"],
        "weight": [0.1, 0.2, 0.3, 1, 2, 0, -0.1, -0.3, 1e308],
        "source": ["direct_observation", "persistent_memory", "model_knowledge", "inference"],
        "observed_at": [seen("", age=age)["observed_at"] for age in (0, DAY, 9 * DAY, 99 * DAY)],
        "origin": ["o", "p", "web forum"],
        "derived_from": [["a"], ["born"]],
        "compacted": [True],
    }
    shares = {"signal_name": 1, "weight": 1, "derived_from": 0.04, "compacted": 0.04}
    scraps = [*'[]{},:"\\\0\ud800é', "\\u0000", "null", "true", "e999", "-", ""]
    rng, valid = random.Random(3), 0
    all_scales = [WEIGHER, weigher(3, distinct_origins=True, unsourced="low")]
    for _ in range(3000):
        items = [
            {
                key: rng.choice(each)
                for key, each in values.items()
                if rng.random() < shares.get(key, 0.5)
            }
            for _ in range(rng.randint(1, 5))
        ]
        if rng.random() < 0.15:
            items[-1][rng.choice(list(values))] = rng.choice([None, True, 1, "", "a", [], {}])
        text = json.dumps(items)
        if rng.random() < 0.25:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(scraps) + text[at + rng.randrange(3) :]
        on = rng.choice(all_scales)
        # Leading space is valid JSON that only the analysis takes.
        short, full = on.weigh(text, NOW), on.weigh(" " + text, NOW)
        assert (short.level, short.corroborated) == (full.level, full.corroborated), text
        assert len(short.errors) == len(full.errors), text
        assessment = on.assessment(text, NOW, rng.choice(["negligible", "moderate", "serious"]))
        assert is_storable(json.dumps(assessment, ensure_ascii=False))
        assert "%" not in assessment["wording"]
        passes = assessment["action"] in ("proceed", "caveat")
        assert bool(assessment["to_earn"]) != (passes and short.corroborated), text
        valid += not short.errors
    assert 1500 < valid < 2800


def test_bare_signals_as_jsonb_prints_them_agree_with_the_analysis():
    names = ["a", "A ", "b", "_", "full_name", "Surname", " ", "", "é", 'q\\"', "x" * 101]
    weights = ["0.5", "1", "12.25", "0.001", "0", "0.0", "-0.4", "-9", "01", "1.", "1e999"]
    weights += ["0." + "0" * 400 + "1", "9" * 400]
    all_scales = [WEIGHER, weigher(3), weigher(unsourced="low"), weigher(unsourced="unknown")]
    rng, corroborated = random.Random(4), 0
    for _ in range(3000):
        usual = rng.choice([4, 4, 99])
        signals = [
            f'{{"weight": {rng.choice(weights[:usual])}, '
            f'"signal_name": "{rng.choice(names[: usual + 2])}"}}'
            for _ in range(rng.choice([1, 2, 2, 3, 4, 33, 257]))
        ]
        text, on = f"[{', '.join(signals)}]", rng.choice(all_scales)
        short, full = on.weigh(text, NOW), on.weigh(" " + text, NOW)
        assert (short[:3], len(short.errors)) == (full[:3], len(full.errors)), text
        corroborated += short.corroborated
    assert corroborated > 400
