"""Putting a policy in force, and keeping guarded tables guarded."""
