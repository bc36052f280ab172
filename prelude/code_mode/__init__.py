"""The Python guest of code mode: runs one script, which must take the same path whenever it is replayed."""
