"""The figures of `status` in Prometheus text format."""

from linkgate.lifecycle.status import Status

_GAUGES = {
    "policy_version": "The policy version in force.",
    "unsealed_events": "Events that no seal covers yet.",
    "seal_lag_seconds": "Age of the oldest unsealed event.",
    "calibration_waiting": "Outcomes waiting in bands that are due a cycle.",
    "calibration_bands_due": "Bands that are due a cycle.",
    "calibration_lag_seconds": "Age of the oldest outcome that is due a cycle.",
    "review_open": "Open review items.",
    "review_oldest_seconds": "Age of the oldest open review item.",
    "same_release": "1 if the package and the database have the same release.",
    "standby": "1 on a standby.",
}


def exposition(status: Status) -> str:
    def label(table: str) -> str:
        escaped = table.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        return f'{{table="{escaped}"}}'

    durable = status.audit and status.audit == "durable"
    return "".join(
        [
            _gauge("drift", "Differences from what was deployed.", {"": len(status.drift)}),
            _gauge("warnings", "Warnings that status prints.", {"": len(status.warnings)}),
            _gauge("audit_durable", "1 if audit rows outlive a rollback.", {"": durable}),
            *(_gauge(name, help, {"": getattr(status, name)}) for name, help in _GAUGES.items()),
            _gauge(
                "table_attached",
                "0 if the table is detached or gone.",
                {label(table.name): table.state == "guarded" for table in status.tables},
            ),
            _gauge(
                "unadopted_rows",
                "Rows that the gate has not judged.",
                {label(table.name): table.unadopted for table in status.tables},
            ),
        ]
    )


def _gauge(name: str, help: str, samples: dict[str, float | str | None]) -> str:
    lines = [
        f"linkgate_{name}{labels} {float(value):.15g}\n"
        for labels, value in samples.items()
        if value is not None
    ]
    return f"# HELP linkgate_{name} {help}\n# TYPE linkgate_{name} gauge\n{''.join(lines)}"
