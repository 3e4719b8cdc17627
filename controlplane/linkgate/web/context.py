"""What the handlers share: this request's visitor, connection and policy, and drawing a page."""

import json
from typing import Any

from flask import abort, g, request, url_for
from markupsafe import Markup, escape

from linkgate.database import Connection
from linkgate.pages import render
from linkgate.plpython.rules.policy import Policy, Table
from linkgate.policy.versions import read_version
from linkgate.review import reasons
from linkgate.review.records import End, Key
from linkgate.web import wording
from linkgate.web.access import Visit

_LARGEST_ID = 2**63 - 1


def visit() -> Visit:
    found: Visit = g.visit
    return found


def db() -> Connection:
    if "connection" not in g:
        g.connection = visit().connection()
    connection: Connection = g.connection
    return connection


def policy() -> Policy:
    if "policy" not in g:
        g.policy = read_version(db()).policy
    found: Policy = g.policy
    return found


def table_named(name: str) -> Table:
    return policy().tables.get(name) or abort(404, "That table is not guarded.")


def text_given(name: str) -> str:
    return request.values.get(name, "").strip()


def number_given(name: str, lowest: int = 0, highest: int = _LARGEST_ID) -> int:
    number = request.values.get(name, 0, type=int)
    if not lowest <= number <= highest:
        abort(400, f"The {name} must be a whole number from {lowest:,} to {highest:,}.")
    return number


def link_address(table: str, key: Key, **more: Any) -> str:
    return url_for("links.show", table=table, key=json.dumps(key, ensure_ascii=False), **more)


def record_address(end: End) -> str:
    return url_for("lookup.record", id=list(end.id), dataset=end.dataset)


def page(name: str, **values: object) -> Markup:
    """Addresses are escaped here, or a long one would be shortened like any other text."""
    visitor: Visit | None = g.get("visit")
    notice = None
    if visitor and name != "failure":
        notice, visitor.notice = visitor.notice, None
    return render(
        f"review/{name}.html",
        url=lambda endpoint, **given: escape(url_for(endpoint, **given)),
        link_url=lambda *link, **more: escape(link_address(*link, **more)),
        record_url=lambda end: escape(record_address(end)),
        request=request,
        visit=visitor,
        notice=notice,
        words=wording,
        reasons=reasons,
        **values,
    )
