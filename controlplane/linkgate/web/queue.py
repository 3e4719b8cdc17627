"""The queue as a list, and the way from one item to the next."""

from urllib.parse import urlencode

from flask import Blueprint, redirect
from flask.typing import ResponseReturnValue

from linkgate.review import worklist
from linkgate.review.description import records_of_items
from linkgate.review.queue import Filters, Item
from linkgate.web.context import db, link_address, number_given, page, policy, text_given, visit

routes = Blueprint("queue", __name__, url_prefix="/queue")

_FILTERS = ("table", "reason", "matcher")
_LISTED = 50


def _chosen() -> dict[str, str]:
    return {name: value for name in (*_FILTERS, "search") if (value := text_given(name))}


def _selection() -> worklist.Selection:
    table, reason, matcher = (text_given(name) or None for name in _FILTERS)
    return worklist.Selection(
        Filters(table=table, reason=reason, matcher=matcher), text_given("search")
    )


def _onward(item: Item) -> str:
    """What a link's page hands back to `next_item`, to go on from there."""
    return urlencode({**_chosen(), "after": item["id"]})


@routes.get("")
def listing() -> str:
    items = worklist.listed(db(), policy(), _selection(), number_given("after"), _LISTED + 1)
    for item, records in zip(items, records_of_items(db(), policy(), items), strict=True):
        item.update(records=records, onward=_onward(item))
    return page(
        "queue", items=items[:_LISTED], more=len(items) > _LISTED, chosen=_chosen(), policy=policy()
    )


@routes.get("/next")
def next_item() -> ResponseReturnValue:
    item = worklist.next_item(db(), policy(), _selection(), number_given("after"), visit().holder)
    if item:
        return redirect(link_address(item["link_table"], item["link_key"], queue=_onward(item)))
    left = worklist.listed(db(), policy(), _selection(), 0, 1)
    return page("queue_end", left=bool(left), chosen=_chosen())
