-- The triggers of a guarded table, and of each of its partitions. They are in the words of
-- pg_get_triggerdef, which `status` compares them with. They fire in the order of their names.
--
-- Rows that logical replication brings were judged on the publisher. A WHEN clause is parsed anew
-- for every statement, so the triggers that all writes fire leave that question to Python.

CREATE TRIGGER "~linkgate_begin" BEFORE INSERT OR UPDATE ON @relation@
FOR EACH STATEMENT EXECUTE FUNCTION linkgate._begin(@table@);

CREATE TRIGGER "~linkgate_judge" BEFORE INSERT OR UPDATE ON @relation@
FOR EACH ROW EXECUTE FUNCTION linkgate._judge(@table@);

CREATE TRIGGER "~linkgate_settle" BEFORE INSERT OR UPDATE ON @relation@
FOR EACH ROW WHEN (NEW.@link_stamp@ ~~ '{%') EXECUTE FUNCTION linkgate._settle(@stamp_column@);

CREATE TRIGGER "~linkgate_inserted" AFTER INSERT ON @relation@
REFERENCING NEW TABLE AS new_links
FOR EACH STATEMENT EXECUTE FUNCTION @finisher@(@table@);

CREATE TRIGGER "~linkgate_updated" AFTER UPDATE ON @relation@
REFERENCING OLD TABLE AS old_links NEW TABLE AS new_links
FOR EACH STATEMENT EXECUTE FUNCTION @finisher@(@table@);

CREATE TRIGGER "~linkgate_delete" BEFORE DELETE ON @relation@
FOR EACH ROW WHEN (@not_replicated@) EXECUTE FUNCTION linkgate._delete(@table@, @select_link@);

CREATE TRIGGER "~linkgate_truncate" BEFORE TRUNCATE ON @relation@
FOR EACH STATEMENT WHEN (@not_replicated@) EXECUTE FUNCTION linkgate._truncate(@table@);
