"""Installing, checking and removing schema linkgate."""
