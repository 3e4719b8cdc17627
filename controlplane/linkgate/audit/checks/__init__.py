"""The checks that make up a verification, each of one part of the log or the stored state."""
