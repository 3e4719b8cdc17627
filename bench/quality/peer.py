"""Best-first matching, with the threshold that is best in hindsight. It uses every label."""

from typing import Any

from bench.quality.datasets import Dataset, Mark, key_of


def best_first(dataset: Dataset) -> Mark:
    """Of equal scores the heavier evidence wins, and then the earlier line."""
    sources, targets, winners = set(), set(), {}
    for claim in sorted(dataset.claims, key=_strength, reverse=True):
        source, target = key_of(claim)
        if source not in sources and target not in targets:
            sources.add(source)
            targets.add(target)
            winners[source, target] = claim["confidence_score"]
    return max(
        dataset.mark(link for link, score in winners.items() if score >= threshold)
        for threshold in set(winners.values())
    )


def _strength(claim: dict[str, Any]) -> tuple[int, float]:
    return claim["confidence_score"], sum(signal["weight"] for signal in claim["evidence"])
