"""Imports the harness's skills, and binds each under its import name."""

import os
import sys
from importlib import import_module
from types import ModuleType

from ..core import interrupts, namespace
from ..core.errors import summarize
from ..imports import with_our_aliases
from ..wire import from_json
from . import bind as bind_helpers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class _CallableSkill(ModuleType):
    async def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self.run(*args, **kwargs)
        return await result if hasattr(type(result), "__await__") else result


class _UnavailableSkill:
    def __init__(self, name: str, error: BaseException) -> None:
        self._error = error
        self.__doc__ = f"Python skill {name} is unavailable in this kernel. Import error: {summarize(error)}"

    def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(self.__doc__) from self._error

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        self()

    def __repr__(self) -> str:
        return f"<{self.__doc__}>"


def _make_importable(name: str, package_path: str) -> None:
    """The path may be a project with or without `src/`, or the package itself."""
    path = os.path.abspath(package_path)
    for folder in (os.path.join(path, "src"), path, os.path.dirname(path)):
        stem = os.path.join(folder, name.partition(".")[0])
        # A project's folder often has its package's name, so try `path` as the package itself only last.
        if os.path.isfile(f"{stem}.py") or os.path.isdir(stem):
            if folder not in sys.path:
                sys.path.insert(1, folder)
            return


def _load(name: str, package_path: str | None) -> object:
    try:
        if package_path:
            _make_importable(name, package_path)
        module = with_our_aliases(import_module, name)
    except BaseException as error:
        if interrupts.is_stopping():
            raise
        return _UnavailableSkill(name, error)
    run = getattr(module, "run", None)
    if callable(run) and type(module) in (ModuleType, _CallableSkill):
        from contextlib import suppress
        from inspect import signature

        module.__class__ = _CallableSkill
        module.__doc__ = run.__doc__ or module.__doc__
        with suppress(TypeError, ValueError):  # Some callables have no signature.
            vars(module)["__signature__"] = signature(run)
    return module


def bind_again(skills_json: str) -> None:
    """Binds skills and helpers anew. The code that the host's `buildRlmBootstrapCode` generates calls this."""
    bind(skills_json)
    bind_helpers()


def bind(skills_json: str) -> None:
    """Imports and binds each skill. A restored variable of the same name is left as it is."""
    for skill in from_json(skills_json.encode()):
        name = skill["importName"]
        module = _load(name, skill.get("packagePath"))
        top = name.partition(".")[0]
        is_taken = top in namespace.user_variables()
        namespace.helpers[top] = module if top == name else sys.modules.get(top, module)
        if not is_taken:
            namespace.variables[top] = namespace.helpers[top]
