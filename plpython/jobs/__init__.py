"""What SQL functions ask for. A job's first parameter is `db` or `gate`, whichever it needs."""
