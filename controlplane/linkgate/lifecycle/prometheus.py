"""The figures of `status` in Prometheus text format."""

from typing import Any

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from linkgate.lifecycle.status import Status

_GAUGES = {
    "drift": "Differences from what was deployed.",
    "warnings": "Warnings that status prints.",
    "audit_durable": "1 if audit rows outlive a rollback.",
    "policy_version": "The policy version in force.",
    "unsealed_events": "Events that no seal covers yet.",
    "seal_lag_seconds": "Age of the oldest unsealed event.",
    "unsigned_events": "Events that no checkpoint covers yet.",
    "checkpoint_lag_seconds": "How long the oldest of those has waited for a checkpoint.",
    "calibration_waiting": "Outcomes waiting in bands that are due a cycle.",
    "calibration_bands_due": "Bands that are due a cycle.",
    "calibration_lag_seconds": "Age of the oldest outcome that is due a cycle.",
    "review_open": "Open review items.",
    "review_oldest_seconds": "Age of the oldest open review item.",
    "same_release": "1 if the package and the database have the same release.",
    "standby": "1 on a standby.",
}
_TABLE_GAUGES = {
    "table_attached": "0 if the table is detached or gone.",
    "unadopted_rows": "Rows that the gate has not judged.",
}
_PUBLISHED_GAUGES = {
    "links": ("published_links", "Links in the table's published view."),
    "known_false": ("known_false_links", "Links whose latest outcome is an unsettled failure."),
    "conflicts": ("conflicts", "Open review items that show a rival of a stored link."),
    "crowded_records": ("crowded_records", "Records with more published links than is allowed."),
    "entity_conflicts": ("entity_conflicts", "Entities that go against the table's cardinality."),
}


def exposition(status: Status) -> str:
    """A figure that could not be read has no sample."""
    registry = CollectorRegistry()
    figures: dict[str, Any] = vars(status) | {
        "drift": len(status.drift),
        "warnings": len(status.warnings),
        "audit_durable": status.audit and status.audit == "durable",
    }
    for name, help in _GAUGES.items():
        if figures[name] is not None:
            Gauge(f"linkgate_{name}", help, registry=registry).set(figures[name])
    attached, unadopted = (
        Gauge(f"linkgate_{name}", help, ["table"], registry=registry)
        for name, help in _TABLE_GAUGES.items()
    )
    for table in status.tables:
        attached.labels(table.name).set(table.state == "guarded")
        if table.unadopted is not None:
            unadopted.labels(table.name).set(table.unadopted)
    for member, (name, help) in _PUBLISHED_GAUGES.items():
        gauge = Gauge(f"linkgate_{name}", help, ["table"], registry=registry)
        for table in status.tables:
            if table.published:
                gauge.labels(table.name).set(getattr(table.published, member))
    certified = Gauge(
        "linkgate_certified_precision",
        "What the latest certificate guarantees of today's published links.",
        ["table", "tier"],
        registry=registry,
    )
    for each in status.certificates:
        labels = (each.certificate.link_table, each.certificate.tier or "all")
        certified.labels(*labels).set((each.since and each.since.precision) or 0)
    return generate_latest(registry).decode()
