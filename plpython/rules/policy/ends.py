"""Checks that a table's key, ends, cardinality, dataset and symmetry fit together."""

from collections.abc import Iterator
from typing import Any

from ..names import quote


def mistakes_in_ends(table: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Each is the key at fault, what is wrong and what to do."""
    key, cardinality = table["key"], table.get("cardinality", "many_to_many")
    ends = table.get("ends") or (tuple((name,) for name in key) if len(key) == 2 else ())
    if not ends:
        needing = {
            "cardinality": cardinality != "many_to_many",
            "dataset": "dataset" in table,
            "records": "records" in table,
            "symmetric": table.get("symmetric"),
        }
        advice = 'Add the columns of each end, such as ends = [["a_site", "a_id"], ["b_id"]].'
        for name in filter(needing.get, needing):
            yield name, "needs `ends`, as the key is not two columns", advice
        return
    for column in dict.fromkeys((*ends[0], *ends[1])):
        if column not in key:
            yield "ends", f"column {quote(column)} is not in the key", f"Use {', '.join(key)}."
    if set(ends[0]) == set(ends[1]):
        yield "ends", "are the same columns twice", "Give each end the columns of its own record."
    if table.get("dataset") == "prefix" and any(len(end) > 1 for end in ends):
        advice = "Name the column that holds each end's dataset."
        yield "dataset", '"prefix" needs ends of one column each', advice
    if table.get("symmetric"):
        if len(ends[0]) != len(ends[1]):
            advice = "Give both ends the same kinds of column, in the same order."
            yield "symmetric", "needs ends of the same number of columns", advice
        if cardinality in ("one_to_many", "many_to_one"):
            advice = 'Use "one_to_one" or "many_to_many", or turn symmetric off.'
            yield "cardinality", f"{quote(cardinality)} tells the ends of a link apart", advice
