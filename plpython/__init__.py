"""Code that travels to the server: standard library only, Python 3.10 to 3.14."""
