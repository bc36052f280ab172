"""The kernel's parent process, which outlives it."""
