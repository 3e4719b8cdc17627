"""A confidence gate inside PostgreSQL for entity links."""
