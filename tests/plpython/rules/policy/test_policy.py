import base64
import copy
import datetime
import json
import random
from fractions import Fraction

import pytest

from linkgate.plpython.rules.names import is_storable
from linkgate.plpython.rules.policy import PolicyError, parse, split_table_name, table_name
from linkgate.plpython.rules.policy.changes import changes

KEY = base64.b64encode(bytes(range(32))).decode()
FULL = {
    "gate": {"max_claim_age": "1h30m"},
    "tables": {'DB2."My Links"': {"key": ["b", "a"], "columns": {"confidence_score": "conf"}}},
    "calibration": {"margin": 1e-7, "prior": [0.5, 2]},
    "classes": {"standard": {"window": 300}, "legal": {"ceiling": 0.8123}},
    "outcomes": {"indeterminate": ["Not Sure"]},
    "matchers": {"old": {}, "new": {"parents": ["old"], "class": "legal", "roles": ["etl"]}},
    "signals": {"Full Name": {"group": "name"}, "born": {"durable": True}},
    "origins": {"Forum": {"trust": "low"}},
    "federation": {"sites": {"london": {"public_key": KEY}}},
    "records": {"moma": {"table": "s.t", "id": "id", "fields": ["a"], "url": "http://m/{id}"}},
}


def problems(document):
    with pytest.raises(PolicyError) as caught:
        parse(document)
    return caught.value.problems


def through_jsonb(document):
    """jsonb keeps neither the order of keys nor the spelling of numbers."""
    text = json.dumps(document).replace("1e-07", "0.0000001")
    return json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs)))


def test_values_are_typed_and_exact():
    policy = parse(FULL)
    assert (policy.gate.max_claim_age, policy.evidence.stale) == (5400, 90 * 86400)
    assert policy.calibration.margin == Fraction(1, 10**7)
    assert policy.calibration.prior == (Fraction(1, 2), 2)
    high = policy.classes["high"]
    assert (high.relax_rate, high.ceiling, high.max_relax_per_day) == (Fraction(1, 50), 9500, 100)
    assert policy.federation.sites == {"london": bytes(range(32))}
    assert policy.signals["fullname"].group == "name"
    table = policy.tables['db2."My Links"']
    assert (table.schema, table.relation, table.key) == ("db2", "My Links", ("b", "a"))
    assert len(table.columns) == 15
    assert (table.columns["confidence_score"], table.columns["link_hold"]) == ("conf", "link_hold")


def test_a_custom_class_has_the_built_in_defaults_of_standard():
    policy = parse(FULL)
    assert (policy.class_of("new").window, policy.class_of("new").ceiling) == (200, 8123)
    assert {policy.class_of(name).window for name in ("old", "NEW", None)} == {300}


def test_outcome_words_ignore_case_and_spacing():
    words = [" YES ", "not\u00a0 sure", "unsure", ""]
    assert list(map(parse(FULL).outcome_of, words)) == ["success", "indeterminate", None, None]


def test_the_document_is_complete_and_survives_jsonb():
    policy = parse(FULL)
    assert policy.document["classes"]["legal"]["tighten_rate"] == 0.8
    assert policy.document["matchers"]["old"]["class"] == "standard"
    again = parse(through_jsonb(policy.document))
    assert again == policy
    assert json.dumps(again.document) == json.dumps(policy.document)


@pytest.mark.parametrize(
    ("text", "parts", "canonical"),
    [
        (" DB2 . Links ", ("db2", "links"), "db2.links"),
        ('"db2"."a.b"', ("db2", "a.b"), 'db2."a.b"'),
        ('s."say ""hi"""', ("s", 'say "hi"'), 's."say ""hi"""'),
        ("S.ÉTÉ$", ("s", "ÉtÉ$"), 's."ÉtÉ$"'),
    ],
)
def test_table_names_are_read_as_sql_reads_them(text, parts, canonical):
    assert split_table_name(text) == split_table_name(canonical) == parts
    assert table_name(*parts) == canonical


@pytest.mark.parametrize("text", ["t", "a.b.c", 'a.""', "a.1b", "a.b c", "a." + "é" * 32, 'a."\0"'])
def test_bad_table_names(text):
    with pytest.raises(ValueError, match=r"schema\.table|63 bytes"):
        split_table_name(text)


def table(**settings):
    return {"tables": {"s.t": {"key": ["id"], **settings}}}


def sites(**keys):
    return {"federation": {"sites": {name: {"public_key": key} for name, key in keys.items()}}}


