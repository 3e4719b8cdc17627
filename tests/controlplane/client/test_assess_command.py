import json

from click.testing import CliRunner

from linkgate.cli import main
from tests.support.links import deploy

REMEMBERED = [{"signal_name": "gallery", "weight": 1, "source": "model_knowledge"}]
NO_DATABASE = dict.fromkeys(["LINKGATE_DSN", "PGHOST", "PGDATABASE", "PGSERVICE"])


def assess(*arguments, input=None):
    return CliRunner().invoke(main, ["assess", *map(str, arguments)], input, NO_DATABASE)


def test_the_policy_is_the_databases_or_a_files_or_the_default(db, dsn, tmp_path):
    deploy(db, signals={"gallery": {"volatile": True}})
    policy = tmp_path / "policy.toml"
    policy.write_text("[signals.gallery]\nvolatile = true\n")

    from_database, from_file, default = (
        json.loads(assess(json.dumps(REMEMBERED), "--json", *options).stdout)
        for options in (["--dsn", dsn], ["--policy", policy], [])
    )

    assert from_database == from_file
    assert (from_file["level"], from_file["action"]) == ("low", "verify")
    assert (default["level"], default["action"]) == ("moderate", "caveat")


def test_a_whole_claim_brings_its_score_and_bad_evidence_is_named():
    claim = json.dumps({"confidence_score": 97, "evidence": REMEMBERED})
    assert "Trap:" in assess("-", input=claim.encode("utf-16")).stdout
    for given, message in [("[{", "not valid JSON"), ('[{"weight": 1}]', "signal_name")]:
        result = assess(given)
        assert (result.exit_code, message in result.output) == (2, True)
