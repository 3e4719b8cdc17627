"""Outcomes in, factors out."""
