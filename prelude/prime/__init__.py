"""The Prime Agent harness's `rlm` module, built on plain host calls and displays."""
