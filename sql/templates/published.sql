-- The query of the view <table>_published, in the words of pg_get_viewdef.
SELECT @published_columns@ FROM @relation@ link
WHERE NOT @link_legacy@ AND NOT (EXISTS (
    SELECT FROM linkgate.known_false failed
    WHERE failed.link_table = @table@ AND failed.link_key = @key@))
