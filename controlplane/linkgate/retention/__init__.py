"""Erases a record, and archives old events. `verify` passes after both."""
