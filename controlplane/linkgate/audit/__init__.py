"""Seals, checkpoints, proofs, exports and verification."""
