"""The few functions of the server that extensions in C call, and that SQL has no way to.

None of them raises an error, which would jump over Python's stack.
"""

import ctypes
import os
from collections.abc import Callable
from ctypes import byref, c_bool, c_char_p, c_int, c_uint
from functools import cache
from typing import TypeVar

T = TypeVar("T")

# From miscadmin.h. The first forbids SET ROLE, as inside a SECURITY DEFINER function.
_LOCAL_USERID_CHANGE, _NOFORCE_RLS = 0x1, 0x4


@cache
def _server() -> ctypes.CDLL:
    server = ctypes.PyDLL("postgres.exe" if os.name == "nt" else None)
    server.HaveNFreeProcs.restype = c_bool
    return server


@cache
def _search_path() -> c_char_p:
    return c_char_p.in_dll(_server(), "namespace_search_path")


def path_is_pinned() -> bool:
    return _search_path().value == b"pg_catalog, pg_temp"


def as_role(role: int, task: Callable[[], T], past_forced_security: bool = False) -> T:
    """Changes role as a foreign key's check does, and undoes any SET as ANALYZE does."""
    server, user, context = _server(), c_uint(), c_int()
    server.GetUserIdAndSecContext(byref(user), byref(context))
    level = server.NewGUCNestLevel()
    flags = _LOCAL_USERID_CHANGE | _NOFORCE_RLS * past_forced_security
    server.SetUserIdAndSecContext(role, context.value | flags)
    try:
        return task()
    finally:
        server.AtEOXact_GUC(False, level)
        server.SetUserIdAndSecContext(user, context)


def has_free_slots(count: int) -> bool:
    """The test that a login must pass to leave the reserved connection slots free."""
    return bool(_server().HaveNFreeProcs(count, byref(c_int())))  # 15 reads only the first
