"""A database's policy: its versions, deploys and plans."""
