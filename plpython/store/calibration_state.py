"""Loads the bands that calibration asks for, and stores them with the events that it drafts."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ..pg.backend import Backend
from ..pg.json_text import to_json
from ..rules.calibration.bands import Band, Draft, State
from ..rules.calibration.pairs import History, Pair, counted
from ..rules.calibration.scopes import BandKey
from ..rules.policy import Policy
from . import lineage, policies

T = TypeVar("T")
_IDS = ["text", "int8", "int8[]", "int8[]", "int8", "int8"]


class _OnDemand(dict[BandKey, T]):
    def __init__(self, load: Callable[[BandKey], T]) -> None:
        self._load = load

    def __missing__(self, key: BandKey) -> T:
        value = self[key] = self._load(key)
        return value


def read_pairs(db: Backend, ids: Sequence[int]) -> list[Pair]:
    events = lineage.read(db, ids)
    for event in events.values():
        if event.kind != "outcome":
            raise lineage.corrupt(f"lineage event {event.id} is listed as an outcome but is not")
    return [Pair.of(id, events[id].micros, events[id].hash, events[id].body) for id in ids]


class StoredState(State):
    """Use it under policies.lock."""

    def __init__(self, db: Backend) -> None:
        super().__init__(_OnDemand(self._load_band), _OnDemand(self._load_history))
        self._db = db
        self._loaded: dict[BandKey, str] = {}
        self._last_factor_event: int | None = None
        self._last_moves: dict[BandKey, int] = {}

    def _load_band(self, key: BandKey) -> Band:
        rows = self._db.query(
            "SELECT event_id, rises, arrivals, frozen_until FROM linkgate.factor_heads"
            " JOIN linkgate.calibration_bands USING (scope, band) WHERE scope = $1 AND band = $2",
            *key,
        )
        if not rows:
            raise lineage.corrupt(f"band {key[1]} of {key[0]} has no factor")
        id, rises, arrivals, frozen_until = rows[0].values()
        head = lineage.read(self._db, [id])[id]
        if head.kind != "factor" or (head.body["scope"], head.body["band"]) != key:
            raise lineage.corrupt(f"event {id} is not a factor for band {key[1]} of {key[0]}")
        band = Band(
            head.body["factor"], dict(json.loads(rises)), dict(json.loads(arrivals)), frozen_until
        )
        self._loaded[key] = repr(band)
        return band

    def _load_history(self, key: BandKey) -> History:
        rows = self._db.query(
            "SELECT seen, fresh FROM linkgate.calibration_bands WHERE scope = $1 AND band = $2",
            *key,
        )
        return History(*(read_pairs(self._db, ids) for row in rows for ids in row.values()))

    def append(self, drafts: Iterable[Draft], now: int) -> list[tuple[int, Draft]]:
        appended = []
        for draft in drafts:
            id = lineage.append(self._db, draft.kind, draft.body, micros=now)
            appended.append((id, draft))
            if draft.kind == "factor":
                self._last_factor_event = id
                if draft.body.get("move") != "hold":
                    self._last_moves[draft.body["scope"], draft.body["band"]] = id
        heads = {(d.body["scope"], d.body["band"]): id for id, d in appended if d.kind == "factor"}
        for key, id in heads.items():
            self._db.query(
                "INSERT INTO linkgate.factor_heads VALUES ($1, $2, $3)"
                " ON CONFLICT (scope, band) DO UPDATE SET event_id = EXCLUDED.event_id",
                *key,
                id,
            )
        return appended

    def save(self, policy: Policy) -> None:
        db = self._db
        for key in self._loaded.keys() - self.bands.keys():
            for table in ("factor_heads", "calibration_bands"):
                db.query(f"DELETE FROM linkgate.{table} WHERE scope = $1 AND band = $2", *key)
        for key, band in self.bands.items():
            if repr(band) != self._loaded.get(key):
                db.query(
                    "INSERT INTO linkgate.calibration_bands VALUES ($1, $2, $3::json, $4::json, $5)"
                    " ON CONFLICT (scope, band) DO UPDATE SET rises = EXCLUDED.rises,"
                    " arrivals = EXCLUDED.arrivals, frozen_until = EXCLUDED.frozen_until",
                    *key,
                    to_json(list(band.rises.items())),
                    to_json(list(band.arrivals.items())),
                    band.frozen_until,
                )
        for key, history in self.histories.items():
            both = (history.seen, history.fresh)
            db.query(
                "UPDATE linkgate.calibration_bands"
                " SET seen = $3, fresh = $4, seen_count = $5, fresh_count = $6"
                " WHERE scope = $1 AND band = $2",
                *key,
                *([pair.id for pair in pairs] for pairs in both),
                *(len(counted(policy, pairs)) for pairs in both),
                types=_IDS,
            )
        for key, id in self._last_moves.items():
            db.query(
                "UPDATE linkgate.calibration_bands SET last_move = $3"
                " WHERE scope = $1 AND band = $2",
                *key,
                id,
            )
        if self._last_factor_event is not None:
            policies.advance_epoch(db, self._last_factor_event)
