import json
import random
import re

import pytest

from linkgate.plpython.rules.lineage.redaction import Record, is_redaction, read_json
from linkgate.plpython.rules.lineage.remnants import erased_by, marked

KEY = ("left", "right")


def without(id, text, spared=()):
    return Record(KEY, [{"left": id}]).without(text, spared, lambda key: '{"erased": "1.1"}')


@pytest.mark.parametrize(
    ("id", "text", "left"),
    [
        ("m:12", '"m:12, m:123 and xm:12"', '"[erased], m:123 and xm:12"'),
        ("Ann Lee", '["ANN LEE\'s", "a\\nann lee"]', '["[erased]\'s", "a\\n[erased]"]'),
        ("Zoë", '"Zo\\u00eb, n\\u00e9e"', '"[erased], n\\u00e9e"'),
        ("Zoë", '"[\\"Zo\\\\u00eb\\""', '"[\\"[erased]\\""'),
        ("a.c", '["abc", "a.c"]', '["abc", "[erased]"]'),
        ("Ann Lee", '{"Ann Lee": 1.50, "n": 1e400}', '{"[erased]": 1.50, "n": 1e400}'),
        ("weight", '{"weight": 1}', '{"weight": 1}'),
        ("42", '{"note": "42", "score": 42}', '{"note": "42", "score": 42}'),
        ("42", '{"rival": {"left":42,"right":7}}', '{"rival": {"erased": "1.1"}}'),
        ("42", '{"rival": {"left":7,"right":42}}', '{"rival": {"left":7,"right":42}}'),
    ],
)
def test_only_the_id_changes(id, text, left):
    assert without(id, text) == left
    assert is_redaction(read_json(text), read_json(left))


def test_the_gates_words_and_other_records_are_spared():
    body = {"role": "Ann Lee 2", "rival": {"left": "Ann Lee Jr", "right": "x"}, "note": "Ann Lee"}
    body["evidence"] = [{"role": "Ann Lee"}]
    spared = Record(KEY, [{"left": "Ann Lee"}]).spared_in(body)
    left = body | {"note": "[erased]", "evidence": [{"role": "[erased]"}]}
    assert json.loads(without("Ann Lee", json.dumps(body), spared)) == left


def test_the_server_finds_every_spelling_that_is_redacted(db):
    draw = random.Random(7)
    for _ in range(200):
        id = "x" + "".join(draw.choices("aZ9 .:/\\\"'\n\t([{*+?|^$-#&~_%éßİ漢😀", k=4)) + "y"
        text = f"see {id}."
        for _ in range(draw.randint(1, 2)):
            text = json.dumps([text], ensure_ascii=draw.random() < 0.5)
        sieve = Record(KEY, [{"left": id}]).sieve
        assert db.execute("SELECT %s::text ~* %s", [text, sieve]).fetchone() == (True,), id
        assert re.search(r"see \[erased\]\.", without(id, text)), text


@pytest.mark.parametrize(
    "left", [{"a": "x [erased]", "n": 2}, {"a": "y [erased]", "n": 1}, {"a": "x [erased]"}]
)
def test_any_other_change_is_no_redaction(left):
    assert not is_redaction({"a": "x Ann", "n": 1}, left)


@pytest.mark.parametrize("body", ["{}", '{"a":1}', '{"erased_by":3}', '{"erased_by":3,"a":1}'])
def test_a_remnant_names_its_latest_erasure(body):
    assert erased_by(marked(body, 9)) == 9
    assert json.loads(marked(body, 9)) == json.loads(body) | {"erased_by": 9}
