"""The first code to run: it runs `__init__.py`, from its cached bytecode if there is any.

This file is compiled at every start, so keep it small. `key` must match that of `code_of` in `__init__.py`.
"""

import marshal
import sys
from _imp import source_hash


def boot(given: "dict[bytes, bytes]", files: bytes) -> None:
    source = given[b"__init__.py"]
    key = source_hash(0, f"{sys.version}__init__.py".encode() + source).hex()
    try:
        with open(given[b"cache"] + b"/" + key.encode(), "rb", 0) as file:
            code = marshal.loads(file.read())
    except Exception:  # Not cached yet, or damaged.
        code = None
    scope: dict = {}  # type: ignore[type-arg]
    exec(code or compile(source, "<ipython-provisioner>/__init__.py", "exec"), scope)
    scope["unpack"](given, files, code is not None)
