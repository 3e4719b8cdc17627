"""A table's name in the lineage, which is its first, and the name that it has now."""

import re

from ..pg.backend import Backend


def lineage_name(db: Backend, name: str) -> str:
    return str(db.scalar("SELECT linkgate._lineage_name($1)", name))


def current_name(db: Backend, known_as: str) -> str:
    """Also of a table that is yet to be guarded."""
    select = "SELECT name FROM linkgate._table_names() WHERE lineage_name = $1 AND name <> $1"
    renamed = db.scalar(select, known_as)
    return str(renamed or re.sub(r"#\d+\Z", "", known_as))
