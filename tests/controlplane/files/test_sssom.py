import io
import json
import logging

import pytest

from linkgate.errors import BadInput
from linkgate.files import PublishedLink, Skipped, write_sssom
from tests.controlplane.files.samples import claims, opened, rows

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
    assert {(c["source_id"], c["target_id"], c["confidence_score"]) for c in ours} == pairs


@pytest.mark.parametrize(
    ("curie_map", "message"),
    [
        (CURIE_MAP, "'c:1' has no prefix"),
        ({"skos": "https://example.org/"}, "reserves"),
        ({"a b": "https://example.org/"}, "not a prefix"),
    ],
)
def test_a_refused_export_writes_nothing(curie_map, message):
    out = io.StringIO()
    links = [PublishedLink("a:1", each, 90, "VERIFIED") for each in ("b:1", "c:1")]
    with pytest.raises(BadInput, match=message):
        write_sssom(links, out, curie_map)
    assert not out.getvalue()
