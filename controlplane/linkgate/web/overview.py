"""The start page: what each table publishes, what waits, and its certificate."""

from typing import Any

from flask import Blueprint

from linkgate import certificates
from linkgate.database import scalar
from linkgate.review.guarded import count_published
from linkgate.review.labelling import latest_samples
from linkgate.review.worklist import waiting
from linkgate.web.context import db, page, policy

routes = Blueprint("overview", __name__)

_HAS_LINKS = "SELECT EXISTS (SELECT FROM linkgate.link_history WHERE link_table = %s)"


@routes.get("/")
def start() -> str:
    queues = waiting(db())
    tables: list[dict[str, Any]] = [
        {
            "name": name,
            "published": count_published(db(), table),
            "waiting": queues.get(name, {}),
            "total": sum(queues.get(name, {}).values()),
            "is_empty": not scalar(db(), _HAS_LINKS, [name]),
            "certificate": certificates.latest(db(), name),
            "samples": latest_samples(db(), name),
        }
        for name, table in policy().tables.items()
    ]
    tables.sort(key=lambda table: (table["is_empty"], not table["waiting"]))
    return page("start", tables=tables)
