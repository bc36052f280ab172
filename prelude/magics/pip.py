"""`%pip`."""

import shlex
import sys
from pathlib import Path

from ..environment import distributions, packages
from .expand import expand
from .table import Scope, UsageError

# Models add these by habit. They say how pip should look, or where it should write, which here is not for it to say.
_IGNORED = {"--quiet", "--user", "--no-cache-dir", "--break-system-packages", "--disable-pip-version-check"}
_UPGRADE = {"-U", "--upgrade"}
_USAGE = "usage: %pip install [-U] [-r FILE] REQUIREMENT ..., or %pip list"


def _from_file(path: str) -> list[str]:
    lines = (f" {line}".partition(" #")[0].strip() for line in Path(path).read_text("utf-8-sig").splitlines())
    return [line for line in lines if line]


def _install(words: list[str]) -> None:
    requirements, upgrade = [], False
    remaining = iter(words)
    for word in remaining:
        is_quiet = word.startswith("-") and set(word[1:]) <= {"q", "U"}
        if word in ("-r", "--requirement"):
            requirements += _from_file(next(remaining, ""))
        elif word in _UPGRADE or is_quiet or word in _IGNORED:
            upgrade |= word in _UPGRADE or (is_quiet and "U" in word)
        elif word.startswith("-"):
            raise UsageError(f"%pip install does not take {word}; the host's settings choose the index\n{_USAGE}")
        else:
            # The host resolves paths from its own working directory, and the cell may have left that.
            requirements.append(
                str(Path(word).absolute())
                if word.startswith(".") or (word.endswith(".whl") and "://" not in word)
                else word
            )
    if not requirements:
        raise UsageError(_USAGE)
    outcome = packages.install({"requirements": requirements, "upgrade": upgrade})
    print(f"{'Installed' if outcome['added'] or upgrade else 'Already installed'}: {', '.join(requirements)}")
    if stale := outcome["needsRestart"]:
        print(f"Already imported in another version, which stays until the kernel restarts: {', '.join(stale)}")


def pip(arguments: str, scope: Scope) -> None:
    command, *words = shlex.split(expand(arguments, scope)) or [""]
    if command == "install":
        _install(words)
    elif command in ("list", "freeze") and not words:
        for name, found in sorted(distributions.find(sys.path).items()):
            print(f"{name}=={found.version}")
    else:
        raise UsageError(_USAGE)
