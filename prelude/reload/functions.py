"""Gives the new code to old functions that no name of the module holds, such as closures and a decorator's wrappers."""

import dis
import gc
import warnings
from collections import Counter
from collections.abc import Iterator
from inspect import CO_OPTIMIZED, CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType
from typing import Any


def compile_quietly(source: bytes, path: str) -> CodeType:
    """For source whose warnings were shown when it was imported. The code is empty if it does not compile."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return compile(source, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return compile("", path, "exec")


def _inner(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if type(each) is CodeType]


def names_stored_by(code: CodeType) -> set[str]:
    """The names that a module's top level and the bodies of its classes assign to."""
    steps = () if code.co_flags & CO_OPTIMIZED else dis.get_instructions(code)
    return {each.argval for each in steps if each.opname == "STORE_NAME"}.union(*map(names_stored_by, _inner(code)))


def _by_path(code: CodeType, prefix: str, skipped: set[str]) -> Iterator[tuple[str, CodeType]]:
    """Leaves out those that share a name, as lambdas do, since nothing tells which became which."""
    counts = Counter(each.co_name for each in _inner(code))
    for each in _inner(code):
        if counts[each.co_name] == 1 and (path := prefix + each.co_name) not in skipped:
            yield path, each
            yield from _by_path(each, f"{path}.", skipped)


def _parameters(code: CodeType) -> object:
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return named, code.co_argcount, code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)


def update(members: dict[str, Any], old: CodeType, new: CodeType, skipped: set[str]) -> None:
    """`members` is the module's namespace, and `skipped` names the classes whose methods must stay as they are."""
    fresh = dict(_by_path(new, "", skipped))
    successors = {code: fresh[path] for path, code in _by_path(old, "", skipped) if path in fresh}
    functions = [each for each in gc.get_referrers(members) if type(each) is FunctionType]
    functions = [each for each in functions if each.__globals__ is members]
    made_anew = {id(each.__code__): each for each in functions}
    for function in functions:
        code = successors.get(function.__code__)
        if code is None or code is function.__code__ or code.co_freevars != function.__code__.co_freevars:
            continue
        # A closure's defaults came from the call that made it, and suit only the same parameters.
        model = made_anew.get(id(code))
        if model and "<locals>" not in model.__qualname__ and model.__name__ == code.co_name:
            function.__defaults__, function.__kwdefaults__ = model.__defaults__, model.__kwdefaults__
        elif _parameters(code) != _parameters(function.__code__):
            continue
        function.__code__ = code
