"""bench.quality, on synthetic claims."""

import json

import pytest
from click.testing import CliRunner

from bench.quality import datasets, peer
from bench.quality.__main__ import main
from tests.support.links import pair


@pytest.fixture
def claims(tmp_path):
    cases = [("a", "x", 90, "success"), ("a", "y", 85, "success"), ("b", "y", 80, "failure")]
    cases += [("c", "z", 70, "partial"), ("d", "w", 60, "failure")]
    rows = "".join(f"{source},{target},{word}\n" for source, target, _, word in cases)
    (tmp_path / "few.outcomes.csv").write_text(f"source_id,target_id,outcome\n{rows}")
    path = tmp_path / "few.matcher.jsonl"
    path.write_text("".join(json.dumps(pair(*case[:3])) + "\n" for case in cases))
    return path


def test_the_peer_takes_the_best_threshold(claims):
    dataset = datasets.read(claims, claims.with_name("few.outcomes.csv"))
    assert peer.best_first(dataset) == (2 / 3, 0)
    assert dataset.mark([("a", "x"), ("b", "y"), ("c", "z")]) == (0.5, 1)


def test_labels_lift_the_published_table_above_the_peer():
    words = ["--synthetic", "1", "--records", "300", "--seeds", "1", "--sheets", "2", "--json"]
    (found,) = json.loads(CliRunner().invoke(main, words, catch_exceptions=False).stdout)
    assert found["no_labels"]["f1"] <= found["peer"]["f1"] < found["seeds"][0]["f1"]


@pytest.mark.parametrize(
    ("outcomes", "complaint"),
    [
        ("left,right\na,x\n", "source_id"),
        ("source_id,target_id,outcome\nb,y,success\n", "Give ('a', 'x') one"),
    ],
)
def test_claims_without_their_outcomes_are_refused(claims, outcomes, complaint):
    claims.with_name("few.outcomes.csv").write_text(outcomes)
    done = CliRunner().invoke(main, [str(claims)])
    assert (done.exit_code, complaint in done.stderr) == (1, True)
