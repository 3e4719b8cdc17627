"""Looking a record up."""

from flask import Blueprint, abort, redirect, request
from flask.typing import ResponseReturnValue

from linkgate.review.cases import read_links
from linkgate.review.lookup import entity_of, find_records, is_same, keys_of
from linkgate.review.records import End, read_records, records_of
from linkgate.web.context import db, page, policy, record_address, text_given
from linkgate.web.differences import compare

routes = Blueprint("lookup", __name__)

_LISTED = 50


@routes.get("/look-up")
def search() -> ResponseReturnValue:
    text = text_given("text")
    found = find_records(db(), policy(), text, _LISTED + 1) if text else []
    if len(found) == 1:
        return redirect(record_address(found[0].end))
    return page("search", text=text, records=found[:_LISTED], more=len(found) > _LISTED)


@routes.get("/record")
def record() -> str:
    end = End(tuple(request.args.getlist("id")), request.args.get("dataset"))
    if not end.id:
        abort(404, "That address names no record.")
    tables = []
    for name, table in policy().tables.items():
        keys = keys_of(db(), table, end)
        shown = records_of(db(), policy(), name, keys)
        own = [
            k for k, ends in zip(keys, shown, strict=True) if any(is_same(r.end, end) for r in ends)
        ]
        if links := read_links(db(), policy(), name, own[:_LISTED]):
            links.sort(key=lambda link: (not link.published, -(link.score or 0)))
            entity = entity_of(db(), policy(), links[0], end) if table.ends else []
            tables.append(
                {"name": name, "links": links, "entity": entity, "more": len(own) > _LISTED}
            )
    found = read_records(db(), policy(), [end])[end]
    return page("record", record=found, tables=tables, compare=compare)
