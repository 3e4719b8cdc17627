"""Serves the gate to AI agents over the Model Context Protocol."""
