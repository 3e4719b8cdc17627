"""Creates schema linkgate_db1 in a separate DB1, and keeps it at this release's version."""

from linkgate.database import Connection, scalar
from linkgate.errors import NoDatabase, Refused
from linkgate.lifecycle import scripts

_SETUP_LOCK = int.from_bytes(b"link_db1")
# Every role that delivers here must be able to read it.
_VERSION_TABLE = """
    CREATE TABLE IF NOT EXISTS linkgate_db1.schema_version AS SELECT 0 AS version;
    GRANT SELECT ON linkgate_db1.schema_version TO PUBLIC"""


def prepare(db1: Connection) -> None:
    """Version N is the schema after the first N scripts of sql/db1/."""
    steps = scripts.db1_migrations()
    if _is_ready(db1, len(steps)):
        return
    if scalar(db1, "SHOW server_encoding") != "UTF8":
        raise NoDatabase("DB1 could not hold every claim. Create it with ENCODING 'UTF8'.")
    with db1.transaction():
        db1.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        db1.execute("SELECT pg_advisory_xact_lock(%s)", [_SETUP_LOCK])
        if not _is_ready(db1, len(steps)):
            for step in steps[_version(db1) :]:
                db1.execute(step.text.encode())
            db1.execute(_VERSION_TABLE)
            db1.execute("UPDATE linkgate_db1.schema_version SET version = %s", [len(steps)])


def _is_ready(db1: Connection, wanted: int) -> bool:
    version = _version(db1)
    if version > wanted:
        raise Refused(
            f"DB1's schema is version {version}, and this linkgate knows only up to {wanted}. "
            "Upgrade the linkgate package; nothing was delivered."
        )
    # A role that only delivers leaves it to the schema's owner to record the version.
    may_record = "SELECT has_schema_privilege('linkgate_db1', 'CREATE')"
    return version == wanted and (_has_table(db1, "schema_version") or not scalar(db1, may_record))


def _version(db1: Connection) -> int:
    """linkgate 0.1.0 made version 1, and did not record it."""
    if _has_table(db1, "schema_version"):
        return int(scalar(db1, "SELECT version FROM linkgate_db1.schema_version"))
    return 1 if _has_table(db1, "sources") else 0


def _has_table(db1: Connection, name: str) -> bool:
    query = "SELECT true FROM pg_tables WHERE schemaname = 'linkgate_db1' AND tablename = %s"
    return bool(scalar(db1, query, [name]))
