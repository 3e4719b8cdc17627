"""Helpers for Alembic and Django. Each imports its framework, so import only yours."""
