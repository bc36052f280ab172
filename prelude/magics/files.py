"""The magics for folders, files and the environment."""

import ast
import os
import sys
from pathlib import Path
from types import CodeType

from ..core import namespace
from ..display.publish import send_status
from ..helpers import status
from .expand import expand, split_words
from .table import Body, Scope, UsageError

_previous_folder = os.curdir


def _path(text: str) -> str:
    """One path, which needs quotes only if it starts or ends with a space."""
    is_quoted = text.startswith(("'", '"')) or "\\ " in text
    return os.path.expanduser(" ".join(split_words(text)) if is_quoted else text)


def cd(arguments: str, scope: Scope) -> None:
    """`%cd [-q] [FOLDER]`, where `-` is the one before."""
    global _previous_folder
    quiet = arguments.split()[:1] == ["-q"]
    target = os.path.expandvars(expand(arguments[2:].strip() if quiet else arguments, scope))
    try:
        here = os.getcwd()
    except FileNotFoundError:
        here = _previous_folder
    os.chdir(_previous_folder if target == "-" else _path(target or "~"))
    _previous_folder = here
    send_status("cd", path=os.getcwd())
    if not quiet:
        print(os.getcwd())


def pwd(arguments: str, scope: Scope) -> str:
    """`%pwd`."""
    return os.getcwd()


def env(arguments: str, scope: Scope) -> object:
    """`%env` lists the environment, `%env NAME` reads from it, and `%env NAME=VALUE` sets."""
    text = expand(arguments, scope)
    if not text:
        return status.env()
    has_equals = "=" in text.split()[0] or text.split()[1:2] == ["="]
    key, *value = (part.strip() for part in text.split("=" if has_equals else None, 1))
    if not value:
        return status.env(key)
    status.env(key, value[0])
    return None


def _compile_script(path: Path) -> CodeType:
    source = path.read_bytes()
    if b"IPython" not in source:
        return compile(source, path, "exec", dont_inherit=True)
    from .ipython_imports import redirect_imports

    redirect_imports(tree := ast.parse(source, path))
    return compile(tree, path, "exec", dont_inherit=True)


def run(arguments: str, scope: Scope) -> None:
    """`%run [-i] FILE [ARGUMENT ...]`."""
    words = split_words(expand(arguments, scope))
    shares_variables = words[:1] == ["-i"]
    argv = words[shares_variables:]
    if not argv or argv[0].startswith("-"):
        raise UsageError("usage: %run [-i] FILE [ARGUMENT ...]")
    path = Path(argv[0]).expanduser().absolute()
    if not path.exists() and Path(f"{path}.py").exists():
        path = Path(f"{path}.py")
    if path.suffix.lower() == ".ipynb":
        from .notebooks import run_notebook

        run_notebook(path)
        return
    code = _compile_script(path)
    module = namespace.main if shares_variables else type(sys)("__main__")
    # A script that was exported from a notebook uses these without importing them.
    lent = {} if shares_variables else {name: namespace.helpers[name] for name in ("display", "get_ipython")}
    own_file = {name: value for name, value in namespace.variables.items() if name == "__file__"}
    vars(module).update(lent, __file__=str(path), __builtins__=namespace.variables["__builtins__"])
    outer_argv, sys.argv = sys.argv, argv
    sys.path.insert(0, str(path.parent))
    sys.modules["__main__"] = module
    try:
        exec(code, vars(module))
    except SystemExit as ended:
        if ended.code:
            raise
    finally:
        sys.argv, sys.modules["__main__"] = outer_argv, namespace.main
        if str(path.parent) in sys.path:
            sys.path.remove(str(path.parent))
        namespace.variables.pop("__file__", None)
        namespace.variables.update(own_file)
        made = {name: value for name, value in vars(module).items() if lent.get(name, lent) is not value}
        namespace.variables.update({name: value for name, value in made.items() if not name.startswith("__")})


def writefile(arguments: str, body: Body) -> None:
    """`%%writefile [-a] FILE`, which makes the folders that it needs."""
    text = expand(arguments, Scope(namespace.variables, namespace.variables, body.filename, body.line))
    appends = text.split()[:1] in (["-a"], ["--append"])
    name = _path("".join(text.split(None, 1)[1:]) if appends else text)
    if not name:
        raise UsageError("usage: %%writefile [-a] FILE")
    path = Path(name)
    content = body.text if body.text.endswith("\n") or not body.text else f"{body.text}\n"
    action = "Writing" if not path.exists() else "Appending to" if appends else "Overwriting"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a" if appends else "w", encoding="utf-8", newline="") as file:
        file.write(content)
    send_status("write", path=str(path.absolute()), chars=len(content))
    print(action, name)
