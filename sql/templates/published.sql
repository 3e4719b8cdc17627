-- The query of the view <table>_published, in the words of pg_get_viewdef.
SELECT @published_columns@ FROM @relation@ WHERE NOT @link_legacy@
