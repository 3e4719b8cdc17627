import io
import json
import logging

import pytest

from linkgate.errors import BadInput
from linkgate.files import PublishedLink, ReadOptions, Skipped, read_outcomes, write_sssom
from tests.controlplane.files.samples import (
    KEY,
    as_csv,
    as_jsonl,
    claims,
    link,
    opened,
    rows,
    stream,
)

HEADER = """\
# curie_map:
#   a: https://example.org/a/
#   b: https://example.org/b/
# mapping_tool: "synthetic, v2"
subject_id\tpredicate_id\tpredicate_modifier\tobject_id\tmapping_justification\tconfidence\t\
similarity_score
"""
CURIE_MAP = {"a": "https://example.org/a/", "b": "https://example.org/b/"}


def mapping(predicate="skos:exactMatch", modifier="", target="b:1", confidence="0.58"):
    return f"a:1\t{predicate}\t{modifier}\t{target}\tsemapv:LexicalMatching\t{confidence}\t0.99\n"


def test_a_mapping_becomes_a_claim():
    assert claims(HEADER + mapping()) == [
        {
            "source_id": "a:1",
            "target_id": "b:1",
            "confidence_score": 58,
            "confidence_tier": "PROBABLE",
            "evidence": json.dumps([{"signal_name": "semapv:LexicalMatching", "weight": 1}]),
            "match_method": "fuzzy",
            "matcher": "synthetic, v2",
        }
    ]


def test_missing_confidence_is_no_score_until_the_user_gives_one():
    content = HEADER + mapping(confidence="") + mapping()
    assert [each.get("confidence_score") for each in claims(content)] == [None, 58]
    filled = claims(content, defaults={"confidence_score": "85"})
    assert [(each["confidence_score"], each["confidence_tier"]) for each in filled] == [
        (85, "VERIFIED"),
        (58, "PROBABLE"),
    ]
    with opened(content.replace("\tconfidence", "\tother")) as file:
        assert "No column holds confidence_score" in file.notes[0]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (mapping(modifier="Not"), "negated"),
        (mapping(modifier="NOT."), "negated"),
        (mapping(target="sssom:NoTermFound"), "NoTermFound"),
        (mapping("skos:closeMatch"), "skos:closeMatch is not an exact match"),
    ],
)
@pytest.mark.parametrize(
    "options", [{}, {"column_map": {"confidence_score": "similarity_score"}, "score_scale": 1}]
)
def test_rows_that_are_not_links(row, reason, options):
    skipped, kept = rows(HEADER + row + mapping("owl:equivalentClass"), **options)
    assert isinstance(skipped, Skipped)
    assert (skipped.line, kept.fields["source_id"]) == (6, "a:1")
    assert reason in skipped.reason


def test_the_sssom_package_accepts_an_export(tmp_path, caplog):
    from sssom.parsers import parse_sssom_table
    from sssom.validators import validate

    links = [
        PublishedLink("a:007", "https://example.org/b/1", 100, "VERIFIED"),
        PublishedLink('=Zoë\t"x"|y', 12, 57, "PROBABLE", requires_review=True),
    ]
    path = tmp_path / "links.sssom.tsv"
    with path.open("w") as out:
        assert write_sssom(links, out, CURIE_MAP, subject_prefix="a", object_prefix="b") == 2

    parsed = parse_sssom_table(path)
    assert not any(report.results for report in validate(parsed).values())
    # The parser only logs bad metadata and dropped rows. Its strict mode refuses good metadata.
    assert [each.message for each in caplog.records if each.levelno >= logging.WARNING] == []
    pairs = {("a:007", "b:1", 100), ("a:=Zo%C3%AB%09%22x%22%7Cy", "b:12", 57)}
    theirs = parsed.df.itertuples()
    assert {(m.subject_id, m.object_id, round(m.confidence * 100)) for m in theirs} == pairs
    ours = claims(path.read_text())
    assert {(c["source_id"], c["target_id"], c["confidence_score"]) for c in ours} == {
        (link.subject_id, str(link.object_id), link.confidence_score) for link in links
    }
    assert [each.get("requires_review") for each in ours] == [None, True]


