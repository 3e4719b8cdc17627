"""Claims and outcomes from files, and the files that linkgate writes. No database is involved.

source -> formats (delimited, json_rows, xlsx, parquet) -> survey -> claims or outcomes
"""

from linkgate.files.claims import ClaimFile, read_claims
from linkgate.files.options import ReadOptions
from linkgate.files.outcomes import OutcomeFile, read_outcomes
from linkgate.files.rejects import RejectsWriter
from linkgate.files.rows import Claim, Outcome, Skipped, Unreadable
from linkgate.files.safe_csv import SafeCsvWriter
from linkgate.files.sssom_export import PublishedLink, write_sssom

__all__ = [
    "Claim",
    "ClaimFile",
    "Outcome",
    "OutcomeFile",
    "PublishedLink",
    "ReadOptions",
    "RejectsWriter",
    "SafeCsvWriter",
    "Skipped",
    "Unreadable",
    "read_claims",
    "read_outcomes",
    "write_sssom",
]
