"""A database ENGINE for Django whose test databases have the gate."""