@pytest.mark.parametrize(
    ("curie_map", "message"),
    [
        (CURIE_MAP, "'c:1' has no prefix"),
        ({"skos": "https://example.org/"}, "reserves"),
        ({"xsd": "https://example.org/"}, "reserves"),
        ({"linkml": "https://example.org/"}, "reserves"),
        ({"a b": "https://example.org/"}, "not a prefix"),
    ],
)
def test_a_refused_export_writes_nothing(curie_map, message):
    out = io.StringIO()
    links = [PublishedLink("a:1", each, 90, "VERIFIED") for each in ("b:1", "c:1")]
    with pytest.raises(BadInput, match=message):
        write_sssom(links, out, curie_map)
    assert not out.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        {"column_map": {"source_id": "subject_id", "target_id": "object_id"}},
        {"column_map": {"context": "predicate_modifier", "match_method": "predicate_id"}},
        {"column_map": {"predicate_modifier": "confidence", "evidence": "similarity_score"}},
        {"column_map": {"confidence_score": "similarity_score", "evidence": "confidence"}},
        {"signals": ["confidence"], "defaults": {"confidence_score": "100%"}},
    ],
    ids=str,
)
def test_no_option_turns_the_safeguards_off(options):
    content = HEADER + mapping(modifier="Not", confidence="")
    content += mapping("skos:broadMatch", confidence="")
    assert all(isinstance(row, Skipped) for row in rows(content, score_scale=1, **options))


def test_a_default_outcome_is_not_given_to_a_negated_mapping():
    content = stream(HEADER + mapping(modifier="Not") + mapping(target="b:2"))
    with read_outcomes(content, KEY, ReadOptions(defaults={"outcome": "yes"})) as file:
        negated, asserted = file
    assert isinstance(negated, Skipped)
    assert asserted.key == {"source_id": "a:1", "target_id": "b:2"}


def test_claims_keyed_by_a_triple_are_not_sssom():
    key = ("subject_id", "predicate_id", "object_id")
    [claim] = claims(as_csv([link(**dict.fromkeys(key, "x"))]), key=key)
    assert (claim["predicate_id"], claim["confidence_score"]) == ("x", 87)


@pytest.mark.parametrize("blank", ["nan", "NaN", "NA"])
def test_a_data_frames_blanks(blank):
    assert claims(HEADER + mapping(modifier=blank)) == claims(HEADER + mapping())


def test_a_tool_may_be_named_by_its_id():
    of_the_set = HEADER.replace('mapping_tool: "synthetic, v2"', "mapping_tool_id: tools:1")
    assert claims(of_the_set + mapping())[0]["matcher"] == "tools:1"
    of_the_row = of_the_set.replace("similarity_score", "mapping_tool_id")
    assert claims(of_the_row + mapping().replace("0.99", "tools:2"))[0]["matcher"] == "tools:2"


def test_the_sets_confidence_gets_a_notice():
    with opened("# mapping_set_confidence: 0.4\n" + HEADER + mapping()) as file:
        assert "mapping_set_confidence, 0.4, changes no score" in file.notes[0]
        assert [row.fields["confidence_score"] for row in file] == [58]


def test_json_from_the_sssom_package_reads_like_its_tsv(tmp_path):
    from sssom.parsers import parse_sssom_table
    from sssom.writers import write_json

    path, out = tmp_path / "set.sssom.tsv", io.StringIO()
    path.write_text(HEADER + mapping() + mapping(target="b:2", confidence=""))
    write_json(parse_sssom_table(path), out)
    assert claims(out.getvalue()) == claims(path.read_text())


MAPPING = {"subject_id": "a:1", "predicate_id": "owl:sameAs", "object_id": "b:1", "confidence": 0.7}


@pytest.mark.parametrize("indent", [None, 1])
def test_json_metadata_may_follow_many_mappings(indent):
    found = claims(json.dumps({"mappings": [MAPPING] * 2000, "mapping_tool": "t"}, indent=indent))
    assert [each["matcher"] for each in found] == ["t"] * 2000
    assert claims(json.dumps({"mapping_set_id": "a:set", "mappings": []}, indent=indent)) == []


@pytest.mark.parametrize("end", ["", "]", ", oops]}", "]}{}"])
def test_a_damaged_json_set_stops(end):
    with pytest.raises(BadInput, match="line 2"):
        opened('{"mappings": [\n' + json.dumps(MAPPING) + end)


def test_a_column_called_mappings_does_not_make_a_set():
    assert len(claims(as_jsonl([link(mappings=[{"a": 1}]), link(mappings=[])]))) == 2


def test_an_exported_id_that_was_edited_is_read_as_edited():
    out = io.StringIO()
    write_sssom([PublishedLink("x y", "b:1", 70, "PROBABLE")], out, CURIE_MAP, subject_prefix="a")
    assert claims(out.getvalue())[0]["source_id"] == "x y"
    assert claims(out.getvalue().replace("a:x%20y", "a:z"))[0]["source_id"] == "a:z"
