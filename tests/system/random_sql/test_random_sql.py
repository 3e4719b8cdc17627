"""Random SQL on a real server and on a model, compared after every step.

LINKGATE_TEST_HISTORIES=500 makes it a long run.
"""

import json
import os
import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import astuple, replace

import psycopg
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from linkgate.audit.verify import verify
from linkgate.database import connect, scalar
from linkgate.plpython.rules.calibration.factors import FactorTable
from linkgate.plpython.rules.policy import parse
from linkgate.plpython.rules.verdict import Rules
from tests.support import links
from tests.support.links import TABLE
from tests.support.servers import temporary_database
from tests.system.random_sql.model import Model, Refusal
from tests.system.random_sql.state import ENDS
from tests.system.random_sql.statements import (
    KEYS,
    Statement,
    Statements,
    document,
    key_of,
    literal,
    place_of,
)

HISTORIES = int(os.environ.get("LINKGATE_TEST_HISTORIES") or 8)
STEPS = 120
EAGER = {
    "matchers": {"names": {"contexts": ["jazz"]}, "dates": {"class": "high"}},
    "calibration": {"min_new": 1, "min_samples": 2, "sigmas": 0},
}
POLICY_CHANGES = [
    *({"tables": {TABLE: {"on_block": mode}}} for mode in ("skip", "skip", "reject")),
    *({"tables": {TABLE: {"on_delete": mode}}} for mode in ("forbid", "record", "record")),
    *({"gate": {"audit": mode}} for mode in ("durable", "transactional")),
    *({"gate": {"score_drop": points}} for points in (5, 20)),
    *({"classes": {"standard": {"ceiling": ceiling}}} for ceiling in (0.7, 0.9, 1)),
    *({"calibration": {"locus": locus}} for locus in ("global", "matcher", "context")),
    *({"calibration": {"application": way}} for way in ("multiply", "clip", "monotonic")),
]
SESSION_SETTINGS = [
    "DateStyle = 'SQL, DMY'",
    "TimeZone = 'Asia/Kolkata'",
    "search_path = ''",
    "session_replication_role = replica",
    "default_transaction_isolation = 'repeatable read'",
    "default_transaction_isolation = serializable",
]
# Hypothesis switches whole rules off in some histories, so one rule draws from these weights.
ACTIONS = {
    "write": 30, "submit": 8, "review": 12, "outcome": 4, "deploy": 3, "transaction": 7,
    "session": 2, "seal": 1,
}  # fmt: skip


