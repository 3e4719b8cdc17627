"""Short ways to draw and label a certificate, and to check it against `verify`."""

from linkgate import certificates
from linkgate.audit.verify import verify
from linkgate.database.tables import describe
from tests.support.histories import record
from tests.support.links import TABLE, claim, insert


def fill(db, numbers, **fields):
    insert(db, *(claim(n, **fields) for n in numbers))


def sampled(db, drawn):
    """The numbers of the sampled links, in the order drawn."""
    rows = certificates.sample(db, describe(db, drawn.link_table), drawn.id)
    return [int(row["source_id"].removeprefix("a:")) for row in rows]


def certified(db, size, false=0, **request):
    """A draw whose first `false` links are labelled false, and the rest true."""
    drawn = certificates.draw(db, TABLE, size, **request)
    numbers = sampled(db, drawn)
    record(db, {n: "failure" if n in numbers[:false] else "success" for n in numbers})
    return certificates.find(db, drawn.id)


def agreed(db):
    """Every certificate, oldest first, once `verify` has come to the same as the server."""
    result = verify(db)
    assert result.problems == [], result.problems
    listed = certificates.listed(db)[::-1]
    assert result.certificates == listed, (result.certificates, listed)
    return result.certificates
