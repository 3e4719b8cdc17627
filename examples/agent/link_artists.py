"""An agent's loop: check, read the report, gather what is missing, submit.

The artists and the catalogue are synthetic, and `recall` stands in for a language model.
"""

import os
from datetime import UTC, datetime

import psycopg

import linkgate

TABLE = "db2.entity_links"
OURS = {
    "shop:1": {"full_name": "Ilse Varnhagen", "birth_year": 1904},
    "shop:2": {"full_name": "Tomas Okonjo", "birth_year": 1951},
}
CATALOGUE = {
    "museum:17": {"full_name": "Ilse Varnhagen", "birth_year": 1904},
    "museum:42": {"full_name": "Tomas Okonjo", "birth_year": 1887},
}


def recall():
    """A model is as sure of the wrong link as of the right one."""
    for source, target in zip(OURS, CATALOGUE, strict=True):
        yield {
            "source_id": source,
            "target_id": target,
            "matcher": "agent",
            "match_method": "inferred",
            "confidence_score": 92,
            "confidence_tier": "VERIFIED",
            "requires_review": False,
            "evidence": [
                {"signal_name": "full_name", "weight": 0.5, "source": "model_knowledge"},
                {"signal_name": "birth_year", "weight": 0.5, "source": "model_knowledge"},
            ],
        }


def look_up(link, name):
    """What the catalogue says goes into the evidence, whether for the link or against it."""
    agrees = OURS[link["source_id"]][name] == CATALOGUE[link["target_id"]][name]
    return {
        "signal_name": name,
        "weight": 0.5 if agrees else -0.5,
        "source": "direct_observation",
        "origin": "museum_catalogue",
        "observed_at": datetime.now(UTC),
    }


def settle(connection, link):
    print(f"{link['source_id']} and {link['target_id']}")
    link["last_reviewed"] = datetime.now(UTC)
    report = linkgate.check(connection, TABLE, link)
    print(f"  check: {report.status} as {report.tier}")

    # Only a report about the evidence has `evidence`. Looking things up would not mend the others.
    if report.evidence and (report.flags or report.caveat or not report.passed):
        for trap in report.evidence["traps"]:
            print(f"  trap: {trap['message']}")
        for place, signal in enumerate(report.evidence["signals"]):
            if signal["level"] not in ("high", "verified"):
                link["evidence"][place] = look_up(link, signal["name"])

    report = linkgate.submit(connection, TABLE, link)
    print(f"  submit: {report.status} as {report.reason or report.tier}")
    print(f"  to the user: {report.evidence['wording'] if report.evidence else report.next_step}")


with psycopg.connect(os.environ["LINKGATE_DSN"], autocommit=True) as connection:
    for link in recall():
        settle(connection, link)