class RandomSql(RuleBasedStateMachine):
    def __init__(self, server, template, seen):
        super().__init__()
        self.resources, self.seen = ExitStack(), seen
        self.dsn = self.resources.enter_context(temporary_database(server, template))
        # Two backends, so that each has to notice what the other changed.
        self.db, self.other = (self.resources.enter_context(connect(self.dsn)) for _ in range(2))
        self.model, self.savepoints, self.agreed = Model(), [], False

    @initialize(seed=st.integers(0, 2**32))
    def prepare(self, seed):
        self.chance = random.Random(seed)
        self.statements = Statements(self.model, self.chance)
        self.db.execute(f"ALTER TABLE {TABLE} ADD note text")
        note(cardinality := self.chance.choice(["one_to_one", "many_to_many"]))
        links.deploy(self.db, **EAGER, tables={TABLE: {"cardinality": cardinality}})
        for _ in range(4):
            self.deploy()
        self.session()

    @rule(action=st.sampled_from([name for name, n in ACTIONS.items() for _ in range(n)]))
    def act(self, action):
        self.agreed = False
        getattr(self, action)()

    def run(self, statement):
        """Returns the rows of the statement and the model's answer, if neither refused."""
        note(statement.text + (f" {statement.copied}" if statement.copied else ""))
        before, expected, refused, answer, rows = self.model.snapshot(), None, None, None, None
        try:
            answer = statement.apply()
        except Refusal as refusal:
            expected = str(refusal)
            self.model.roll_back(before)
        try:
            with self.db.transaction() if self.savepoints else ExitStack():
                rows = self.send(statement)
        except psycopg.Error as error:
            if error.sqlstate != expected:
                raise
            refused = error.sqlstate
        assert refused == expected
        self.seen[refused] += 1
        return rows, answer

    def send(self, statement):
        with self.db.cursor() as cursor:
            if not statement.copied:
                cursor.execute(statement.text)
                return cursor.fetchall() if cursor.description else None
            with cursor.copy(statement.text) as copy:
                for row in statement.copied:
                    copy.write_row(row)
        return None

    def write(self):
        make, chance = self.statements, self.chance
        repeating = [make.insert, make.copy, make.do_nothing]
        others = [make.update, make.save, make.merge, make.delete, make.replacement]
        form = chance.choice([*repeating, *others, *[make.upsert] * 4, None, None])
        self.run(form(make.some_keys(form in repeating)) if form else make.with_cte())

    def submit(self):
        model, function = self.model, self.chance.choice(["submit", "submit_many", "check"])
        keys = self.statements.some_keys(repeats=True)
        rows = [self.statements.row(key) for key in keys[: None if "many" in function else 1]]

        def apply():
            reports = {}
            for place in model.best_first(rows):
                kind, reason, verdict = model.decide(rows[place])
                status = "PASSED" if kind == "application" else "BLOCKED"
                reports[place] = (status, reason, verdict.score, verdict.tier)
                if function != "check":
                    model.claim(rows[place], quietly=True)
            return [reports[place] for place in range(len(rows))]

        given = [document(row) for row in rows] if "many" in function else document(rows[0])
        text = f"SELECT linkgate.{function}('{TABLE}', {literal(json.dumps(given))})"
        reports, expected = self.run(Statement(text, apply))
        members = ("status", "reason", "score", "tier")
        assert [tuple(map(report.get, members)) for (report,) in reports] == expected

    def review(self):
        model, chance = self.model, self.chance
        queued = sorted(key for key, link in model.links.items() if link.row.flag)
        likely = [
            *(("approve", key) for key in queued * 2 if model.foresees_approval(key)),
            *(("reject", key) for key in queued),
            *(("reinstate", key) for key in sorted(model.retracted) for _ in range(2)),
            *(("promote", key) for key in sorted(model.db1)),
            *(("promote", k) for k, e in sorted(model.db1.items()) if e.score >= 50 for _ in KEYS),
            ("retract", chance.choice(KEYS)),
            (chance.choice(["reinstate", "promote"]), chance.choice(KEYS)),
        ]
        action, key = chance.choice(likely)
        named = literal(json.dumps(key_of(key)))
        link = f"'{TABLE}', {named}"
        if action in ("approve", "reject"):
            link = f"(SELECT id FROM linkgate.review_queue WHERE link_key = {named})"
        text = f"SELECT linkgate.{action}({link}, 'synthetic')"
        self.run(Statement(text, lambda: getattr(model, action)(key)))

    def outcome(self):
        for key in self.statements.some_keys():
            word = self.chance.choice(["success", "success", "partial", "failure"])
            link = literal(json.dumps(key_of(key)))
            text = f"SELECT linkgate.record_outcome('{TABLE}', {link}, '{word}')"
            self.run(Statement(text, lambda key=key, word=word: self.model.outcome(key, word)))
        note("SELECT linkgate.calibrate()")
        cycles = scalar(self.db, "SELECT linkgate.calibrate()")["cycles"]
        self.seen.update(each["move"] for each in cycles)
        self.read_rules()

    def deploy(self):
        note(f"deploy {(changes := self.chance.choice(POLICY_CHANGES))}")
        links.deploy(self.db, **changes)
        self.read_rules()

    def read_rules(self):
        """The factors are taken on trust here. `verify` replays them at the end."""
        version, policy = self.db.execute(
            "SELECT version, document FROM linkgate.policies ORDER BY version DESC"
        ).fetchone()
        heads = self.db.execute(
            "SELECT id, body FROM linkgate.factor_heads JOIN linkgate.lineage ON id = event_id"
        )
        policy = parse(policy)
        self.model.rules = Rules(policy, FactorTable(policy, dict(heads.fetchall())))
        self.model.policy_version = version

    def transaction(self):
        depth = len(self.savepoints)
        if not depth:
            # An older snapshot could not see its own durable audit rows, to compare them.
            step = "BEGIN ISOLATION LEVEL READ COMMITTED"
        else:
            steps = ["COMMIT", "ROLLBACK", f"SAVEPOINT s{depth}", f"SAVEPOINT s{depth}"]
            inner = [f"ROLLBACK TO s{depth - 1}", f"RELEASE s{depth - 1}"] * 2
            step = self.chance.choice(steps + inner if depth > 1 else steps)
        note(step)
        self.db.execute(step)
        if step.startswith(("BEGIN", "SAVEPOINT")):
            self.savepoints.append(self.model.snapshot())
        elif step.startswith("RELEASE"):
            self.savepoints.pop()
        elif step.startswith("ROLLBACK"):
            self.model.roll_back(self.savepoints[-1 if " TO " in step else 0])
        if step in ("COMMIT", "ROLLBACK"):
            self.savepoints.clear()

    def session(self):
        if not self.savepoints:
            note("-- on the other connection")
            self.db, self.other = self.other, self.db
        note(setting := f"SET {self.chance.choice(SESSION_SETTINGS)}")
        self.db.execute(setting)

    def seal(self):
        if not self.savepoints:
            self.db.execute("SELECT linkgate.seal()")

    @invariant()
    def server_and_model_agree(self):
        self.compare_links()
        self.compare_published()
        self.compare_queue_and_db1()
        self.compare_lineage_and_audit()
        self.agreed = True

    def compare_links(self):
        stored = self.db.execute(
            f"""SELECT source_id, target_id, confidence_score, confidence_tier, evidence,
                       match_method, matcher, context, last_reviewed, requires_review, note,
                       claimed_score, claimed_tier, evidence_level, link_version,
                       link_hold IS NOT NULL, link_legacy
                FROM {TABLE} ORDER BY 1, 2""",
            binary=True,  # the session's DateStyle is anyone's guess
        )
        assert stored.fetchall() == [
            (
                *ENDS[key],
                *astuple(replace(link.row, evidence=json.loads(link.row.evidence)))[1:],
                *(*link.claimed, link.level, link.version, link.held, False),
            )
            for key, link in sorted(self.model.links.items())
        ]

    def by_key(self, select):
        """Counts the rows of a query whose first column is a link's key."""
        return Counter((place_of(key), *rest) for key, *rest in self.db.execute(select))

    def compare_published(self):
        model, published = self.model, links.published(self.db)
        assert published == {ENDS[key] for key in model.links.keys() - model.known_false}
        false = self.by_key("SELECT link_key FROM linkgate.known_false_links")
        assert false == Counter((key,) for key in model.known_false)
        records = [record for link in published for record in link]
        assert not model.has_rivals or len(records) == len(set(records))

    def compare_queue_and_db1(self):
        queue = "SELECT link_key, stored_score, proposed_score FROM linkgate.review_queue"
        assert self.by_key(queue) == Counter(
            (key, link.row.score, link.asked.score)
            for key, link in self.model.links.items()
            if link.item
        )
        db1 = "SELECT link_key, reason, claimed_score, confidence_score FROM linkgate.db1_links"
        assert self.by_key(db1) == Counter(
            (key, event.reason, event.row.score, event.score)
            for key, event in self.model.db1.items()
        )

    def compare_lineage_and_audit(self):
        events = Counter(
            (e.key, e.reason, e.row and e.row.score, e.score, e.kind) for e in self.model.events
        )
        logged = self.by_key(
            """SELECT link_key, coalesce(reason, result, cause),
                      CASE WHEN kind <> 'outcome' THEN claimed_score END,
                      CASE WHEN kind <> 'outcome' THEN score END, kind
               FROM linkgate.link_history WHERE kind <> 'queue'"""
        )
        assert (logged - events, events - logged) == ({}, {})
        audit = "SELECT record_id, block_reason, attempted_score FROM linkgate.confidence_audit"
        assert self.by_key(audit) == Counter(
            event[:3] for event in events.elements() if event[-1] in ("block", "stage", "hold")
        )

    def teardown(self):
        with self.resources:
            if self.agreed:
                self.db.commit()
                self.seen.update(event.reason for event in self.model.events)
                with connect(self.dsn) as auditor:
                    auditor.execute("SELECT linkgate.seal()")
                    assert verify(auditor).problems == []


def test_random_sql_does_what_the_rules_say(server, template):
    seen = Counter()
    run_state_machine_as_test(
        lambda: RandomSql(server, template, seen),
        settings=settings(
            max_examples=HISTORIES,
            stateful_step_count=STEPS,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
            report_multiple_bugs=False,
        ),
    )
    print(dict(seen))
    assert seen.keys() >= {
        *("invalid_fields", "empty_evidence", "tier_mismatch", "speculative", "weak_evidence"),
        *("pending_review", "score_drop", "verified_downgrade", "retracted"),
        *("approve", "reject", "retract", "reinstate", "promote", "db1", "delete", "tighten"),
        *("23L01", "23505", "LG002", "LG007"),
        *("outranked", "conflict", "rejected"),
    }
