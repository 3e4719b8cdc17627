"""How the demo speaks, and how it stops when the gate does not do what it says."""

from collections.abc import Callable

from linkgate.errors import Refused

TABLE = "db2.entity_links"
Say = Callable[[str], None]


def require(holds: object, expectation: str, found: object) -> None:
    if not holds:
        raise Refused(
            f"The demo went wrong: it expected {expectation}, and found {found}. "
            "This is a fault in linkgate; please report it with this output."
        )
