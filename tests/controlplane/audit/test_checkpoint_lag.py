import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from linkgate.audit.checkpoints import Checkpoint, write_checkpoint
from linkgate.audit.sealing import seal
from linkgate.database import scalar
from tests.support.links import claim, insert


@pytest.fixture
def folder(db, signing_key, tmp_path):
    seal(db)
    return write_checkpoint(db, signing_key, tmp_path / "signed").path.parent


def lag(cli, folder, *options):
    found = json.loads(cli("status", "--json", "--checkpoint", folder, *options).stdout)
    return found["unsigned_events"], found["checkpoint_lag_seconds"] > 0, found["warnings"]


def gauges(cli, *options):
    families = text_string_to_metric_families(cli("status", "--prometheus", *options).stdout)
    return {sample.name: sample.value for family in families for sample in family.samples}


def test_it_shows_when_checkpoints_stop_though_seals_go_on(db, cli, folder, signing_key):
    impatient = ("--max-checkpoint-lag", 0)
    assert lag(cli, folder, *impatient) == (0, False, []), "an idle database needs no checkpoint"
    insert(db, claim(1), claim(2))
    assert lag(cli, folder) == (2, True, [])
    seal(db)
    assert lag(cli, folder) == (2, True, [])
    assert lag(cli, folder, *impatient)[2][0].startswith("Checkpoints have stopped")
    assert "2 events unsigned" in cli("status", "--checkpoint", folder).stdout
    found = gauges(cli, "--checkpoint", folder)
    assert found["linkgate_checkpoint_lag_seconds"] > found["linkgate_seal_lag_seconds"] == 0
    assert found["linkgate_unsigned_events"] == 2

    write_checkpoint(db, signing_key, folder)
    assert lag(cli, folder, *impatient) == (0, False, [])


def test_without_the_folder_it_claims_nothing(cli):
    assert "not checked: give --checkpoint" in cli("status").stdout
    assert "linkgate_checkpoint_lag_seconds" not in gauges(cli)


@pytest.mark.parametrize("cause", ["holds no checkpoint", "is not a checkpoint", "No seal here"])
def test_a_lost_damaged_or_foreign_checkpoint_signs_nothing(db, cli, folder, signing_key, cause):
    events = scalar(db, "SELECT count(*) FROM linkgate.lineage")
    (file,) = folder.glob("*.checkpoint")
    if cause == "holds no checkpoint":
        file.unlink()
    else:
        foreign = Checkpoint.sign(signing_key, events, bytes(32)).note
        file.write_text(str(foreign) if cause == "No seal here" else "?", "utf-8")
    unsigned, is_late, (warning,) = lag(cli, folder)
    assert (unsigned, is_late, cause in warning) == (events, True, True)
