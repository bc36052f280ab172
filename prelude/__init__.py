"""The Python half of the kernel. The host sends these files to the interpreter, where they are `_ipython_provisioner`.

Whatever loads before the handshake imports only C modules and what `site` has loaded already, since `json` or `typing`
would cost as much as the rest of the start. For the same reason every module is compiled with postponed annotations,
and names that only annotations need are imported under `TYPE_CHECKING`.

This file is compiled at every start, before there is a cache to read it from: keep it small.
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

sources: "dict[bytes, bytes]" = {}
"""The bundle: each file by its path, and the host's settings under `settings` and `cache`."""


def code_of(path: str) -> "CodeType":
    """Compiles a file of the bundle, through a cache that is named by content and interpreter."""
    source = sources[path.encode()]
    folder = os.fsdecode(sources[b"cache"])
    key = source_hash(0, f"{sys.version}{path}".encode() + source).hex()
    try:
        with open(f"{folder}/{key}", "rb", 0) as file:
            code: CodeType = marshal.loads(file.read())
    except (OSError, EOFError, ValueError, TypeError):
        code = compile(source, FILE_PREFIX + path, "exec", _POSTPONED_ANNOTATIONS, True, 0)
        draft = f"{folder}/{key}.{os.urandom(8).hex()}"
        try:
            os.makedirs(folder, 0o700, True)
            with open(draft, "wb") as output:
                marshal.dump(code, output)
            os.replace(draft, f"{folder}/{key}")
        except OSError:
            pass  # Without a cache a start is slower, and no less right.
    return code


def boot(bundle: "list[bytes]") -> None:
    """Turns the dictionary that this file was run in into the package, and starts it."""
    sources.update(zip(bundle[::2], bundle[1::2], strict=True))
    if b"compile" in sources:
        for path in filter(lambda path: path.endswith(b".py"), sources):
            code_of(path.decode())
        return
    if not sources[b"cache"]:  # The host is on another machine.
        caches = os.environb.get(b"XDG_CACHE_HOME") or os.environb.get(b"HOME", os.devnull.encode()) + b"/.cache"
        sources[b"cache"] = caches + b"/ipython-provisioner/bytecode"
    package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
    vars(package).update(globals(), __name__=PACKAGE, __path__=[])
    imports = sys.modules[f"{PACKAGE}.imports"] = type(sys)(f"{PACKAGE}.imports")
    imports.__package__ = PACKAGE
    exec(code_of("imports.py"), vars(imports))
    imports.install().main()
