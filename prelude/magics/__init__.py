"""IPython's `%`, `!` and `?`, for source that Python refuses."""
