-- The secret of a draw whose sample has not been taken. Whoever could read it before committing the
-- draw could roll back until the sample suited them, so no role but the owner sees a row.
CREATE TABLE linkgate.draw_secrets (
    draw bigint PRIMARY KEY,
    secret text NOT NULL,
    -- Not xid8, of which SQLAlchemy warns whenever Alembic looks through the schemas.
    opened_in bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint
);
ALTER TABLE linkgate.draw_secrets ENABLE ROW LEVEL SECURITY;

-- Until an upgrade from 0.1.0, a link stayed published whatever its outcome.
ALTER TABLE linkgate.settings ADD known_false_since timestamptz;
UPDATE linkgate.settings SET known_false_since = now() WHERE EXISTS (SELECT FROM linkgate.lineage);
