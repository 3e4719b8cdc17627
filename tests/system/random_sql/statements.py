"""Random statements on synthetic links. Each is SQL text, and the same write made on the model."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from psycopg import sql

from linkgate.plpython.rules.claims import tier_of
from tests.support.links import TABLE
from tests.system.random_sql.state import CLAIM, ENDS, Row

# One more than a statement warns of singly, so that some statements sum up.
KEYS = range(len(ENDS))
COLUMN = {
    "score": "confidence_score",
    "tier": "confidence_tier",
    "evidence": "evidence",
    "method": "match_method",
    "matcher": "matcher",
    "context": "context",
    "reviewed": "last_reviewed",
    "flag": "requires_review",
    "note": "note",
}
COLUMNS = ", ".join(["source_id", "target_id", *COLUMN.values()])
GATE_OWNED = {
    "claimed_score": 100,
    "claimed_tier": "VERIFIED",
    "evidence_level": "verified",
    "link_version": 99,
    "link_hold": None,
    "link_legacy": True,
    "link_stamp": '{"value": {}}',
}
_TYPES = {"score": "int", "evidence": "jsonb", "reviewed": "timestamptz", "flag": "bool"}
_NOW = datetime.now(UTC)


def _signals(*names, **members):
    return json.dumps([{"signal_name": name, "weight": 0.5, **members} for name in names])


_WEAK = _signals("guess", source="inference")
_GOOD = {
    "score": [0, 30, 49, 50, 56, 63, 70, 72, 79, 80, 81, 81, 89, 90, 90, 91, 100, 100],
    "evidence": [
        *[_signals("name", "born")] * 4,
        _signals("name", "o'clock \\ é", source="direct_observation"),
        _signals("name"),
        json.dumps(
            [*json.loads(_signals("name", "born")), {"signal_name": "died", "weight": -0.5}]
        ),
        _WEAK,
    ],
    "method": ["fuzzy", "fuzzy", "fuzzy", "exact"],
    "matcher": ["names", "names", "names", "dates", "stranger", None],
    "context": [None, None, None, "jazz"],
    "reviewed": [_NOW - timedelta(minutes=minutes) for minutes in range(4)],
    "flag": [False] * 9 + [True],
    "note": [None, None, "one", "two"],
}
_BAD = [
    {"score": 101},
    {"score": None},
    {"tier": "PROBABLE"},
    {"tier": "verified"},
    {"evidence": "[]"},
    {"evidence": '[{"weight": 1}]'},
    {"method": "guess"},
    {"reviewed": _NOW - timedelta(days=3)},
    {"reviewed": None},
    {"flag": None},
]
_SET_LISTS = [
    *[list(COLUMN)] * 4,
    list(CLAIM),
    ["score", "tier"],
    ["score", "tier", "evidence", "note"],
    ["evidence", "reviewed"],
    ["note"],
    ["flag", "reviewed"],
]


class Statement(NamedTuple):
    text: str
    apply: Callable[[], object]
    copied: tuple = ()  # the rows of a COPY


def key_of(key):
    return dict(zip(("source_id", "target_id"), ENDS[key], strict=True))


def place_of(link_key):
    return ENDS.index((link_key["source_id"], link_key["target_id"]))


def document(row):
    """As submit takes it."""
    link = key_of(row.key) | {column: getattr(row, name) for name, column in COLUMN.items()}
    reviewed = row.reviewed and row.reviewed.isoformat()
    return link | {"evidence": json.loads(row.evidence), "last_reviewed": reviewed}


def literal(value):
    return sql.quote(value)


def _typed(name, value):
    return f"{literal(value)}::{_TYPES.get(name, 'text')}"


def _values(rows):
    def one(row):
        key = map(literal, key_of(row.key).values())
        return ", ".join([*key, *(_typed(name, getattr(row, name)) for name in COLUMN)])

    return "VALUES " + ", ".join(f"({one(row)})" for row in rows)


def _among(keys):
    return f"(source_id, target_id) IN ({', '.join(str(ENDS[key]) for key in keys)})"


def _assign(changes):
    return [f"{COLUMN[name]} = {_typed(name, value)}" for name, value in changes.items()]


class Statements:
    def __init__(self, model, chance):
        self.model, self.chance = model, chance

    def some_keys(self, repeats=False):
        count = self.chance.choice([1, 1, 2, 3, len(KEYS)])
        return self.chance.choices(KEYS, k=count) if repeats else self.chance.sample(KEYS, count)

    def row(self, key):
        """Often close to the stored link, where a factor could be applied twice or not at all."""
        chance, link = self.chance, self.model.links.get(key)
        values = {name: chance.choice(choices) for name, choices in _GOOD.items()}
        row = Row(key=key, tier=tier_of(values["score"]), **values)
        if link and chance.random() < 0.5:
            near = link.row.with_pair(chance.choice([link.claimed, link.row.pair, row.pair]))
            name = chance.choice([*_GOOD][1:])
            row = replace(near, **{"flag": False, name: values[name]})
        elif not link and chance.random() < 0.4:  # or DB1 would seldom hold a link to promote
            row = replace(row, evidence=_WEAK)
        return replace(row, **chance.choice(_BAD)) if chance.random() < 0.1 else row

    def insert(self, keys):
        rows = self._mostly_new(keys)
        text = f"INSERT INTO {TABLE} ({COLUMNS}) {_values(rows)}"
        return Statement(text, lambda: [self.model.insert(row) for row in rows])

    def copy(self, keys):
        rows = self._mostly_new(keys)
        lines = [[*key_of(r.key).values(), *(getattr(r, name) for name in COLUMN)] for r in rows]
        text = f"COPY {TABLE} ({COLUMNS}) FROM STDIN"
        return Statement(text, lambda: [self.model.insert(row) for row in rows], tuple(lines))

    def do_nothing(self, keys):
        rows = [self.row(key) for key in keys]
        then = self.chance.choice(
            ["DO NOTHING", "(source_id, target_id) DO UPDATE SET note = 'never' WHERE false"]
            if len(set(keys)) == len(keys)
            else ["DO NOTHING"]
        )
        text = f"INSERT INTO {TABLE} ({COLUMNS}) {_values(rows)} ON CONFLICT {then}"
        return Statement(text, lambda: [self.model.insert(row, lambda *_: None) for row in rows])

    def upsert(self, keys):
        chance, rows = self.chance, [self.row(key) for key in keys]
        fields, only_higher = chance.choice(_SET_LISTS), chance.random() < 0.15
        columns = [COLUMN[name] for name in fields]
        if len(rows) == 1 and len(fields) == len(COLUMN) and chance.random() < 0.5:
            changes = _assign({name: getattr(rows[0], name) for name in fields})
        else:
            columns += chance.choice([[], [], list(GATE_OWNED)])
            changes = [f"{column} = EXCLUDED.{column}" for column in columns]
        text = (
            f"INSERT INTO {TABLE} AS link ({COLUMNS}) {_values(rows)}"
            f" ON CONFLICT (source_id, target_id) DO UPDATE SET {', '.join(changes)}"
        )
        if only_higher:
            text += " WHERE EXCLUDED.confidence_score > link.confidence_score"
        return Statement(text, lambda: [self.model.upsert(r, fields, only_higher) for r in rows])

    def update(self, keys):
        keys, row = self._unordered(keys), self.row(keys[0])
        fields = self.chance.choice([*_SET_LISTS[3:], *([name] for name in COLUMN)])
        changes = {name: getattr(row, name) for name in fields}
        text = f"UPDATE {TABLE} SET {', '.join(_assign(changes))} WHERE {_among(keys)}"
        return Statement(text, lambda: [self.model.update(key, changes) for key in keys])

    def save(self, keys):
        """An ORM writes back every column, with one or none changed."""
        key = keys[0]
        if key not in self.model.links:
            return self.update([key])
        name = self.chance.choice(list(COLUMN))
        changes = asdict(self.model.links[key].row) | {name: getattr(self.row(key), name)}
        del changes["key"]
        spaced = changes | {"evidence": changes["evidence"].replace("0.5", "0.50")}
        if name == "evidence" or changes[name] != getattr(self.model.links[key].row, name):
            spaced = changes
        forged = [f"{column} = {literal(value)}" for column, value in GATE_OWNED.items()]
        text = f"UPDATE {TABLE} SET {', '.join(_assign(spaced) + forged)} WHERE {_among([key])}"
        return Statement(text, lambda: self.model.update(key, changes))

    def merge(self, keys):
        model = self.model
        # The planner's row order would decide between rivals.
        rows = [self.row(key) for key in (keys[:1] if model.has_rivals else self._unordered(keys))]
        deletes = model.table.on_delete == "record"
        text = f"""
            MERGE INTO {TABLE} AS link USING ({_values(rows)}) AS given ({COLUMNS})
            ON (link.source_id, link.target_id) = (given.source_id, given.target_id)
            WHEN MATCHED AND {deletes} AND given.note = 'two' THEN DELETE
            WHEN MATCHED THEN UPDATE SET {", ".join(f"{c} = given.{c}" for c in COLUMN.values())}
            WHEN NOT MATCHED THEN INSERT ({COLUMNS})
                VALUES (given.{COLUMNS.replace(", ", ", given.")})"""

        def apply():
            for row in rows:
                if row.key not in model.links:
                    model.insert(row)
                elif deletes and row.note == "two":
                    model.delete(row.key)
                else:
                    model.update(row.key, asdict(row))

        return Statement(text, apply)

    def delete(self, keys):
        keys = keys[:2]
        text = f"DELETE FROM {TABLE} WHERE {_among(keys)}"
        return Statement(text, lambda: [self.model.delete(key) for key in keys])

    def with_cte(self):
        """Two writes in one statement. A CTE that nothing reads runs after the main one."""
        chance, keys = self.chance, self.chance.sample(KEYS, len(KEYS))
        forms = [self.insert, self.do_nothing, self.upsert, self.update, self.delete]
        main = chance.choice(forms)(keys[: chance.randint(1, 3)])
        cte = chance.choice(forms)(keys[-chance.randint(1, 3) :])
        text = f"WITH other AS ({cte.text}) {main.text}"
        return Statement(text, lambda: (main.apply(), cte.apply()))

    def replacement(self, keys):
        """Deletes a link and inserts it again, in one statement."""
        delete, row = self.delete(keys[:1]), self.row(keys[0])
        text = (
            f"WITH gone AS ({delete.text} RETURNING 1) INSERT INTO {TABLE} ({COLUMNS})"
            f" SELECT * FROM ({_values([row])}) AS given WHERE (SELECT count(*) FROM gone) >= 0"
        )
        return Statement(text, lambda: (delete.apply(), self.model.insert(row)))

    def _mostly_new(self, keys):
        new = [key for key in keys if key not in self.model.links]
        return [self.row(key) for key in (new if new and self.chance.random() < 0.8 else keys)]

    def _unordered(self, keys):
        """Where a block raises, what was audited before it depends on the planner's row order."""
        return keys[:1] if self.model.table.on_block == "reject" else keys
