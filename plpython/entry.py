"""What SQL calls. There is one Entry in a backend, and it owns the one Gate."""

import gc
import importlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .pg.backend import Backend
from .pg.errors import NOT_ALLOWED, GateError, sqlstate_of
from .pg.json_text import to_json

if TYPE_CHECKING:
    from .gate.gate import Gate

# A batch holds many objects at once, which Python would search for cycles again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_CLIENT_JOBS = {
    **dict.fromkeys(("submit", "submit_many", "check", "ranks"), "clients.links"),
    **dict.fromkeys(("submit_staged", "check_staged", "describe"), "clients.bulk"),
    "withdraw": "review.withdrawals",
    **dict.fromkeys(("find_links", "explain_own"), "agents.links"),
    **dict.fromkeys(("assess", "assess_as", "own_calibration"), "agents.matchers"),
    "entity": "entities.lookup",
    "entity_conflicts": "entities.conflicts",
}


class Entry:
    def __init__(self, plpy: Any, code_hash: str, sources: Mapping[str, str]) -> None:
        self.db = Backend(plpy, code_hash, sources)

    @cached_property
    def gate(self) -> "Gate":
        """Compiled on first use: the sealer's backend never needs it."""
        from .gate.gate import Gate

        return Gate(self.db)

    def lowest_connected(self, ends: bytes) -> Sequence[int]:
        from .rules.entities import lowest_connected

        return lowest_connected(ends)

    def call(self, job: str, arguments: list[str | None]) -> str:
        """Run jobs.MODULE.FUNCTION, and give linkgate._answer a value or an error to raise."""
        module, _, name = job.rpartition(".")
        function = getattr(importlib.import_module(f".jobs.{module}", __package__), name)
        self.db.forget_owners()
        thresholds = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            value = function(getattr(self, function.__code__.co_varnames[0]), *arguments)
        except GateError as error:
            return to_json({"error": error.fields()})
        except self.db.plpy.SPIError as error:
            _, detail, hint, *_ = getattr(error, "spidata", (None, None, None))
            state = sqlstate_of(error)
            fields = GateError(state, str(error), hint or "Nothing was changed.", detail).fields()
            return to_json({"error": fields})
        finally:
            gc.set_threshold(*thresholds)
        return to_json({"value": value})

    def call_as_client(self, job: str, arguments: list[str | None]) -> str:
        if job not in _CLIENT_JOBS:
            refusal = GateError(NOT_ALLOWED, "no such entry", "Call linkgate's public functions.")
            return to_json({"error": refusal.fields()})
        return self.call(f"{_CLIENT_JOBS[job]}.{job}", arguments)
