"""Frozen copies of the kernel: taking one, and what a process that is cloned from one does."""
