"""Finds one entity, and the entities that go against a cardinality."""
