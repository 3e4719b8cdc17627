"""Outcomes, cycles and federation in the server."""
