import re
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
import yaml
from jsonschema import validate
from mcp import MCPError
from psycopg.types.json import Jsonb

from linkgate.database import connect, scalar
from linkgate.plpython.rules.evidence.reader import SOURCES
from tests.support.entities import CLAIM_COLUMNS, link
from tests.support.links import TABLE, audit, claim, deploy, insert, key, stored
from tests.support.outcomes import calibrate, record, record_many

ONE_TO_ONE = {TABLE: {"cardinality": "one_to_one", "dataset": "prefix"}}


def signals(source="direct_observation"):
    seen = {"source": source, "observed_at": datetime.now(UTC).isoformat()}
    return [{"signal_name": name, "weight": 1, **seen} for name in ("full_name", "birth_year")]


def said(n=1, score=90, source="direct_observation", **fields):
    claimed = {"confidence_score": score, "match_method": "inferred", "evidence": signals(source)}
    return {**key(n), **claimed, **fields}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_an_agent_looks_up_what_it_remembered_and_publishes(db, connect_agent, mode):
    agent = connect_agent(mode=mode)
    tools = {each.name: each for each in agent.portal.call(agent.client.list_tools).tools}
    assert {name: each.annotations.read_only_hint for name, each in tools.items()} == {
        **dict.fromkeys(("check_link", "assess_evidence", "find_links", "explain_link"), True),
        "my_calibration": True,
        "submit_link": False,
    }
    validate({"link": said()}, tools["submit_link"].input_schema)
    assert "Never raise a score" in agent.client.instructions

    recalled = agent("check_link", link=said(source="model_knowledge"))
    assert (recalled["match"], recalled["reason"]) == (False, "weak_evidence")
    assert "give source direct_observation" in recalled["to_earn"][0]
    assert "records match" not in str(recalled)
    weighed = agent("assess_evidence", evidence=signals("session_context"))
    assert (weighed["level"], weighed["stakes"], weighed["action"]) == ("high", "serious", "verify")
    assert weighed["wording"].startswith("These records may match")
    assert agent("check_link", link=said())["match"]
    assert (stored(db), audit(db)) == (None, [])

    forged = said(matcher="other", last_reviewed="2001-01-01T00:00:00Z")
    passed = agent("submit_link", link=forged)
    assert (passed["match"], passed["tier"]) == (True, "VERIFIED")
    assert passed["wording"].startswith("These records match, as just observed")
    row = stored(db)
    assert (row["matcher"], row["last_reviewed"]) == (
        "agent",
        datetime.fromisoformat(passed["now"]),
    )
    explained = agent("explain_link", key=key())
    assert (explained["state"], explained["wording"]) == ("published", passed["wording"])
    assert explained["my_claim"]["evidence"] == forged["evidence"]
    assert "probably match" in agent("submit_link", link=said(2, 60))["wording"]


def test_nothing_speculative_outranked_or_false_is_a_match(db, connect_agent):
    deploy(db, tables=ONE_TO_ONE)
    agent = connect_agent()
    link(db, ("a:1", "b:1"), ("b:1", "c:1", 70), ("a:3", "b:3"), ("a:4", "b:4"))
    record(db, 3, "failure")
    db.execute("SELECT linkgate.retract(%s, %s, 'a private note')", [TABLE, Jsonb(key(4))])
    for claimed, reason, rival in [
        (said(1, 60, target_id="b:9"), "outranked", key(1)),
        (said(1, 99, target_id="b:8"), "conflict", key(1)),
        (said(2, 30), "speculative", None),
        (said(3), None, None),
        (said(4), "retracted", None),
    ]:
        for tool in ("check_link", "submit_link"):
            found = agent(tool, link=claimed)
            assert (found["match"], found["reason"], found["rival"]) == (False, reason, rival)
            assert found["wording"].startswith("These records are not linked")
            assert "records match" not in str(found)
        explained = agent("explain_link", key={name: claimed[name] for name in key()})
        assert (explained["match"], explained["link"]) == (False, None)
        assert explained["my_claim"]["reason"] == reason
        assert "private" not in str(explained)
    assert agent("explain_link", key=key(3))["state"] == "known_false"
    for record_id in ("a:2", "a:3", "b:3", "a:4", "b:8", "b:9"):
        assert agent("find_links", record=record_id) == {
            "links": [],
            "link_count": 0,
            "entity": None,
        }
    found = agent("find_links", record="a:1")
    assert [each["key"] for each in found["links"]] == [key(1)]
    assert [each["record"] for each in found["entity"]["records"]] == ["a:1", "b:1", "c:1"]


