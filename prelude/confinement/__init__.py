"""Holds a kernel to its memory limit, and carries its channels to a host on another machine."""
