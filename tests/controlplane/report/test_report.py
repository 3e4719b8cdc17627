import json
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from psycopg.conninfo import make_conninfo

from linkgate.report import charts, data, published, write_report
from tests.support.certificates import certified, fill
from tests.support.histories import decide, record, tighten, varied_history
from tests.support.links import TABLE, claim, deploy, key, set_factor, submit_many
from tests.support.tampering import set_guard

SCRIPT = '</h3><script>alert("x")</script><img src=x>'
HOSTILE = [SCRIPT, r"$\frac{$ 5 $", "W" * 200, "名寄せ", "a\u202eb\nc", "&amp;"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], []
        self.feed(path.read_text("utf-8"))
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        found = dict(attributes)
        assert "href" not in found
        if "src" in found:
            svg = b64decode(found["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            assert ElementTree.fromstring(svg).tag.endswith("svg")
            self.pictures.append(svg.decode())

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def labelled(svg, label):
    """Matplotlib draws text as shapes, after a comment that repeats it."""
    return f"<!-- {label} -->" in svg


def test_an_auditor_gets_every_part(db, role, path):
    varied_history(db)
    deploy(db, classes={"standard": {"window": 10, "flood_windows": 1}})
    submit_many(db, [claim(n, 75, matcher="names") for n in range(200, 230)])
    record(db, dict.fromkeys(range(200, 230), "success"))
    db.execute("SELECT linkgate.calibrate()")
    auditor = role("linkgate_auditor")
    auditor.execute("SET default_transaction_read_only = on; SET DateStyle = German")
    assert write_report(auditor, path).ok

    page = Page(path)
    assert "Verified: no problems" in page.text
    assert "Of 76 claims, 72 were stored, 2 blocked and 2 held" in page.text
    assert "Open items: 17. Claims waiting in DB1: 1. Reviews made: 1." in page.text
    assert "70 labelled claims" in page.text
    assert "It has no certificate" in page.text
    decisions, reliability, factors, backlog = page.pictures
    for svg, labels in [
        (decisions, ["passed", "speculative", "score_drop", "invalid_fields"]),
        (reliability, ["as claimed", "as calibrated"]),
        (factors, ["claims of 90-94", "v3", "policy", "amendment", "anomaly"]),
        (backlog, ["failed_outcome", "score_drop", "under a day"]),
    ]:
        assert [label for label in labels if not labelled(svg, label)] == []


def test_it_leads_with_the_published_table_and_what_was_kept_out(db, role, path):
    deploy(db, tables={TABLE: {"cardinality": "one_to_one"}})
    fill(db, range(20))
    submit_many(db, [claim(0, 60, target_id="b:rival"), claim(30, 20)])
    set_factor(db, 0.6)
    submit_many(db, [claim(n, 70) for n in range(40, 43)])
    record(db, {1: "failure", 2: "failure", 40: "failure", 41: "success"})
    decide(db, "retract", 2)
    certified(db, 3)
    certificate = certified(db, 10, false=1)
    auditor = role("linkgate_auditor")
    (table,) = [each for each in published.tables(auditor) if not each.is_unused]
    assert sorted(table.left_out) == [
        ("A reviewer retracted it", 1, 1, 0),
        ("A rival link is stronger", 1, 0, 0),
        ("An outcome says that it is false", 2, 2, 0),
        ("Calibration lowered the score to SPECULATIVE", 3, 1, 1),
        ("Claimed as SPECULATIVE", 1, 0, 0),
    ]
    assert write_report(auditor, path).ok
    assert "1 of the 2 labelled claims were false" in Page(path).text
    parts = ["17 published links", certificate.sentence, "1 removed", "Every draw", "Kept out"]
    places = [Page(path).text.index(each) for each in [*parts, "Verified: no", "Decisions"]]
    assert places == sorted(places)
    db.execute("SELECT linkgate.detach(%s, 'to retype a column')", [TABLE])
    write_report(auditor, path, check=None)
    assert certificate.sentence in Page(path).text


def test_the_figures_are_those_of_the_lineage(db):
    tighten(db, matcher=None)
    submit_many(db, [claim(n) for n in range(3)])
    record(db, {0: "success", 1: "failure", 2: "unsure"})
    record(db, {1: "partial"})
    (found,), total = data.reliability(db, 5)
    assert (found.matcher, total) == (None, 1)
    assert found.claimed == [pytest.approx((42, 0.9, 25.5 / 42))]
    assert found.calibrated == [pytest.approx((2, 0.65, 0.75)), pytest.approx((40, 0.9, 0.6))]
    (trajectory,), _ = data.trajectories(db, data.period(db), 5)
    assert {line.band: line.factors for line in trajectory.lines}[90] == [1, 0.7332]


def test_users_text_stays_text_however_many_matchers(db, cli, path):
    deploy(db, matchers={SCRIPT: {}})
    tighten(db, SCRIPT)
    names = HOSTILE[1:] * 2 + [f"matcher {n}" for n in range(50)]
    submit_many(db, [claim(n, 70, matcher=name) for n, name in enumerate(names)])
    record(db, dict.fromkeys(range(len(names)), "success"))
    policy = {"tables": {TABLE: {"key": list(key())}}, "matchers": {SCRIPT: {}}}
    db.execute("SELECT linkgate.deploy_policy(%s, '<b>why</b>', true)", [json.dumps(policy)])
    assert cli("report", "-o", path, "--matchers", 6, "--no-verify").exit_code == 0
    page = Page(path)
    assert not page.tags & {"script", "b", "link", "iframe"}
    for shown in [*HOSTILE[:4], r"a\u202eb\nc", "&amp;", f"matcher:{SCRIPT}"]:
        assert shown in page.texts
    assert "<b>why</b>" in page.text
    assert "These are 6 of 56 matchers" in page.text
    assert "Not verified" in page.text


def test_a_database_with_no_policy_or_without_linkgate(cli, empty_database, path):
    assert cli("report", "--dsn", empty_database, "-o", path).exit_code == 3
    assert list(path.parent.iterdir()) == []
    assert cli("install", "--dsn", empty_database).exit_code == 0
    auditor = make_conninfo(empty_database, options="-c role=linkgate_auditor")
    result = cli("report", "--dsn", auditor, "-o", path, "--json")
    assert json.loads(result.stdout) == {"file": str(path), "verified": True}
    page = Page(path)
    assert "No claim has been written yet" in page.text
    assert page.pictures == []
    assert cli("report", "-o", path.parent / "absent/report.html").exit_code == 2


def test_tampering_is_shown_even_where_it_breaks_a_view(db, cli, path):
    varied_history(db)
    set_guard(db, "DISABLE")
    db.execute(
        """ALTER TABLE linkgate.lineage DISABLE TRIGGER append_only;
           UPDATE linkgate.lineage SET body = '{"score": "<i>"}' WHERE kind = 'block'"""
    )
    assert cli("report", "-o", path).exit_code == 1
    page = Page(path)
    assert "Verification FAILED" in page.text
    assert "an event that cannot be shown" in page.text
    assert "Open items: 17" in page.text
    assert "i" not in page.tags


@pytest.mark.parametrize(
    ("days", "unit", "tick"), [(0, "10 ms", "00:00:00"), (900, "4 weeks", "2021")]
)
def test_time_axes_fit_an_instant_and_years(days, unit, tick):
    start = datetime(2020, 1, 1, tzinfo=UTC)
    over = data.Period(start, start + timedelta(days=days))
    svg = charts.decisions([data.Bar(at, "passed", False, 5) for at in over], over).decode()
    assert labelled(svg, f"decisions per {unit}")
    assert labelled(svg, tick)
