"""The interface of `sys`, for Windows. The supervisor is a thread of the host here, and there are no frozen copies."""
