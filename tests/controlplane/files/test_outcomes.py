import pytest

from linkgate.errors import BadInput
from linkgate.files import ReadOptions, Skipped, read_outcomes
from tests.controlplane.files.samples import KEY, stream


def outcomes(content, trial=False, **options):
    with read_outcomes(stream(content), KEY, ReadOptions(**options), trial=trial) as file:
        return list(file)


def test_a_half_finished_review_sheet():
    done, blank, keyless = outcomes(
        "Spot check\n"
        "Source ID;Target ID;Matcher;Confidence score;At;Outcome\n"
        "'007;b;names;0,87;25.04.2026; Same  Person \n"
        "c;d;names;0,5;not yet;\n"
        ";d;names;0,5;;yes\n"
    )
    assert done.key == {"source_id": "007", "target_id": "b"}
    assert (done.line, done.outcome, done.matcher) == (3, "same person", "names")
    assert (done.at, done.confidence_score) == ("2026-04-25T00:00:00+00:00", None)
    assert isinstance(blank, Skipped)
    assert "source_id is missing" in keyless.reason


def test_json_false_is_an_outcome():
    [row] = outcomes('{"source_id": 0, "target_id": 2, "outcome": false}')
    assert (row.key, row.outcome, row.at) == ({"source_id": "0", "target_id": "2"}, "false", None)


TRIAL = "source_id,target_id,outcome,confidence_score,context\n"


def test_a_trial():
    content = TRIAL + "a,b,yes,0.29,prints\na,c,no,,\na,d,no,1.5,\n"
    good, unscored, too_high = outcomes(content, trial=True, matcher="v2", score_scale=1)
    assert (good.matcher, good.confidence_score, good.context) == ("v2", 29, "prints")
    assert "confidence_score is missing" in unscored.reason
    assert "150 is not from 0 to 100" in too_high.reason


@pytest.mark.parametrize(
    ("content", "trial", "message"),
    [
        ("source_id,target_id,verdict\na,b,yes\n", False, "--map outcome=COLUMN"),
        ("source_id,target_id,outcome,at\na,b,yes,03/04/2026\n", False, "--date-order"),
        ("source_id,target_id,outcome\na,b,yes\n", True, "--map confidence_score=COLUMN"),
        (TRIAL + "a,b,yes,80,\n", True, "--matcher"),
        (TRIAL + "a,b,yes,0.8,\n", True, "--score-scale"),
    ],
)
def test_what_stops_the_file(content, trial, message):
    with pytest.raises(BadInput, match=message):
        outcomes(content, trial)
