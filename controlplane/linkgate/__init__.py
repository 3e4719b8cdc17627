"""A confidence gate inside PostgreSQL for entity links."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "Blocked",
    "Report",
    "check",
    "entity",
    "record_outcome",
    "run_summary",
    "submit",
    "submit_many",
]

if TYPE_CHECKING:
    from linkgate.client.calls import (
        check,
        entity,
        record_outcome,
        run_summary,
        submit,
        submit_many,
    )
    from linkgate.client.verdicts import Blocked, Report
else:

    def __getattr__(name: str) -> Any:
        """Imports on first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("linkgate.client"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
