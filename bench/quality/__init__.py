"""How right the published table is after 200 labels, beside best-first matching."""
