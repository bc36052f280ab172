"""A cell that makes values which note in `_calls` each time that they are asked anything."""

import collections
import datetime
import decimal
import functools
import pathlib

_calls = []
_HOOKS = "repr str len iter hash eq ne bool getattribute getitem sizeof format dir index reduce_ex length_hint"


def _hooks(base):
    def hook(name):
        def noted(self, *args):
            _calls.append(f"{base.__name__}.{name}")
            return getattr(base, name)(self, *args)

        return noted

    return {name: hook(name) for name in (f"__{word}__" for word in _HOOKS.split())}


_Meta = type("Meta", (type,), _hooks(type))


def _nosy(base, module="__main__"):
    noted = property(lambda self: _calls.append("property"))
    return _Meta("Nosy", (base,), {**_hooks(base), "__module__": module, "shape": noted, "args": noted})


plain, imported = _nosy(object)(), _nosy(decimal.Decimal, "elsewhere")(1)
a, b, c, d = _nosy(list)([plain]), _nosy(dict)({plain: 1}), _nosy(set)([plain]), _nosy(tuple)([plain])
e, f, g, h = _nosy(int)(1), _nosy(float)(1), _nosy(str)("x"), _nosy(bytes)(1)
ordered, error, partial = collections.OrderedDict({plain: 1}), _nosy(Exception)(), _nosy(functools.partial)(len)
moment, path = datetime.datetime(2020, 1, 1, tzinfo=_nosy(datetime.tzinfo)()), _nosy(pathlib.PurePosixPath)("a")
Nosy, Homeless = _nosy(object), _nosy(object, plain)
homeless, iterator = Homeless(), iter([plain])
with_attributes = type("Plain", (), {})()
with_attributes.__dict__ = _nosy(dict)(x=1)
