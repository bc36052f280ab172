"""The process that outlives the kernel."""
