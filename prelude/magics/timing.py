"""`%time` and `%timeit`, as line and as cell magics."""

import ast
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, pstdev
from timeit import Timer

from ..core import cell, namespace
from ..core.compiler import compile_source
from .rewrite import as_python
from .table import Body, Scope, UsageError

_OPTION = re.compile(r"-([nr])\s*(\d+)\s*|-([oq]+)(?:\s+|$)")


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("μs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.{3 if seconds / size < 999.5 else 6}g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def _timed(work: Callable[[], object]) -> object:
    wall, cpu = time.perf_counter(), time.process_time()
    value = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"CPU times: total: {_duration(cpu)}\nWall time: {_duration(wall)}")
    return value


def time_line(statement: str, scope: Scope) -> object:
    """`%time STATEMENT`, which gives the statement's value."""
    compiled = compile_source("\n" * (scope.line - 1) + statement, scope.filename)
    if compiled.awaits:
        raise UsageError("%time cannot await; put %%time on the first line of the cell instead")
    codes = filter(None, (compiled.statements, compiled.expression))
    return _timed(lambda: [None, *(eval(code, scope.globals, scope.locals) for code in codes)][-1])


def time_cell(arguments: str, body: Body) -> object:
    """`%%time`, whose body may await."""
    compiled = compile_source(body.in_place(), body.filename)
    return _timed(lambda: cell.evaluate(compiled))


@dataclass(frozen=True)
class TimeitResult:
    """Seconds per loop, over `repeat` runs of `loops` loops."""

    loops: int
    repeat: int
    timings: list[float]
    average: float
    stdev: float
    best: float

    def __str__(self) -> str:
        runs, loops = f"{self.repeat} run{'s' * (self.repeat != 1)}", f"{self.loops:,} loop{'s' * (self.loops != 1)}"
        return (
            f"{_duration(self.average)} ± {_duration(self.stdev)} per loop (mean ± std. dev. of {runs}, {loops} each)"
        )


def _timeit(arguments: str, body: str | None, names: dict[str, object]) -> TimeitResult | None:
    counts, flags = {"n": 0, "r": 7}, ""
    while option := _OPTION.match(arguments):
        if option[1]:
            counts[option[1]] = int(option[2])
        flags += option[3] or ""
        arguments = arguments[option.end() :]
    statement, setup = (arguments, "") if body is None else (body, arguments)
    if not statement.strip() or not counts["r"]:
        raise UsageError("usage: %timeit [-n LOOPS] [-r RUNS] [-o] [-q] STATEMENT")
    # `Timer` indents its source as text, which would change a string of several lines.
    timer = Timer(ast.unparse(ast.parse(as_python(statement))), as_python(setup) or "pass", globals=names)
    loops = counts["n"] or timer.autorange()[0]
    timings = [total / loops for total in timer.repeat(counts["r"], loops)]
    result = TimeitResult(loops, counts["r"], timings, fmean(timings), pstdev(timings), min(timings))
    if "q" not in flags:
        print(result)
    return result if "o" in flags else None


def timeit_line(arguments: str, scope: Scope) -> object:
    """`%timeit [FLAGS] STATEMENT`."""
    return _timeit(
        arguments, None, scope.globals if scope.locals is scope.globals else {**scope.globals, **scope.locals}
    )


def timeit_cell(arguments: str, body: Body) -> object:
    """`%%timeit [FLAGS] [SETUP]`."""
    return cell.run_as_user(_timeit, arguments, body.text, namespace.variables)
