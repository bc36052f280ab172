"""Finds what the interpreter's own packages require of one that an install would replace."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile

from .distributions import Distribution, normalized

_REQUIREMENT = re.compile(r"\s*([\w.-]+)\s*(?:\[.*?\])?([^;]*)(?:;(.*))?")


def needs_for(names: list[str], base: dict[str, Distribution]) -> dict[str, list[dict[str, object]]]:
    """For each name, what the packages in `base` require of it, as `Need` in `src/packages/dependents.rs`."""
    needs: dict[str, list[dict[str, object]]] = {name: [] for name in names}
    for dependent, found in base.items():
        wanted = [each for each in _requirements(found) if each[0] in needs]
        if any(name == "numpy" for name, *_ in wanted) and _is_built_for_numpy_1(found):
            wanted.append(("numpy", "<2", None))
        for name, specifier, marker in wanted:
            # conda writes a `direct_url.json` for ordinary releases too, naming the folder that it built them in.
            is_direct = bool(found.lines("direct_url.json")) and found.lines("INSTALLER") != ["conda"]
            needs[name].append(
                {"dependent": dependent, "specifier": specifier, "marker": marker, "isDirect": is_direct}
            )
    return needs


def _requirements(found: Distribution) -> Iterator[tuple[str, str, str | None]]:
    """The name, specifier and marker of each. Those of extras are left out: nothing records which apply."""
    for text in _declared(found):
        if (parts := _REQUIREMENT.match(text)) and not re.search(r"\bextra\b", parts[3] or ""):
            yield normalized(parts[1]), re.sub(r"[\s()]", "", parts[2]), parts[3] and parts[3].strip()


def _declared(found: Distribution) -> Iterator[str]:
    for header in takewhile(bool, found.lines("METADATA")):
        name, _, value = header.partition(":")
        if name.lower() == "requires-dist":
            yield value
    # An `.egg-info` has sections, named `[extra:marker]`.
    extra = marker = ""
    for line in found.lines("requires.txt"):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
        elif not extra:
            yield f"{line};{marker}" if marker else line


def _is_built_for_numpy_1(found: Distribution) -> bool:
    """An extension built for NumPy 1 cannot load under NumPy 2, and many were released with no upper bound.

    NumPy's headers compile in the name of the module to import, which moved to `numpy._core` in version 2.
    """
    for path in (line.partition(",")[0] for line in found.lines("RECORD")):
        if path.endswith(".so"):
            with (
                suppress(OSError, ValueError),  # A file that is missing or empty says nothing.
                open(os.path.join(os.path.dirname(found.metadata), path), "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
            ):
                if content.find(b"numpy.core._multiarray_umath") >= 0:
                    return content.find(b"numpy._core") < 0
    return False
