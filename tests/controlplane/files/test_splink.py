import json
import math

import pytest

from linkgate.errors import BadInput
from tests.controlplane.files.samples import FORMATS, as_csv, claims, opened, rows

PAIR = {
    "match_weight": -1.29,
    "match_probability": 0.29,
    "source_dataset_l": "shop",
    "source_dataset_r": "crm",
    "unique_id_l": "007",
    "unique_id_r": 12,
    "bf_code_l": "A",
    "bf_code_r": "B",
    "gamma_name": 2,
    "gamma_town": 1,
    "gamma_born": -1,
}
V5 = PAIR | {"mw_prior": -9, "mw_name": 6, "mw_tf_adj_name": -1, "mw_town": -2, "mw_born": 0}
V4 = PAIR | {"bf_prior": 0.01, "bf_name": 64, "bf_tf_adj_name": 0.5, "bf_town": 0.25, "bf_born": 1}


def without(row, *prefixes):
    return {name: value for name, value in row.items() if not name.startswith(prefixes)}


def weights(claim):
    return {each["signal_name"]: each["weight"] for each in json.loads(claim["evidence"])}


@pytest.mark.parametrize("row", [V4, V5, without(V4, "gamma_")], ids=["4", "5", "no gammas"])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_prediction_becomes_a_claim(row, kind):
    [claim] = claims(FORMATS[kind]([row]))
    assert weights(claim) == {"name": 5, "town": -2}
    assert without(claim, "evidence") == {
        "source_id": "shop:007",
        "target_id": "crm:12",
        "confidence_score": 29,
        "confidence_tier": "SPECULATIVE",
        "match_method": "fuzzy",
        "matcher": "splink",
    }


def test_a_spreadsheets_copy_gives_the_same_claim():
    copy = V5 | {"mw_town": "(2,00)", "unique_id_r": " 12", "match_probability": "\uff10\uff0e29"}
    copy = {name.replace("_", " ").title(): copy[name] for name in reversed(copy)}
    assert claims(as_csv([copy], ";")) == claims(as_csv([V5]))


def test_certainty_has_a_finite_weight():
    [claim] = claims(as_csv([V4 | {"bf_name": math.inf, "bf_town": 0, "match_probability": 1.0}]))
    assert weights(claim) == {"name": 1074, "town": -1075}
    assert (claim["confidence_score"], claim["confidence_tier"]) == (100, "VERIFIED")


def test_a_dedupe_job_has_bare_ids():
    [claim] = claims(as_csv([without(V5, "source_dataset")]), key=["a", "b"], matcher="nightly")
    assert (claim["a"], claim["b"], claim["matcher"]) == ("007", "12", "nightly")


def test_another_id_column():
    content = as_csv([V5]).replace("unique_id", "person")
    with pytest.raises(BadInput, match="--map unique_id_l=COLUMN"):
        opened(content)
    [claim] = claims(content, column_map={"unique_id_l": "person_l", "target_id": "person_r"})
    assert (claim["source_id"], claim["target_id"]) == ("shop:007", "12")


def test_no_weights_names_the_setting():
    with pytest.raises(BadInput, match="retain_intermediate_calculation_columns"):
        opened(as_csv([PAIR]))


def test_bad_rows_stand_alone():
    found = rows(as_csv([V4 | {"bf_town": -1}, V4 | {"source_dataset_l": ""}, V4]))
    assert "bf_town '-1'" in found[0].reason
    assert "source_id is missing" in found[1].reason
    assert found[2].fields["source_id"] == "shop:007"


def test_a_renamed_dataset_column_is_found_and_said():
    content = as_csv([V5]).replace("source_dataset", "system")
    assert claims(content) == claims(as_csv([V5]))
    with opened(content) as file:
        assert "'system_l'" in file.notes[0]
    with opened(as_csv([dict(reversed(V5.items()))]).replace("source_dataset", "system")) as file:
        assert "--map source_dataset_l=COLUMN" in file.notes[0]


def test_ids_are_text_unless_the_key_is_a_number():
    content = as_csv([without(V5, "source_dataset") | {"unique_id_r": "12.0"}])
    assert claims(content)[0]["target_id"] == "12.0"
    assert claims(content, {"target_id": "bigint"})[0]["target_id"] == "12"
