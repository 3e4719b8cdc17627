"""The SQL on linkgate's own tables, and its reads and writes of guarded ones."""
