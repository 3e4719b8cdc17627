"""Bundles between two real databases."""

import json

import psycopg
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from linkgate.calibration import federation
from linkgate.database import connect, scalar
from linkgate.plpython.rules.calibration import bundles
from tests.support.links import deploy
from tests.support.outcomes import calibrate, factor, judged, record
from tests.support.servers import temporary_database
from tests.support.simulation import replayed, replayed_database

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))


@pytest.fixture
def london(server, template):
    with temporary_database(server, template) as dsn, connect(dsn) as connection:
        yield connection


def trust(db, public_key=None):
    site = {"public_key": public_key or federation.public_key(KEY)}
    deploy(db, matchers={"a": {}}, federation={"sites": {"london": site}})


def test_failures_at_one_site_tighten_another(db, london, cli, tmp_path):
    key, files = tmp_path / "london.pem", [tmp_path / f"{n}.json" for n in range(4)]
    trust(db, cli("federation", "keygen", key).stdout.strip())
    assert key.stat().st_mode & 0o077 == 0
    assert cli("federation", "keygen", key).exit_code == 2

    def export(file, *more):
        options = ["--site", "london", "--key", key, "--dsn", london.info.dsn]
        return cli("federation", "export", file, *options, *more)

    judged(london, range(10), "no", matcher="a")
    assert export(tmp_path / "missing" / "1.json").exit_code == 2
    assert "bundle 1" in export(files[1]).stdout
    record(london, 0, "yes")
    export(files[2])
    assert "No outcome is new" in export(files[3]).stdout
    export(files[0], "--sequence", 1)
    assert files[0].read_bytes() == files[1].read_bytes()
    assert b"a:1" not in files[1].read_bytes()

    assert cli("federation", "import", files[2], files[1]).exit_code == 0
    calibrate(db)
    assert factor(db, "matcher:a") == 2888  # 1 in 10, with the correction in its place
    again = cli("federation", "import", files[1], "--json")
    assert (again.exit_code, json.loads(again.stdout)[0]["reason"]) == (1, "repeated")
    assert cli("federation", "import", key).exit_code == 2
    assert replayed_database(db) == replayed_database(london) == []


def test_a_refused_bundle_changes_nothing_and_says_why(db, london):
    judged(london, range(3), "yes")
    first = federation.export_bundle(london, "london", KEY)
    judged(london, range(3, 6), "yes")
    second = federation.export_bundle(london, "london", KEY)
    edited = {**first.payload, "pairs": first.payload["pairs"][1:]}

    def refusal(bundle, connection=db):
        count = "SELECT count(*) FROM linkgate.lineage"
        before = scalar(connection, count)
        with pytest.raises(federation.BundleRefused) as caught:
            federation.import_bundle(connection, bundle)
        assert scalar(connection, count) == before
        return caught.value.reason

    assert refusal(first) == "unlisted"
    trust(db)
    assert refusal(second) == "out_of_order"
    assert refusal(first._replace(payload=edited)) == "altered"
    assert refusal(first._replace(payload=edited, digest=bundles.digest_of(edited))) == "forged"
    other_key = Ed25519PrivateKey.generate()
    assert refusal(federation.export_bundle(london, "london", other_key, 1)) == "forged"
    unsigned = json.dumps({"payload": first.payload, "digest": first.digest})
    with pytest.raises(psycopg.Error, match="has no signature"):
        db.execute("SELECT linkgate.import_bundle(%s)", [unsigned])
    assert federation.import_bundle(db, first).recorded == 3
    assert refusal(first) == "repeated"
    trust(london)
    assert refusal(first, london) == "own"


def test_sharing_resumes_and_imported_pairs_are_not_passed_on(db, london):
    trust(db)
    judged(london, range(4), "no")
    federation.export_bundle(london, "london", KEY)  # cut, but never delivered
    judged(london, range(4, 10), "no")
    assert [done.pairs for done in federation.share(london, "london", KEY, db)] == [4, 6]
    assert federation.share(london, "london", KEY, db) == []
    judged(db, range(2), "no")  # the same keys, but this site's links
    assert len(federation.export_bundle(db, "paris", KEY).payload["pairs"]) == 2
    assert scalar(db, "SELECT max(n) FROM linkgate.factors") == 12


def test_a_replay_checks_the_signature_and_the_pairs_again(db, london):
    trust(db)
    judged(london, range(3), "no")
    federation.share(london, "london", KEY, db)
    *earlier, bundle, one, two, three = db.execute(
        "SELECT id, (extract(epoch FROM at) * 1000000)::int8, kind, link_table, link_key::text,"
        " body, hash FROM linkgate.lineage ORDER BY id"
    ).fetchall()

    def problems(*events):
        return " ".join(replayed([*earlier, *events])[1])

    assert problems(bundle, one, two, three) == ""
    assert "1 outcomes of bundle event" in problems(bundle, one, two)
    assert "not the next pair of a signed bundle" in problems(one)
    three[5]["outcome"] = "success"
    assert 'outcome is "success", not "failure"' in problems(bundle, one, two, three)
    bundle[5]["signed"]["signature"] = "A" * 86 + "=="
    assert "not signed with the key" in problems(bundle)