# fmt: off
MISTAKES = [
    ({"gates": {}}, "gates", "Did you mean gate?"),
    ({"gate": {"score_dorp": 1}}, "gate.score_dorp", "Did you mean score_drop?"),
    ({"calibration": {"window": 9}}, "calibration.window", "belongs under [classes.NAME]"),
    ({"gate": None}, "gate", "not null"),
    ({"gate": {"score_drop": True}}, "gate.score_drop", "not true"),
    ({"gate": {"score_drop": 2.5}}, "gate.score_drop", "whole number"),
    ({"gate": {"min_independent_signals": 1}}, "gate.min_independent_signals", "from 2"),
    ({"gate": {"probable_from": 90}}, "gate.probable_from", "verified_from"),
    ({"gate": {"max_claim_age": 24}}, "gate.max_claim_age", "unit"),
    ({"gate": {"max_claim_age": "1.5h"}}, "gate.max_claim_age", "unit"),
    ({"gate": {"audit": "Durable"}}, "gate.audit", 'Did you mean "durable"?'),
    ({"evidence": {"fresh": "2d"}}, "evidence.fresh", "recent"),
    ({"evidence": {"stale": "2h"}}, "evidence.recent", "stale"),
    ({"calibration": {"bands": [10, 50]}}, "calibration.bands", "starts at 0"),
    ({"calibration": {"bands": [0, 50, 50]}}, "calibration.bands", "ascends"),
    ({"calibration": {"bands": [0, 101]}}, "calibration.bands", "Item 2, 101"),
    ({"calibration": {"margin": float("nan")}}, "calibration.margin", "not nan"),
    ({"calibration": {"min_asymmetry": 1}}, "calibration.min_asymmetry", "over 1"),
    ({"calibration": {"trim": 0.5}}, "calibration.trim", "under 0.5"),
    ({"calibration": {"prior": [1, 0]}}, "calibration.prior", "over 0"),
    ({"calibration": {"min_samples": 51}}, "classes.high.window", "min_samples"),
    ({"calibration": {"min_new": 51}}, "classes.high.window", "min_new"),
    ({"calibration": {"default_class": "hgh"}}, "calibration.default_class", '"high"'),
    ({"classes": {"low": {"relax_rate": 0.1001}}}, "classes.low.relax_rate", "relax_rate to 0.1,"),
    ({"classes": {"x": {"ceiling": 1.0001}}}, "classes.x.ceiling", "to 1"),
    ({"classes": {"x": {"ceiling": 0.12345}}}, "classes.x.ceiling", "four decimals"),
    ({"outcomes": {"partial": ["Y es"]}}, "outcomes.partial", "also in outcomes.success"),
    ({"outcomes": {"success": [1]}}, "outcomes.success", "double quotes"),
    ({"matchers": {"a": {"parents": ["b"]}}}, "matchers.a.parents", "[matchers.b]"),
    ({"matchers": {"a": {"parents": ["b"]}, "b": {"parents": ["a"]}}}, "matchers.a.parents",
     '"a" -> "b" -> "a"'),
    ({"matchers": {"a": {"class": "top"}}}, "matchers.a.class", "not declared"),
    ({"matchers": {"a": {"roles": "etl"}}}, "matchers.a.roles", "square brackets"),
    ({"matchers": {"a\0": {}}}, 'matchers."a\\u0000"', "NUL"),
    ({"signals": {"A b": {}, "ab": {}}}, "signals.ab", "same name"),
    ({"signals": {"a": {"durable": True, "volatile": True}}}, "signals.a.volatile", "both"),
    ({"origins": {"A": {}, "a": {}}}, "origins.a", "same name"),
    ({"tables": {"links": {"key": ["id"]}}}, "tables.links", "schema"),
    ({"tables": {"s": {"t": {"key": ["id"]}}}}, "tables.s", "one pair of quotes"),
    ({"tables": {"linkgate.t": {"key": ["id"]}}}, 'tables."linkgate.t"', "reserved"),
    ({"tables": {"S.t": {"key": ["id"]}, "s.t": {"key": ["id"]}}}, 'tables."s.t"', "second time"),
    ({"tables": {"s.t": {}}}, 'tables."s.t".key', "missing"),
    (table(key=["id", "id"]), 'tables."s.t".key', "different"),
    (table(key=["link_hold"]), 'tables."s.t".key', "holds the field"),
    (table(columns={"evidence": "matcher"}), 'tables."s.t".columns.evidence', "already holds"),
    (sites(a=KEY[4:]), "federation.sites.a.public_key", "32 bytes"),
    (sites(a="é"), "federation.sites.a.public_key", "base64"),
    (sites(a=KEY, b=KEY), "federation.sites.b.public_key", "also the key"),
]
# fmt: on


@pytest.mark.parametrize(("document", "key", "words"), MISTAKES)
def test_a_mistake_is_reported_once_at_its_key(document, key, words):
    (problem,) = problems(document)
    assert problem.key == key
    assert words in str(problem)
    assert problem.suggestion


def test_every_mistake_is_listed_whatever_the_order_of_keys():
    document = {
        "gate": {"x": 1, "y": 2, "score_drop": 0},
        "classes": {"low": {"relax_rate": 1}},
        "matchers": {"a": {"parents": ["a"]}, "b": {"parents": ["b", "c"]}},
    }
    assert len(problems(document)) == 7
    assert problems(through_jsonb(document)) == problems(document)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_any_document_gives_a_policy_or_storable_problems():
    odd = [None, True, 0, -1, 1, 60, 0.5, 5e-324, 1e308, 10**5000, float("inf"), "", " ", "\0"]
    odd += ["\ud800", "low", "old", "9" * 5000 + "h", "2h", [], [[]], ["old"], [None], {}, {1: 2}]
    odd += [{"key": ["a"]}, datetime.date(2026, 1, 1)]
    rng, base, accepted = random.Random(1), parse(FULL), 0
    for _ in range(1200):
        document = copy.deepcopy(base.document)
        for parent, key in rng.sample(list(places(document)), rng.choice([1, 1, 3])):
            if isinstance(parent, dict) and rng.random() < 0.2:
                parent[rng.choice(odd[:19])] = parent.pop(key)
            else:
                parent[key] = copy.deepcopy(rng.choice(odd))
        try:
            policy = parse(document)
        except PolicyError as error:
            report = str(error)
        else:
            accepted += 1
            assert parse(through_jsonb(policy.document)) == policy
            assert bool(changes(base, policy)) == (policy.document != base.document)
            continue
        assert is_storable(report)
    assert accepted > 20
    assert all(problems(value) for value in odd if not isinstance(value, dict))
