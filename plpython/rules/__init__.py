"""Pure functions, shared by the server and the control plane. Nothing here does I/O."""
