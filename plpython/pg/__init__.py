"""How the server talks to PostgreSQL: queries, roles, errors, JSON and a second connection."""
