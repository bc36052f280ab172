"""Calls from a cell to the host, and the helpers that are names for them."""
