"""The background work: calibration, seals, checkpoints and delivery to DB1."""
