"""Compiles a cell into its statements and its final expression."""

from ..cpython import Expr, Expression, PyCF_ALLOW_TOP_LEVEL_AWAIT, PyCF_ONLY_AST
from . import sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any, Protocol

    class Magics(Protocol):
        """What understands IPython's syntax."""

        def has_magics(self, source: str) -> bool: ...
        def compile_with_magics(self, source: str, filename: str) -> "Compiled": ...
        def python_of_cell(self, source: str) -> str: ...
        def redirect_imports(self, tree: Any) -> None: ...


_FUTURE_FLAGS = 0x1FE0000
_COROUTINE = 0x80

_flags = PyCF_ALLOW_TOP_LEVEL_AWAIT

load_magics: Callable[[], Magics]


class Compiled:
    statements: CodeType | None = None
    expression: CodeType | None = None
    awaits = False
    magic: Callable[[], object] | None = None
    """Called in place of the code, for a cell that starts with `%%`."""


def install(magics_loader: Callable[[], Magics]) -> None:
    """Most cells have no magics, so their modules are loaded only on demand."""
    global load_magics
    load_magics = magics_loader


def has_future(flag: int) -> bool:
    """Whether a cell has imported the feature of `__future__` that has this compiler flag."""
    return bool(_flags & flag)


def set_future(flag: int, is_on: bool) -> None:
    global _flags
    _flags = _flags | flag if is_on else _flags & ~flag


def awaits(code: CodeType) -> bool:
    return bool(code.co_flags & _COROUTINE)


def parse(source: str, filename: str) -> Any:
    tree = compile(source, filename, "exec", _flags | PyCF_ONLY_AST, True)
    if "IPython" in source:
        load_magics().redirect_imports(tree)
    return tree


def compile_cell(source: str, filename: str) -> Compiled:
    source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    sources.remember(filename, source)
    return _lone_expression(source, filename) or compile_source(source, filename)


def compile_source(source: str, filename: str) -> Compiled:
    """Looks for magics only after a syntax error, so that valid Python always means what it says."""
    try:
        tree = parse(source, filename)
    except SyntaxError:
        if not load_magics().has_magics(source):
            raise
    else:
        return compile_tree(tree, source, filename)
    return load_magics().compile_with_magics(source, filename)


def compile_tree(tree: Any, source: str, filename: str) -> Compiled:
    global _flags
    last = tree.body.pop() if _shows_value(tree.body, source) else None
    compiled = Compiled()
    if tree.body:
        code = compiled.statements = compile(tree, filename, "exec", _flags, True)
        # As in a script, a `__future__` import holds for all that follows it.
        _flags |= code.co_flags & _FUTURE_FLAGS
        compiled.awaits = awaits(code)
    if last:
        code = compiled.expression = compile(Expression(last.value), filename, "eval", _flags, True)
        compiled.awaits |= awaits(code)
    return compiled


def _lone_expression(source: str, filename: str) -> Compiled | None:
    """Many cells only look at a value. Compiling those without a syntax tree takes half the time."""
    if "=" in source or "\n" in source or source[:1].isspace():
        return None
    compiled = Compiled()
    try:
        code = compiled.expression = compile(source, filename, "eval", _flags, True)
    except SyntaxError:
        return None  # It may be a statement. If not, the full compiler raises the error.
    compiled.awaits = awaits(code)
    return compiled


def _shows_value(statements: list[Any], source: str) -> bool:
    """Whether the cell ends in an expression with no `;` after it."""
    if not statements or type(statements[-1]) is not Expr:
        return False
    if ";" not in source:
        return True
    last: Any = statements[-1]
    rest = source.split("\n", last.end_lineno - 1)[-1].encode()[last.end_col_offset :]
    return not rest.lstrip(b" \t\f\\\n").startswith(b";")
