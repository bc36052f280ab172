"""`%pip`."""

import re
import sys
from collections.abc import Iterator
from json import detect_encoding
from pathlib import Path

from ..environment import distributions, packages
from .expand import expand, split_words
from .table import Scope, UsageError

# Models add these by habit. They only affect pip's output or where it writes, and the host decides both.
_IGNORED = {"-q", "--quiet", "--user", "--no-cache-dir", "--break-system-packages", "--disable-pip-version-check"}
_UPGRADE = {"-U", "--upgrade"}
_USAGE = "usage: %pip install [-U] [-r FILE] REQUIREMENT ..., or %pip list"


def _without_comment(line: str) -> str:
    return re.sub(r"(^|\s)#.*", "", line).strip()


def _anchored(requirement: str) -> str:
    """Makes a path absolute: the host would resolve it from its own working directory, and not the cell's."""
    is_path = re.fullmatch(r"\..*|[^:@;]*(/[^:@;]*|\.whl|\.tar\.gz|\.zip)", requirement)
    return str(Path(requirement).absolute()) if is_path and not requirement.startswith("-") else requirement


def _from_file(path: Path, seen: set[Path]) -> Iterator[str]:
    """The lines of a requirements file, following `-r`. Other options are passed on, for the host to refuse."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    content = path.read_bytes()
    # `pip freeze > FILE` writes UTF-16 in PowerShell.
    text = content.decode(detect_encoding(content), "replace")
    lines = "\n".join(map(_without_comment, text.splitlines())).replace("\\\n", " ").splitlines()
    for line in filter(None, lines):
        if nested := re.fullmatch(r"(?:-r\s*|--requirement[=\s]\s*)(.+)", line):
            yield from _from_file(path.parent / nested[1], seen)
        else:
            yield _anchored(line)


def _split_options(words: list[str]) -> Iterator[str]:
    """`-qUr` is three words, and `--requirement=FILE` is two."""
    for word in words:
        if short := re.fullmatch(r"-(?=.)([qU]*)(?:(r)(.*))?", word):
            yield from (f"-{letter}" for letter in short[1] + (short[2] or ""))
            yield from filter(None, [short[3]])
        else:
            yield from word.split("=", 1) if word.startswith("--requirement=") else [word]


def _install(words: list[str]) -> None:
    requirements: list[str] = []
    upgrade = has_file = False
    remaining = _split_options(words)
    for word in remaining:
        if word in ("-r", "--requirement"):
            if not (file := next(remaining, "")):
                raise UsageError(_USAGE)
            requirements += _from_file(Path(file), set())
            has_file = True
        elif word in _UPGRADE:
            upgrade = True
        elif not word.startswith("-"):
            requirements.append(_anchored(word))
        elif word not in _IGNORED:
            raise UsageError(f"%pip install does not take {word}; the host's settings choose the index\n{_USAGE}")
    if not requirements:
        if not has_file:
            raise UsageError(_USAGE)
        print("Nothing to install: the file lists no requirements")
        return
    outcome = packages.install_in_detail({"requirements": requirements, "upgrade": upgrade})
    changed = outcome["changed"]
    print(
        f"{'Installed' if outcome['added'] or changed or upgrade else 'Already installed'}: {', '.join(requirements)}"
    )
    if replaced := [f"{name}=={changed[name]}" for name in outcome["replaced"] if name in changed]:
        print(f"Also installed, since the interpreter's own would no longer work: {', '.join(replaced)}")
    for name, need in outcome["heldBack"]:
        print(f"Kept to {name}{need['specifier']}, which the interpreter's {need['dependent']} needs")
    if stale := outcome["needsRestart"]:
        print(f"Already imported in another version, which stays until the kernel restarts: {', '.join(stale)}")


def pip(arguments: str, scope: Scope) -> None:
    """`%pip install`, `%pip list` and `%pip freeze`."""
    command, *words = split_words(expand(_without_comment(arguments), scope)) or [""]
    if command == "install":
        _install(words)
    elif command in ("list", "freeze") and not words:
        for name, found in sorted(distributions.find(sys.path).items()):
            print(f"{name}=={found.version}")
    else:
        raise UsageError(_USAGE)
