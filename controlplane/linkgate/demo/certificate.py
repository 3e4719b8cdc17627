"""Certifies the demo's table, after both matchers have written links that nobody has labelled."""

from random import Random
from textwrap import fill

from psycopg.types.json import Jsonb

from linkgate import certificates
from linkgate.database import Connection
from linkgate.database.tables import describe
from linkgate.demo.matchers import ACCURACY, ROUNDS, claim_links
from linkgate.demo.narration import TABLE, Say, require


def show_certificate(connection: Connection, say: Say) -> None:
    random, truth = Random(0), {}
    for matcher in ACCURACY:
        for link in claim_links(connection, matcher, ROUNDS + 1, random):
            truth[tuple(link.key.values())] = link.is_true
    table, drawn = describe(connection, TABLE), certificates.draw(connection, TABLE)
    keys = [
        {name: row[name] for name in table.key}
        for row in certificates.sample(connection, table, drawn.id)
        if row["outcome"] is None
    ]
    # The two links of the first steps are true.
    outcomes = [{"key": key, "outcome": truth.get(tuple(key.values()), True)} for key in keys]
    connection.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(outcomes)])
    result = certificates.find(connection, drawn.id)
    require(result.state == "finished" and not result.unanswered, "every link answered", result)
    say("\n10. One more round gets no outcomes. A random sample of published links is labelled.")
    say(fill(result.sentence, 100, initial_indent="   => ", subsequent_indent=" " * 6))
