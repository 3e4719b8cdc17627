"""Lets one process at a time download PostgreSQL or start a server."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import lock_descriptor


@contextmanager
def exclusive(path: Path, waiting_for: str) -> Iterator[int]:
    """Hold the lock at `path`. Yields its descriptor, which a child process can share."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        if not lock_descriptor(descriptor, blocking=False):
            print(f"Waiting for {waiting_for}...", file=sys.stderr)
            lock_descriptor(descriptor)
        yield descriptor
    finally:
        os.close(descriptor)
