"""Builds and changes random object graphs in a kernel's variables, and describes them with their sharing."""

import json
import random
import sys
from collections import deque

variables = vars(sys.modules["__main__"])
NAMES = [f"v{number}" for number in range(12)]


def _children(value):
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, variables["Node"]):
        return list(vars(value).values())
    return [value()] if callable(value) else []


def _is_scalar(value):
    return value is None or isinstance(value, int | float | str)


def _reachable():
    """Tuples are listed each time that they are met, since a load may copy one that has no name."""
    found, seen = [], set()
    waiting = [variables[name] for name in NAMES if name in variables]
    for value in waiting:
        if isinstance(value, tuple) or not (_is_scalar(value) or id(value) in seen):
            seen.add(id(value))
            found.append(value)
            waiting += _children(value)
    return found


def _pick(rng, existing, depth=0):
    """An object that is already in the graph, a scalar, or a new object made of more picks."""
    roll = rng.random()
    if existing and roll < 0.3:
        return rng.choice(existing)
    if depth > 2 or roll > 0.85:
        return rng.choice([None, rng.randrange(1000), rng.random(), "text", "long" * 100])
    parts = [_pick(rng, existing, depth + 1) for _ in range(rng.randrange(3))]
    fields = {f"k{index}": part for index, part in enumerate(parts)}
    node, closure = variables["Node"](**fields), variables["enclose"](parts)
    return rng.choice([parts, tuple(parts), deque(parts), fields, node, closure, {rng.randrange(3)}, bytearray(2)])


def _change_in_place(rng, target, value):
    key = f"k{rng.randrange(3)}"
    if isinstance(target, list | deque):
        target.pop() if target and rng.random() < 0.3 else target.append(value)
    elif isinstance(target, dict):
        target[key] = value
    elif isinstance(target, variables["Node"]):
        setattr(target, key, value)
    elif isinstance(target, set):
        target.add(rng.randrange(8))
    elif isinstance(target, bytearray):
        target[0] = rng.randrange(256)


def change(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        existing, roll = _reachable(), rng.random()
        if roll < 0.1:
            variables.pop(rng.choice(NAMES), None)
        elif roll < 0.6 or not existing:
            variables[rng.choice(NAMES)] = _pick(rng, existing)
        else:
            _change_in_place(rng, rng.choice(existing), _pick(rng, existing))


def describe():
    """Prints the same for two graphs exactly when their values, and the sharing of mutable objects, are the same."""
    numbers = {}

    def visit(value):
        if _is_scalar(value):
            return value
        if isinstance(value, tuple):
            return ["tuple", *map(visit, value)]
        if id(value) in numbers:
            return f"#{numbers[id(value)]}"
        numbers[id(value)] = len(numbers)
        is_node = type(value) is variables["Node"]
        own = sorted(value) if isinstance(value, set) else list(value) if isinstance(value, dict | bytearray) else []
        label = f"{'live Node' if is_node else type(value).__name__} #{numbers[id(value)]}"
        return [label, list(vars(value)) if is_node else own, *map(visit, _children(value))]

    print(json.dumps({name: visit(variables[name]) for name in NAMES if name in variables}))
