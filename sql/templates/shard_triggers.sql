-- Beside triggers.sql on a shard. Its name sorts before the judge's, so a stray claim is neither
-- audited nor staged here.

CREATE TRIGGER "~linkgate_home" BEFORE INSERT ON @relation@
FOR EACH ROW WHEN (NOT @belongs@) EXECUTE FUNCTION linkgate._wrong_shard(@table@);
