"""What a writer of links uses: the gate's functions, its reports, and the form of a claim."""

from linkgate.client.calls import check, entity, record_outcome, run_summary, submit, submit_many
from linkgate.client.verdicts import Blocked, Report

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
