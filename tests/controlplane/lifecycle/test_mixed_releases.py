"""A package of one release, used on a database of another."""

import pytest

from linkgate.database import scalar
from linkgate.errors import Refused
from linkgate.lifecycle.install import install
from linkgate.lifecycle.takeover import SKIPPED_IDS, take_over
from linkgate.lifecycle.uninstall import uninstall
from linkgate.policy.file import starter_policy
from tests.controlplane.lifecycle.releases import make_newer, other_release
from tests.support.links import claim, deploy, insert

LAST_ID = "SELECT last_value FROM linkgate.event_ids"


def add_a_policy_key(sql, python):
    with (python / "jobs" / "deploy" / "policy.py").open("a") as file:
        file.write(
            "\n_append = lineage.append\n"
            "def _with_novelty(db, kind, body, *rest, **more):\n"
            "    if kind == 'policy':\n"
            "        body = {**body, 'document': {**body['document'], 'novelty': 1}}\n"
            "    return _append(db, kind, body, *rest, **more)\n"
            "lineage.append = _with_novelty\n"
        )
    with (python / "store" / "policies.py").open("a") as file:
        file.write(
            "\n_parse = parse\n"
            "def parse(document):\n"
            "    return _parse({k: v for k, v in document.items() if k != 'novelty'})\n"
        )


def test_an_older_package_changes_nothing(db, tmp_path):
    with other_release(tmp_path, "99.0"):
        install(db)
    before = scalar(db, LAST_ID)
    for command in (take_over, uninstall):
        with pytest.raises(Refused, match=r"newer or different linkgate \(99\.0\)"):
            command(db)
    assert scalar(db, LAST_ID) == before
    assert insert(db, claim(1), claim(2, 10)) == 1


def test_a_takeover_upgrades_nothing(db, tmp_path):
    with other_release(tmp_path, "99.0", make_newer):
        taken = take_over(db)
    assert (taken.next_event_id > SKIPPED_IDS, taken.audit_problem) == (True, None)
    assert scalar(db, "SELECT to_regclass('linkgate.novelty')") is None


def test_an_older_package_says_why_it_cannot_read_a_policy(db, cli, tmp_path):
    with other_release(tmp_path, "99.0", add_a_policy_key):
        install(db)
    deploy(db, gate={"score_drop": 15})
    verified = cli("verify")
    assert verified.exit_code == 1
    assert 'linkgate "99.0", which is newer' in verified.output
    (tmp_path / "policy.toml").write_text(starter_policy())
    planned = cli("policy", "plan", tmp_path / "policy.toml")
    assert (planned.exit_code, "upgrade the package" in planned.output) == (1, True)
