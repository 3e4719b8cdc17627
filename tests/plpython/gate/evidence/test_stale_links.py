from linkgate.database import records, scalar
from tests.support.clusters import until
from tests.support.histories import decide
from tests.support.links import claim, deploy, insert, submit, submit_many
from tests.support.provenance import DAY, HOUR, POLICY, seen, signal

# Links are written under these limits. Going back to the defaults ages them, with no clock to race.
PATIENT = {"fresh": "12h", "stale": "100d"}


def stale(db):
    rows = records(db, "SELECT * FROM linkgate.stale_links")
    return {int(row["link_key"]["source_id"][2:]): row for row in rows}


def test_the_clock_alone_lists_a_link(db):
    deploy(db, **POLICY)
    insert(db, claim(1, evidence=[seen("a", age=-1), seen("b", age=-1)]))
    assert stale(db) == {}
    deploy(db, evidence={"fresh": "0s", "recent": "0s", "stale": "0s"})
    until(lambda: list(stale(db)) == [1])


def test_links_are_listed_with_what_age_has_cost_them(db, role):
    deploy(db, **POLICY, evidence=PATIENT)
    expiring = 91 * DAY
    old = [seen("a", age=expiring), seen("b", age=expiring)]
    recent = [seen("a", age=2 * HOUR), seen("b", age=2 * HOUR)]
    cases = {
        1: ("moderate", old),
        2: ("moderate", [seen("a", 3), seen("b", age=expiring)]),
        3: ("negligible", old),
        4: ("serious", recent),
        5: ("moderate", recent),
        6: ("moderate", [seen("born", age=expiring), signal("b")]),
        7: ("negligible", old[:1]),
        8: ("moderate", old),
        9: ("moderate", old),
    }
    links = [claim(n, matcher=matcher, evidence=each) for n, (matcher, each) in cases.items()]
    assert {report["status"] for report in submit_many(db, links)} == {"PASSED"}
    assert stale(db) == {}
    submit(db, claim(8, evidence=[seen("a"), seen("b")]))
    decide(db, "retract", 9)
    deploy(db, evidence={"fresh": "1h", "stale": "90d"})

    found = stale(db)
    columns = ("tier", "reason", "tier_now", "level_now")
    assert {n: tuple(map(row.get, columns)) for n, row in found.items()} == {
        1: ("VERIFIED", "weak_evidence", None, "low"),
        2: ("VERIFIED", "downgraded", "PROBABLE", "verified"),
        3: ("VERIFIED", "downgraded", "PROBABLE", "low"),
        4: ("VERIFIED", "weak_evidence", None, "high"),
    }
    assert found[2]["aged_signals"] == [{"position": 1, "name": "b", "level": "low"}]
    assert "more than 90d ago" in found[2]["assessment"]["signals"][1]["why_not"]
    for membership in ("linkgate_reviewer", "linkgate_auditor", "linkgate_admin"):
        connection = role(membership)
        connection.execute("SET default_transaction_read_only = on")
        assert stale(connection) == found
    assert submit(db, links[1])["reason"] == "verified_downgrade"


def test_a_stricter_policy_lists_only_what_age_explains(gate):
    insert(gate, claim(1, evidence=[seen("a", age=9 * DAY), seen("b", age=9 * DAY)]))
    insert(gate, claim(2, evidence=[seen("a"), seen("b")]))
    insert(gate, claim(3, evidence=[seen("a", age=100 * DAY)]))
    decide(gate, "promote", 3)
    deploy(gate, evidence={"stale": "7d"}, gate={"min_independent_signals": 3})
    assert list(stale(gate)) == [1]


def test_undated_evidence_never_reaches_python(gate):
    gate.execute("SET LOCAL track_functions = 'all'")
    undated = [seen("a", age=None, observed_at=None, note='"observed_at": "2001-01-01"')]
    insert(gate, claim(1), claim(2, evidence=undated), claim(3, evidence=[seen("a")]))
    assert stale(gate) == {}
    assert (
        scalar(gate, "SELECT calls FROM pg_stat_xact_user_functions WHERE funcname = '_aged'") == 1
    )
