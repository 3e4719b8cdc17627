"""Puts files of claims and outcomes to the database, in batches that each commit."""

from linkgate.loading.batches import Summary
from linkgate.loading.claims import load_claims, open_claims
from linkgate.loading.outcomes import load_outcomes

__all__ = ["Summary", "load_claims", "load_outcomes", "open_claims"]