def test_a_link_that_a_stronger_claim_has_published_is_a_match(db, connect_agent):
    deploy(db, tables={TABLE: {"keep": "best"}})
    insert(db, *(claim(n, 99, matcher="other") for n in (1, 2)))
    db.execute("SELECT linkgate.record_outcome(%s, %s, 'no')", [TABLE, Jsonb(key(2))])
    agent = connect_agent()

    agreed = agent("submit_link", link=said())
    assert (agreed["reason"], agreed["match"]) == ("weaker_claim", True)
    assert agreed["wording"].startswith("This link is published already")
    assert not agent("submit_link", link=said(2))["match"]
    assert not agent("submit_link", link=said(score=10))["match"]
    assert "asked to check" in agent("explain_link", key=key())["wording"]


def test_bad_arguments_are_errors_that_say_what_to_do(db, connect_agent):
    agent = connect_agent()
    for source in ({}, {"source": None}, {"source": "memory"}, {"source": ["inference"]}):
        evidence = [*signals(), {"signal_name": "place", "weight": 1, **source}]
        for text in (
            agent.error("submit_link", link=said(evidence=evidence)),
            agent.error("check_link", link=said(evidence=evidence)),
            agent.error("assess_evidence", evidence=evidence),
        ):
            assert f"evidence[2] a source, one of: {', '.join(SOURCES)}" in text
    for tool, arguments, expected in [
        ("submit_link", {}, "'link' is a required property"),
        ("submit_link", {"link": "a:1"}, "link: 'a:1' is not of type 'object'"),
        ("submit_link", {"link": said(), "matcher": "other"}, "'matcher' was unexpected"),
        ("submit_link", {"link": said(source_id="a\0")}, "\\u0000"),
        ("find_links", {"record": "a\0"}, "NUL"),
        ("explain_link", {"key": {"id": 1}}, "source_id, target_id"),
        ("assess_evidence", {"evidence": [], "confidence_score": 101}, "maximum of 100"),
        ("assess_evidence", {"evidence": [{"source": "inference"}]}, "weight: is missing"),
    ]:
        assert expected in agent.error(tool, **arguments)
    with pytest.raises(MCPError, match="The tools are check_link"):
        agent.result("approve", item=1)
    assert audit(db) == []

    for fields in ({"confidence_score": 0.9}, {"confidence_score": 10**30}, {"evidence": "[]"}):
        found = agent("submit_link", link=said(**fields))
        assert found["reason"] == "invalid_fields"
        assert found["errors"][0].startswith(*fields)
    assert agent("submit_link", link={})["reason"] == "invalid_fields"
    assert (len(audit(db)), stored(db)) == (4, None)
    assert agent("submit_link", link=said(score=90.0))["match"]
    assert (
        agent("assess_evidence", evidence=signals(), confidence_score=90.0)["level"] == "verified"
    )
    assert agent("find_links", record="'; --")["links"] == []


def test_a_dropped_connection_costs_one_call(db, dsn, writer, connect_agent):
    agent, user = connect_agent(), writer.info.user
    waiting = "SELECT pid FROM pg_stat_activity WHERE usename = %s AND wait_event_type = 'Lock'"
    with connect(dsn) as blocker, blocker.transaction():
        blocker.execute(f"LOCK TABLE {TABLE} IN SHARE MODE")
        call = agent.portal.start_task_soon(agent.client.call_tool, "submit_link", {"link": said()})
        while not (pid := scalar(db, waiting, [user])):
            assert not call.done()
            time.sleep(0.02)
        db.execute("SELECT pg_terminate_backend(%s)", [pid])
        assert call.result().is_error
        assert "safe to submit it again" in call.result().content[0].text
    db.execute(f"ALTER ROLE {user} NOLOGIN")
    assert "Cannot connect" in agent.error("my_calibration")
    db.execute(f"ALTER ROLE {user} LOGIN")
    assert agent("submit_link", link=said())["match"]


