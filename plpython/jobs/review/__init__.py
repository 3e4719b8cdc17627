"""linkgate's own writes to guarded tables: review, adoption and rescoring."""
