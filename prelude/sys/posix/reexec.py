"""Replaces this process with a new interpreter that runs the prelude."""

import marshal
import os
import sys

from ... import FILE_PREFIX, bundled, given
from .descriptors import reserve_copy
from .shared_status import anonymous_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def with_prelude(role: bytes, descriptors: dict[int, int]) -> NoReturn:
    """The new prelude is given what this one was, and `role`. `descriptors` maps each number there to one of ours."""
    # Every file is a view of the one buffer that the host sent.
    files = bundled["start.py"].obj
    with open(anonymous_file(), "wb") as file:
        marshal.dump((given | {role: b""}, files), file)
        file.seek(0)
        bundle = reserve_copy(file.fileno())
    os.set_inheritable(bundle, True)
    for number, fd in descriptors.items():
        os.dup2(fd, number)
    # The first statement names the process in a listing. The third keeps the working directory's modules out.
    loader = (
        "'ipython-provisioner';import marshal,sys;sys.path[:]=filter(None,sys.path);"
        f"given,files=marshal.load(open({bundle},'rb',closefd=False));scope={{}};"
        f"eval(compile(given[b'boot.py'],'{FILE_PREFIX}boot.py','exec'),scope);scope['boot'](given,files)"
    )
    # Our own last argument is the program after `-c`.
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:-1], loader])
