"""The thin layer between PL/Python and the rules."""
