"""What every job needs of PostgreSQL: connections, transactions and a guarded table's shape."""

from linkgate.database.connections import Connection, connect, explain_error, records, scalar

__all__ = ["Connection", "connect", "explain_error", "records", "scalar"]
