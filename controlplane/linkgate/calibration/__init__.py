"""Factors and federation, from the client."""
