"""Where each record ends up, given a list of merges."""

from collections.abc import Iterable

from .names import quote


def resolved(merges: Iterable[tuple[str, str]]) -> dict[str, str]:
    """By old id, its last new one: a to b and b to c give a to c. Raises ValueError."""
    direct: dict[str, str] = {}
    for old, new in merges:
        if old != new and direct.setdefault(old, new) != new:
            raise ValueError(f"{quote(old)} is merged into {quote(direct[old])} and {quote(new)}")
    final: dict[str, str] = {}
    for id in direct:
        chain: dict[str, None] = {}
        while id in direct and id not in final:
            if id in chain:
                raise ValueError(f"{quote(id)} is merged, by way of others, into itself")
            chain[id], id = None, direct[id]
        final |= dict.fromkeys(chain, final.get(id, id))
    return final
