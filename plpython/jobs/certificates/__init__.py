"""Certificates of a table's precision, and the past of its published links."""
