"""A cell that writes random cells over the variables `v0` to `v7`, and judges them by deep copies."""

import copy
import dataclasses
import random

_NAMES = [f"v{number}" for number in range(8)]
_before = {}


@dataclasses.dataclass
class Box:
    content: object


def _variables():
    return {name: globals()[name] for name in _NAMES if name in globals()}


def _children(path, value):
    if isinstance(value, Box):
        return [(f"{path}.content", value.content)]
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list | tuple) else ()
    return [(f"{path}[{key!r}]", value[key]) for key in keys]


def _somewhere(rng):
    path, value = rng.choice([*_variables().items()] or [("None", None)])
    while rng.random() < 0.6 and (children := _children(path, value)):
        path, value = rng.choice(children)
    return path, value


def _fresh(rng, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([repr(rng.randrange(999)), repr(rng.random()), "'é'", "None", "{1, 2}", "bytearray(3)"])
    form = rng.choice(["[{}, {}]", "({}, {})", "dict(a={}, b={})", "Box({})"])
    return form.format(_fresh(rng, depth - 1), _fresh(rng, depth - 1))


def _statement(rng):
    name, (path, value) = rng.choice(_NAMES), _somewhere(rng)
    if rng.random() < 0.4:
        return rng.choice([f"{name} = {_fresh(rng)}", f"{name} = {path}", f"{name} = [{path}]", f"del {name}", path])
    changes = {
        list: [f".append({_fresh(rng)})", ".reverse()", ".pop()"],
        dict: [f".update(a={_fresh(rng)})", ".popitem()"],
        set: [f".add({rng.randrange(9)})"],
        bytearray: [".append(1)"],
        Box: [f".__setattr__('content', {_fresh(rng)})"],
    }
    change = path + rng.choice(changes.get(type(value), [""]))
    return rng.choice([change, change, f"(lambda: {change})()", f"exec({change!r})"])


def _anatomy(value):
    """Identities too, so that a value which is replaced by an equal one counts as touched."""
    return id(value), [_anatomy(child) for _, child in _children("", value)]


def _next_cell(seed):
    rng = random.Random(seed)
    if seed % 20 == 0:
        globals().update({name: eval(_fresh(rng)) for name in _NAMES})
        if seed % 60 == 40:
            globals()["v0"] = [[number] for number in range(1500)]
    # Nothing here may hold on to a value: that would hide the reuse of addresses, and look like sharing.
    _before.clear()
    _before.update({name: (copy.deepcopy(value), _anatomy(value)) for name, value in _variables().items()})
    return "\n".join(_statement(rng) for _ in range(rng.randint(1, 3)))


def _what_happened():
    now = _variables()
    staying = sorted(now.keys() & _before.keys())
    different = [name for name in staying if now[name] != _before[name][0]]
    return {
        "added": sorted(now.keys() - _before.keys()),
        "removed": sorted(_before.keys() - now.keys()),
        "different": different,
        "untouched": [name for name in staying if name not in different and _anatomy(now[name]) == _before[name][1]],
        "large": [name for name, (value, _) in _before.items() if len(repr(value)) > 1000],
    }
