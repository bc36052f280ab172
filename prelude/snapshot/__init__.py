"""Saves and loads the variables. `docs/snapshot-format.md` says what the host makes of them."""
