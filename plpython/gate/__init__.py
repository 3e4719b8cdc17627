"""The write path. `Statement.judge` is the way of one row."""
