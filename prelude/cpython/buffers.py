"""Tells where in memory a buffer lies, which only the C API can."""

import ctypes


class _Buffer(ctypes.Structure):
    """Room for a `Py_buffer`, of which the address is the first field."""

    _fields_ = (("address", ctypes.c_size_t), ("rest", ctypes.c_void_p * 15))


_STRIDED_AND_READ_ONLY = 0x11C


def address_of(view: memoryview) -> int:
    """That of its first element."""
    buffer = _Buffer()
    # Indexing makes a function of our own, on which no library has set argument types.
    ctypes.pythonapi["PyObject_GetBuffer"](ctypes.py_object(view), ctypes.byref(buffer), _STRIDED_AND_READ_ONLY)
    address: int = buffer.address
    ctypes.pythonapi["PyBuffer_Release"](ctypes.byref(buffer))
    return address


def memory_at(address: int, size: int) -> memoryview:
    """The caller must keep the owner of that memory alive."""
    return memoryview((ctypes.c_ubyte * size).from_address(address))
