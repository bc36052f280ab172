"""Waits for a script, and runs it. All imports are at the top, so that a pre-started process has done them."""

import ast
import inspect
import linecache
import os
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from ..wire import Channel, from_json
from .api import CATALOGUE_FUNCTIONS, Api
from .engine import Engine
from .failure import message_of, stack_of
from .heap import HeapLimit
from .loop import ScriptLoop, install
from .world import VirtualWorld

_FINGERPRINT = f"python/1 {sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"
"""Increase its number with any change that could make a replay take another path than the original run."""
_SCRIPT = "<script>"


class _DropNeedlessAwaits(ast.NodeTransformer):
    """Models often await the catalogue functions as if they were tools, although they return at once."""

    def visit_Await(self, node: ast.Await) -> ast.AST:
        self.generic_visit(node)
        function = node.value.func if isinstance(node.value, ast.Call) else None
        return node.value if isinstance(function, ast.Name) and function.id in CATALOGUE_FUNCTIONS else node


def _compile(source: str) -> Iterator[Any]:
    """The statements, and then the final expression."""
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    linecache.cache[_SCRIPT] = len(source), None, [f"{line}\n" for line in source.split("\n")], _SCRIPT
    # Not `ast.parse`, whose frame would be in the stack of a syntax error.
    tree: Any = compile(source, _SCRIPT, "exec", ast.PyCF_ONLY_AST, True)
    if any(name in source for name in CATALOGUE_FUNCTIONS) and not any(
        f"def {name}" in source for name in CATALOGUE_FUNCTIONS
    ):
        tree = _DropNeedlessAwaits().visit(tree)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    yield compile(tree, _SCRIPT, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    if isinstance(last, ast.Expr):
        yield compile(ast.Expression(last.value), _SCRIPT, "eval", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)


def _evaluate(codes: list[Any], variables: dict[str, Any], loop: ScriptLoop) -> object:
    async def awaiting() -> object:
        for code in codes:
            value = await eval(code, variables) if code.co_flags & inspect.CO_COROUTINE else eval(code, variables)
        return value

    if any(code.co_flags & inspect.CO_COROUTINE for code in codes):
        return loop.run_until_complete(awaiting())
    # Outside the loop, so that `asyncio.run()` works.
    return [eval(code, variables) for code in codes][-1]


def run_script(channel: Channel) -> NoReturn:
    """Runs one script. The process is never used for another."""
    engine = Engine(channel)
    # Send stderr through stdout's pipe, which keeps the two in order.
    os.dup2(1, 2)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")  # type: ignore[union-attr]
    heap = HeapLimit()
    engine.send({"type": "ready", "fingerprint": _FINGERPRINT})
    start = from_json(engine.receive()[1])

    main = sys.modules["__main__"] = type(sys)("__main__")
    world = VirtualWorld(start["at"], start["seed"], vars(main))
    loop = ScriptLoop(engine, world)
    install(loop, world)
    api = Api(start, engine, loop)
    vars(main).update(api.names(), __builtins__=sys.modules["builtins"])
    sys.path.insert(0, "")
    try:
        try:
            heap.apply(start["limits"]["memoryBytes"])
            value = _evaluate(list(_compile(start["source"])), vars(main), loop)
            if inspect.iscoroutine(value):
                raise TypeError(f"The script ends in a call of {value.__qualname__}() that lacks its `await`")
            if value is not None:
                api.text(value)
        finally:
            heap.remove()
    except SystemExit as error:
        api.exit(error.code)
    except MemoryError as error:
        engine.fail("MemoryError", start["limits"]["outOfMemory"], stack_of(error))
    except BaseException as error:
        engine.fail(type(error).__name__, message_of(error), stack_of(error))
    api.exit()
