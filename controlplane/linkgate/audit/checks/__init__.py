"""The parts of a verification. What grows with the log goes to temporary files."""
