"""An error keeps its SQLSTATE on its way out through linkgate's functions."""

import psycopg
import pytest

from tests.support.links import TABLE, claim, submit


def test_submit_passes_on_codes_that_postgresql_does_not_know(db):
    db.execute(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN RAISE 'no' USING ERRCODE = NEW.context; END $$;"
        f" CREATE TRIGGER a_refusal BEFORE INSERT ON {TABLE} FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    for code in ("LG010", "23Z99", "23514", "P0001"):
        with pytest.raises(psycopg.Error) as raised:
            submit(db, claim(context=code))
        assert raised.value.sqlstate == code