def test_an_agent_learns_only_of_its_own_table_matcher_and_rows(db, writer, role, connect_agent):
    agent = connect_agent()
    mine = {"matcher": "agent", "evidence": signals()}
    insert(writer, *(claim(n, **mine) for n in range(20)))
    insert(db, claim(20, **mine))
    insert(db, *(claim(n, matcher="other") for n in range(30, 40)))
    insert(db, claim(1, **mine), table="db2.identity_matches")
    outcomes = [{"key": key(n), "outcome": "yes" if n < 10 else "no"} for n in range(21)]
    record_many(db, [*outcomes, *({"key": key(n), "outcome": "yes"} for n in range(30, 40))])
    record_many(db, outcomes[1:2], "db2.identity_matches")
    calibrate(db)

    def band():
        (found,) = (each for each in agent("my_calibration")["bands"] if each["outcomes"])
        return found

    assert (band()["claimed"], band()["outcomes"], band()["successes"]) == ([90, 94], 21, 10)
    assert band()["stored_as"][0] == agent("check_link", link=said(50))["score"] < 70
    assert agent("explain_link", key=key(30))["my_claim"] is None

    db.execute(
        f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY;"
        f"CREATE POLICY own ON {TABLE} TO {writer.info.user} USING (source_id = 'a:1')"
    )
    assert (band()["outcomes"], band()["accuracy"]) == (20, 0.5)
    assert agent("find_links", record="a:1")["link_count"] == 1
    assert agent("find_links", record="a:30")["entity"] is None
    for hidden in (20, 30, 99):
        found = agent("explain_link", key=key(hidden))
        assert (found["state"], found["link"], found["my_claim"]) == ("unknown", None, None)
    for stranger in (role(), role("writer")):
        for call in ("own_calibration(%s, 'agent')", "explain_own(%s, '{}', 'agent')"):
            with pytest.raises(Exception, match=r"permission denied|may not claim as"):
                stranger.execute(f"SELECT linkgate.{call}", [TABLE])


def test_a_table_with_its_own_names_and_types(db, writer, connect_agent):
    name = 'db2."Art Links"'
    columns = CLAIM_COLUMNS.replace("confidence_score", "score")
    db.execute(
        f"CREATE TABLE {name} (a int, b int, {columns}, who text, matcher text,"
        " PRIMARY KEY (a, b));"
        f"GRANT SELECT, INSERT, UPDATE ON {name} TO {writer.info.user}"
    )
    mapping = {"confidence_score": "score", "matcher": "who"}
    deploy(db, tables={name: {"key": ["a", "b"], "columns": mapping}})
    agent = connect_agent(name)
    claimed = {"a": 1, "b": 2, "confidence_score": 90, "match_method": "exact", "who": "other"}
    assert agent("submit_link", link=claimed | {"evidence": signals()})["match"]
    assert scalar(db, f"SELECT who FROM {name}") == "agent"
    assert agent("find_links", record=2)["links"][0]["key"] == {"a": 1, "b": 2}
    assert agent("explain_link", key={"a": "1", "b": 2})["link"]["confidence_score"] == 90


def test_the_server_refuses_to_start_without_the_rights_and_ends_with_its_client(db, login):
    def run(table, matcher):
        words = ["-m", "linkgate", "--dsn", login, "mcp", "--table", table, "--matcher", matcher]
        return subprocess.run([sys.executable, *words], input="", capture_output=True, text=True)

    deploy(db, matchers={"other": {"roles": ["etl"]}})
    for table, matcher, code, expected in [
        (TABLE, "new", 0, "does not declare the matcher new"),
        (TABLE, "other", 3, 'may not claim as "other"'),
        ("db2.identity_matches", "agent", 3, "permission denied"),
    ]:
        done = run(table, matcher)
        assert (done.returncode, done.stdout, expected in done.stderr) == (code, "", True)


def test_the_skill_is_in_the_agent_skills_format(cli, tmp_path):
    assert cli("skill", tmp_path).exit_code == cli("skill", tmp_path).exit_code == 0
    (path,) = tmp_path.glob("*/SKILL.md")
    before, front, body = path.read_text("utf-8").split("---\n", 2)
    about = yaml.safe_load(front)
    assert (before, about["name"]) == ("", path.parent.name)
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", about["name"])
    assert 0 < len(about["description"]) <= 1024
    assert [source for source in SOURCES if f"`{source}`" not in body] == []
    path.write_text("my own edits")
    assert (cli("skill", tmp_path).exit_code, path.read_text()) == (2, "my own edits")
