"""The review page: a small Flask site over `linkgate.review`, served by waitress."""

from linkgate.web.access import Access
from linkgate.web.server import Site, open_site

__all__ = ["Access", "Site", "open_site"]
