"""Takes content out of the lineage: one record's, or what is old and no longer needed."""

from ...pg.backend import Backend
from ...store import rewrites


def is_rewriting(db: Backend) -> bool:
    return rewrites.is_rewriting
