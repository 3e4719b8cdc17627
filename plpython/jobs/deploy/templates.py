"""Fills in the files of sql/templates/ for one table."""

import re

from ...pg.backend import Backend
from ...rules.link_keys import literal, quote
from ...rules.rivals import seats_sql
from ...store import ends, lineage
from ...store.layout import Layout
from . import shards

# The first test only spares ordinary writers the call.
_NOT_REPLICATED = (
    "current_setting('session_replication_role') <> 'replica' OR NOT linkgate._is_replicating()"
)
_NEWLY_PUBLISHED = """
            SELECT * FROM (SELECT row_number() OVER () AS "linkgate place", * FROM new_links) link
            WHERE NOT link.@link_legacy@ AND "linkgate place" IN (
                SELECT place
                FROM (SELECT row_number() OVER (), was.@link_legacy@ FROM old_links AS was)
                    AS earlier (place, legacy)
                WHERE legacy IS NOT FALSE)"""


def finisher(db: Backend, layout: Layout) -> str:
    values = _values(layout) | {
        "key": layout.key_sql("link"),
        "matcher_text": _as_text(layout, "matcher"),
        "context_text": _as_text(layout, "context"),
        "append_events": lineage.append_sql("SELECT * FROM event"),
    }
    appended = lineage.appended_sql(fill(db.template("applications"), values), returning="id")
    values["append_applications"] = f"{appended} {lineage.QUEUE_SQL}"
    types = {name: column.type for name, column in layout.columns.items()}
    for name, links in (
        ("take_inserted_seats", "SELECT * FROM new_links"),
        ("take_updated_seats", _NEWLY_PUBLISHED),
    ):
        seats = values | {"seats": seats_sql(layout.table, types), "links": fill(links, values)}
        values[name] = fill(db.template("take_seats"), seats) if layout.has_seats else ""
    return fill(db.template("finish"), values)


def triggers(
    db: Backend, layout: Layout, relation: str, detached: bool, with_rows: bool
) -> dict[str, str]:
    """By name, each definition from the word TRIGGER on. `relation` may be a partition."""
    version = layout.field("link_version")
    values = _values(layout) | {
        "relation": relation,
        "finisher": layout.finisher_name,
        "not_replicated": _NOT_REPLICATED,
        "stamp_column": literal(layout.field("link_stamp")),
        "select_link": literal(f"SELECT {layout.key_sql('($1)')}, ($1).{version}"),
    }
    files = ["detached_triggers" if detached else "triggers"]
    if layout.shard and not detached:
        files.append("shard_triggers")
        values["belongs"] = shards.belongs(layout, "NEW")
    found = (
        match
        for file in files
        for match in re.finditer(r'CREATE (TRIGGER "(.+?)".*?);', db.template(file), re.DOTALL)
    )
    return {
        match[2]: fill(match[1], values)
        for match in found
        if with_rows or "FOR EACH ROW" not in match[1]
    }


def published(db: Backend, layout: Layout, columns: list[str]) -> str:
    values = {
        "relation": layout.sql_name,
        "published_columns": ", ".join(map(quote, columns)),
        "key": layout.key_sql("link"),
    }
    return fill(db.template("published"), _values(layout) | values)


def entities(db: Backend, layout: Layout, links_sql: str) -> str:
    return fill(db.template("entities"), ends.template_values(layout) | {"published": links_sql})


def crowded_entities(db: Backend, layout: Layout, links_sql: str) -> str:
    values = {
        "links": links_sql,
        "entities": entities(db, layout, "TABLE link"),
        "key": layout.key_sql("published"),
    }
    values |= _values(layout) | ends.template_values(layout)
    return fill(db.template("crowded_entities"), values)


def fill(template: str, values: dict[str, str]) -> str:
    return re.sub(r"@(\w+)@", lambda mark: values[mark[1]], template)


def _values(layout: Layout) -> dict[str, str]:
    """Each field of the claim stands for its column."""
    columns = {field: layout.field(field) for field in layout.table.columns}
    return columns | {"table": literal(layout.name)}


def _as_text(layout: Layout, field: str) -> str:
    """A cast of an enum could be a user's own code."""
    value = f"link.{layout.field(field)}"
    if layout.columns[layout.table.columns[field]].type == "enum":
        return f"CASE WHEN {value} IS NOT NULL THEN concat({value}) END"
    return value
