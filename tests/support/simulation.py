"""Calibration with no server, on a clock that the test moves. It keeps its own lineage."""

import json

from linkgate.plpython.rules.calibration.bands import State
from linkgate.plpython.rules.calibration.calibrator import admit
from linkgate.plpython.rules.calibration.factors import FactorTable
from linkgate.plpython.rules.calibration.outcomes import Recorded, changes, pair_body, read_word
from linkgate.plpython.rules.calibration.pairs import Pair
from linkgate.plpython.rules.calibration.replay import Replay
from linkgate.plpython.rules.calibration.succession import succeed
from linkgate.plpython.rules.lineage.events import event_hash
from linkgate.plpython.rules.policy import parse


class Simulation:
    def __init__(self, **document):
        self.now = 1_700_000_000_000_000
        self.state = State()
        self.policy = None
        self.events = []
        self.heads = {}
        self.latest = {}
        self.inbox = []
        self.deploy(**document)

    def append(self, kind, body, table=None, key=None):
        id = len(self.events) + 1
        hash = event_hash(id, self.now, kind, table, key, json.dumps(body))
        self.events.append((id, self.now, kind, table, key, body, hash))
        return id, hash

    def _append_all(self, drafts):
        bodies = []
        for kind, body in drafts:
            id, _ = self.append(kind, body)
            if kind == "factor":
                self.heads[body["scope"], body["band"]] = (id, body)
            bodies.append(body)
        self.heads = {key: head for key, head in self.heads.items() if key in self.state.bands}
        return bodies

    def deploy(self, **document):
        before, self.policy = self.policy, parse(document)
        self.append("policy", {"document": self.policy.document})
        return self._append_all(succeed(self.state, before, self.policy, self.now))

    def record(self, word, score=90, matcher="a", context=None, link=None, times=1):
        for _ in range(times):
            key = json.dumps({"id": -len(self.events) if link is None else link})
            previous = self.latest.get((key, matcher))
            meaning = read_word(self.policy, word)
            if changes(self.policy, previous, meaning["outcome"]):
                claim = {"matcher": matcher, "context": context, "claimed_score": score}
                body = {**pair_body(previous, claim), **meaning, "xid": len(self.events)}
                id, hash = self.append("outcome", body, "db2.links", key)
                self.latest[key, matcher] = Recorded(id, body)
                self.inbox.append(Pair.of(id, self.now, hash, body))

    def calibrate(self, uncommitted=()):
        """Outcome events named as uncommitted stay for a later call."""
        pairs = [pair for pair in self.inbox if pair.id not in uncommitted]
        self.inbox = [pair for pair in self.inbox if pair.id in uncommitted]
        if not pairs:
            return []
        horizon = min(uncommitted, default=len(self.events) + 1) - 1
        self.append("intake", {"outcomes": [pair.id for pair in pairs], "horizon": horizon})
        return self._append_all(admit(self.state, self.policy, pairs, self.now))

    def table(self):
        return FactorTable(self.policy, dict(self.heads.values()))

    def step(self, score=90, matcher="a", context=None):
        return self.table().scale(matcher, context).steps[score]

    def factor(self, score=90, matcher="a", context=None):
        return self.step(score, matcher, context).factor


def replayed(events):
    replay = Replay()
    return replay, [
        problem for event in events for problem in replay.feed(*event)
    ] + replay.finish()


def replayed_database(db):
    """The problems of a real lineage, having checked that its replay gives the heads in force."""
    replay, problems = replayed(
        db.execute(
            "SELECT id, (extract(epoch FROM at) * 1000000)::int8, kind, link_table, link_key::text,"
            " body, hash FROM linkgate.lineage ORDER BY id"
        )
    )
    heads = db.execute("SELECT scope, band, event_id FROM linkgate.factor_heads")
    assert replay.heads == {(scope, band): id for scope, band, id in heads}
    return problems
