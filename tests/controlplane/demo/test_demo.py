import re
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

from linkgate.cli import main
from linkgate.demo import matchers, rivals, show_tampering
from linkgate.demo.decisions import show_decisions
from linkgate.errors import Refused
from tests.support.links import claim, deploy, submit
from tests.support.tampering import set_guard


def test_the_demo_fits_two_screens_and_leaves_the_users_database_alone(monkeypatch):
    monkeypatch.setenv("LINKGATE_DSN", "not a connection string")
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    lines = result.stdout.splitlines()
    assert len(lines) <= 70
    assert max(map(len, lines)) <= 100
    for shown in ('"PASSED"', '["downgraded"]', '"speculative"', '"held": true', '"approve"'):
        assert any(line.startswith("   => ") and shown in line for line in lines)
    for shown in ("b:8 at 85 outranked", "added a:1 b:8", "is now a:1, b:8, c:3"):
        assert shown in result.stdout
    rounds = re.findall(r"^ +\d +([01]\.\d{4}) +\d+ of \d+ +(\d+)", result.stdout, re.M)
    assert float(rounds[0][0]) == 1 > 0.5 > float(rounds[-1][0])
    assert int(rounds[0][1]) > 10 * int(rounds[-1][1])
    event = re.search(r"WHERE id = (\d+);", result.stdout)[1]
    assert f"FAILED, as it should: event {event}" in result.stdout
    assert re.match(r"   => At most \d+ .* links published in", lines[-2])


def test_it_stops_if_a_drop_is_not_held(db):
    deploy(db, gate={"verified_from": 51, "score_drop": 50})
    with pytest.raises(Refused, match=r'expected \{"status": "BLOCKED", "held": true'):
        show_decisions(db, print)


def test_it_stops_if_a_rival_passes(db):
    with pytest.raises(Refused, match="expected the rival to be outranked"):
        rivals.show_rivals(db, print)


def test_it_stops_if_calibration_does_nothing(db, monkeypatch):
    monkeypatch.setattr(matchers, "ROUNDS", 2)
    deploy(db, matchers={"overconfident": {}, "careful": {}}, calibration={"margin": 0.99})
    with pytest.raises(Refused, match="expected the factor to fall"):
        matchers.show_calibration(db, print)


def test_it_stops_if_verify_blames_another_event(db):
    submit(db, claim(1, 92))
    set_guard(db, "DISABLE")
    db.execute(
        "ALTER TABLE linkgate.lineage DISABLE TRIGGER append_only;"
        "UPDATE linkgate.lineage SET hash = sha256(hash) WHERE kind = 'install'"
    )
    with pytest.raises(Refused, match="to fail"):
        show_tampering(db, print)


def test_a_terminated_demo_stops_its_server():
    command = [sys.executable, "-m", "linkgate", "demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as demo:
        assert b"throwaway" in demo.stdout.readline()
        (server,) = psutil.Process(demo.pid).children()
        demo.terminate()
        assert demo.wait(60) != 0
    assert not server.is_running()
