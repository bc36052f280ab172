"""The Python half of the kernel. The host sends these files to the interpreter, where they are `_ipython_provisioner`.

Whatever loads before the handshake imports only C modules and what `site` has loaded already, since `json` or `typing`
would cost as much as the rest of the start. For the same reason every module is compiled with postponed annotations,
and names that only annotations need are imported under `TYPE_CHECKING`.
"""

import marshal
import os
import sys
from _imp import source_hash

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

PACKAGE = "_ipython_provisioner"
FILE_PREFIX = "<ipython-provisioner>/"
_POSTPONED_ANNOTATIONS = 0x1000000

given: "dict[bytes, bytes]" = {}
"""What the host sent beside the files: `settings`, `cache`, `tools` and the like."""
bundled: "dict[str, memoryview]" = {}
"""Each file by its path. They are views of one buffer, since copying them would take half a millisecond."""


def code_of(path: str) -> "CodeType":
    """Compiles a file of the bundle, or loads its bytecode from a cache keyed by source and Python version."""
    source = bundled[path]
    folder = os.fsdecode(given[b"cache"])
    key = source_hash(0, f"{sys.version}{path}".encode() + source).hex()
    try:
        with open(f"{folder}/{key}", "rb", 0) as file:
            code: CodeType = marshal.loads(file.readall())
    except (OSError, EOFError, ValueError, TypeError):  # Not cached yet, or damaged.
        code = compile(bytes(source), FILE_PREFIX + path, "exec", _POSTPONED_ANNOTATIONS, True, 0)
        draft = f"{folder}/{key}.{os.urandom(8).hex()}"
        try:
            os.makedirs(folder, 0o700, True)
            with open(draft, "wb") as output:
                marshal.dump(code, output)
            os.replace(draft, f"{folder}/{key}")
        except OSError:
            pass  # The cache is optional: without it a start is only slower.
    return code


def _index(files: bytes) -> None:
    """`files` holds paths and contents, each followed by a NUL."""
    view, start = memoryview(files), 0
    while start < len(files):
        middle = files.index(0, start)
        end = files.index(0, middle + 1)
        bundled[files[start:middle].decode()] = view[middle + 1 : end]
        start = end + 1


def unpack(from_host: "dict[bytes, bytes]", files: bytes, was_cached: bool) -> None:
    """`boot.py` runs this file in a plain dictionary. This turns that into the package, and calls `start.main`."""
    given.update(from_host)
    _index(files)
    if b"compile" in given:  # This run only fills the cache, which a sandbox then sees read-only.
        for path in filter(lambda path: path.endswith(".py"), bundled):
            code_of(path)
        return
    if not given[b"cache"]:  # The host is on another machine, and does not know this one's folders.
        caches = os.environ.get("XDG_CACHE_HOME") or f"{os.environ.get('HOME', os.devnull)}/.cache"
        given[b"cache"] = os.fsencode(f"{caches}/ipython-provisioner/bytecode")
    elif not was_cached:
        code_of("__init__.py")  # For `boot.py` to find next time.
    package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
    vars(package).update(globals(), __name__=PACKAGE, __path__=[])
    imports = sys.modules[f"{PACKAGE}.imports"] = type(sys)(f"{PACKAGE}.imports")
    imports.__package__ = PACKAGE
    exec(code_of("imports.py"), vars(imports))
    imports.install().main()
