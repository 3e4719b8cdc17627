"""Several databases that each gate one hash partition of the links."""
