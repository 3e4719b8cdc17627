"""What each release wrote, from a synthetic history, is read by this one."""

import json
from pathlib import Path

import pytest

from linkgate.audit.checkpoints import read_checkpoints
from linkgate.audit.notes import read_public_key
from linkgate.audit.verify import verify_file
from linkgate.calibration.federation import read_bundle
from linkgate.lifecycle import scripts
from linkgate.plpython.rules.calibration import bundles
from linkgate.policy.file import read_policy

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_its_migrations_are_unchanged(release):
    """`install` refuses a database whose migrations differ, even in a comment."""
    pinned = json.loads((release / "migrations.json").read_text())
    assert pinned.items() <= {each.name: each.hash for each in scripts.migrations()}.items()


def test_its_export_verifies_against_its_checkpoint(release):
    key = read_public_key(release / "audit.key.pub")
    checkpoints = read_checkpoints(release / "log.checkpoint", key)
    result = verify_file(release / "lineage.jsonl.gz", checkpoints)
    assert (result.problems, result.notes, result.checkpoints) == ([], [], 1)
    assert min(result.scores, result.factors, result.audit_rows) > 0


def test_its_policy_accepts_its_bundle(release):
    bundle = read_bundle(release / "bundle.json")
    bundles.check(read_policy(release / "policy.toml"), bundle, bundles.Position(), False)
    assert bundle.payload["pairs"]
