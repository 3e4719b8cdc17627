"""What a superuser does on purpose to get past the DDL guard."""

from contextlib import contextmanager


def set_guard(db, state):
    for event in ("start", "drop", "end"):
        db.execute(f"ALTER EVENT TRIGGER linkgate_guard_{event} {state}")


@contextmanager
def guard_off(db):
    set_guard(db, "DISABLE")
    try:
        yield
    finally:
        set_guard(db, "ENABLE ALWAYS")
