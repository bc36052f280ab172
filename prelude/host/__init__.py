"""The helpers that are thin wrappers around calls to the host."""
