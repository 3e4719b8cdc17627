"""An embedded PostgreSQL with PL/Python, which needs neither root nor Docker."""

from linkgate.server.binaries import DEFAULT_VERSION, VERSIONS
from linkgate.server.cluster import Server, temporary_server

__all__ = ["DEFAULT_VERSION", "VERSIONS", "Server", "temporary_server"]
