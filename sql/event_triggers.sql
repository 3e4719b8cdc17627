CREATE EVENT TRIGGER linkgate_guard_start ON ddl_command_start
    WHEN TAG IN ('ALTER TABLE', 'DROP INDEX', 'DROP SCHEMA', 'DROP OWNED')
    EXECUTE FUNCTION linkgate._before_ddl();
CREATE EVENT TRIGGER linkgate_guard_drop ON sql_drop EXECUTE FUNCTION linkgate._after_ddl();
CREATE EVENT TRIGGER linkgate_guard_end ON ddl_command_end EXECUTE FUNCTION linkgate._after_ddl();

ALTER EVENT TRIGGER linkgate_guard_start ENABLE ALWAYS;
ALTER EVENT TRIGGER linkgate_guard_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER linkgate_guard_end ENABLE ALWAYS;
