-- In place of triggers.sql while a table is detached. They refuse every write.

CREATE TRIGGER "~linkgate_detached" BEFORE INSERT OR DELETE OR UPDATE ON @relation@
FOR EACH ROW WHEN (@not_replicated@) EXECUTE FUNCTION linkgate._detached(@table@);

CREATE TRIGGER "~linkgate_detached_truncate" BEFORE TRUNCATE ON @relation@
FOR EACH STATEMENT WHEN (@not_replicated@) EXECUTE FUNCTION linkgate._detached(@table@);
