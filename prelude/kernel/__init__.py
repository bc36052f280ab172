"""The process that runs cells."""
