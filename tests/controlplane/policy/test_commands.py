"""The policy commands, as a DBA runs them."""

import json
import subprocess
import tomllib

import pytest
from click.testing import CliRunner

from linkgate.cli import main
from linkgate.database import scalar
from linkgate.policy.file import starter_policy
from linkgate.policy.versions import read_version
from tests.support.links import claim, deploy, submit


def offline(*arguments):
    return CliRunner().invoke(main, ["--dsn", "unreadable", "policy", *map(str, arguments)])


@pytest.fixture
def edited(tmp_path):
    def write(old="", new="", name="policy.toml"):
        assert old in starter_policy()
        path = tmp_path / name
        path.write_text(starter_policy().replace(old, new, 1), "utf-8")
        return path

    return write


def test_init_check_and_diff_need_no_database(tmp_path, edited):
    path = tmp_path / "new.toml"
    assert offline("init", path).exit_code == 0
    assert "Tables: 3" in offline("check", path).stdout
    assert offline("init", "-").stdout == path.read_text()

    path.write_text("[gate]\nscore_drop = 10\n")
    assert offline("init", path).exit_code == 2
    assert path.read_text() == "[gate]\nscore_drop = 10\n"
    assert offline("init", tmp_path / "no" / "folder.toml").exit_code == 2

    looser = edited("score_drop = 20", "score_drop = 30", "looser.toml")
    assert "~ gate.score_drop: 20 -> 30  [amendment" in offline("diff", edited(), looser).stdout
    assert offline("diff", looser, edited()).stdout == "~ gate.score_drop: 30 -> 20\n"


def test_check_names_the_file_the_key_and_a_fix_for_each_mistake(tmp_path):
    path = tmp_path / "bad.toml"
    path.write_text("[gate]\nscore_dorp = 10\nmin_independent_signals = 1\n")
    result = offline("check", path, "--json")
    assert result.exit_code == 2
    first, second = json.loads(result.stdout)["mistakes"]
    assert first.startswith(f"{path}:2: gate.score_dorp")
    assert "score_drop" in first
    assert second.startswith(f"{path}:3: gate.min_independent_signals")


def test_deploy_log_show_and_diff(cli, db, edited):
    assert "Nothing changed" in cli("policy", "deploy", edited(), "-m", "again").stdout
    assert cli("policy", "deploy", edited(), "-m", " ").exit_code == 2

    strict = edited("verified_from = 80", "verified_from = 95  # Größe", "strict.toml")
    result = cli("policy", "deploy", strict, "-m", "Raise the bar")
    assert result.stdout == "~ gate.verified_from: 80 -> 95\nDeployed policy version 2.\n"
    assert submit(db, claim(1, 90))["tier"] == "PROBABLE"
    assert cli("policy", "show").stdout == strict.read_text("utf-8")
    assert tomllib.loads(cli("policy", "show", 1, "--resolved").stdout)["gate"]["max_clock_skew"]

    refused = cli("policy", "deploy", edited(), "-m", "Lower it")
    assert refused.exit_code == 1
    assert "gate.verified_from" in refused.stderr
    assert "--amend" in refused.stderr
    assert cli("policy", "deploy", edited(), "-m", "x", "--amend", "--replaces", 1).exit_code == 1
    assert cli("policy", "deploy", edited(), "-m", "Lower it", "--amend").exit_code == 0

    log = json.loads(cli("policy", "log", "--json").stdout)
    assert [(each["version"], each["amendment"], each["reason"]) for each in log[:2]] == [
        (3, True, "Lower it"),
        (2, False, "Raise the bar"),
    ]
    assert len(cli("policy", "log", "-n", 2).stdout.splitlines()) == 3
    assert "95 -> 80  [amendment" in cli("policy", "diff").stdout
    assert "95 -> 80" in cli("policy", "diff", 2).stdout
    assert "80 -> 95" in cli("policy", "diff", strict).stdout
    assert cli("policy", "diff", 1, 3).stdout == "No differences.\n"
    for wrong in (["show", 9], ["diff", 0], ["diff", "9" * 30], ["revert", 9, "-m", "x"]):
        assert cli("policy", *wrong).exit_code == 2


def test_show_ignores_a_source_that_is_not_the_policy(cli, db):
    db.execute(
        """SELECT linkgate.deploy_policy(
               jsonb_set(document, '{gate,score_drop}', '5'), 'x', source => source)
           FROM linkgate.policies"""
    )
    assert tomllib.loads(cli("policy", "show").stdout)["gate"]["score_drop"] == 5


def test_a_revert_is_a_new_version_and_lifts_no_factor(cli, db):
    deploy(db, classes={"standard": {"ceiling": 0.7}})
    assert cli("policy", "revert", 1, "-m", "Too harsh").exit_code == 1
    assert cli("policy", "revert", 1, "-m", "Too harsh", "--amend").exit_code == 0
    reverted = read_version(db)
    assert (reverted.version, reverted.reason) == (3, "Revert to version 1: Too harsh")
    assert reverted.document == read_version(db, 1).document
    assert submit(db, claim(1, 100))["score"] == 70


def test_the_script_deploys_through_psql_with_any_text(server, dsn, db, edited):
    path = edited("score_drop = 20", "score_drop = 10  # $linkgate$ \\ ' :x {0} 🙂")
    reason = "It's 100% \\n {a} $linkgate_$ é"
    script = offline("deploy", path, "-m", reason, "--sql", "--replaces", 1).stdout
    for _ in range(2):
        subprocess.run(
            [server.program("psql"), dsn, "-Xq", "-v", "ON_ERROR_STOP=1"],
            input=b"SET standard_conforming_strings = off;\n" + script.encode("ascii"),
            check=True,
            capture_output=True,
        )
    deployed = read_version(db)
    assert (deployed.version, deployed.reason) == (2, reason)
    assert deployed.text == path.read_text("utf-8")
    assert scalar(db, "SELECT count(*) FROM linkgate.policies") == 2
