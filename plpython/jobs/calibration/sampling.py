"""Tells linkgate.spot_check how many claims to draw from each band."""

import json
from typing import Any

from ...gate.gate import Gate
from ...rules.calibration import sampling


def shares(gate: Gate, bands: str, size: str) -> list[dict[str, Any]]:
    """Each band lists its waiting claims as [context, claimed score, how many]."""
    rules, given = gate.refresh().rules, json.loads(bands)
    strata = []
    for band in given:
        scores = [
            (rules.calibrated(band["matcher"], context, claimed), count)
            for context, claimed, count in band["claims"]
        ]
        waiting = sum(count for _, count in scores)
        admitted = sum(count for score, count in scores if score >= rules.policy.gate.probable_from)
        expected = sum(score * count for score, count in scores) / (100 * waiting)
        strata.append(
            sampling.Stratum(waiting, admitted, expected, band["outcomes"], band["successes"])
        )
    return [
        {"matcher": band["matcher"], "band": band["band"], "share": share}
        for band, share in zip(given, sampling.shares(rules.policy, strata, int(size)), strict=True)
    ]
