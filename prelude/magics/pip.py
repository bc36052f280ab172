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
_IGNORED = {"-q", "--quiet", "--user", "--system", "--no-cache-dir", "--no-input", "--no-warn-script-location"}
_IGNORED |= {"--break-system-packages", "--disable-pip-version-check"}
_UPGRADE = {"-U", "--upgrade"}
_WITH_VALUE = {"-r", "--requirement", "-e", "--editable"}
_USAGE = "usage: %pip install [-U] [-r FILE] [-e FOLDER] REQUIREMENT ..., or %pip list"
# These endings only shorten pip's output, and ours is short.
_QUIETING = r"(?:\s+2>&1|\s+[12&]?>\s*/dev/null|\s*\|\s*(?:tail|head)(?:\s+-n)?(?:\s*-?\d+)?)*"
# The `>` of `pandas>=2` and the `*` of `pandas==2.*` are not meant for the shell.
_FOR_SHELL = re.compile(r"""[;&|$`(){}\\'"]|\s(?:~|\d?[<>])|(?<!\d\.)\*""")


def _without_comment(line: str) -> str:
    return re.sub(r"(^|\s)#.*", "", line).strip()


def _anchored(requirement: str) -> str:
    """Makes a path absolute: the host would resolve it from its own working directory, and not the cell's."""
    is_path = re.fullmatch(r"\..*|[^:@;]*(/[^:@;]*|\.whl|\.tar\.gz|\.zip)", requirement)
    return str(Path(requirement).absolute()) if is_path and not requirement.startswith("-") else requirement


def _editable(project: str) -> str:
    """As `src/packages/requirement.rs` expects it."""
    folder, bracket, extras = project.partition("[")
    if not (path := Path(folder).expanduser()).is_dir():
        raise UsageError(f"%pip install -e takes a project's folder, and there is none at {folder}")
    return f"-e {path.resolve().as_uri()}{bracket}{extras.replace(' ', '')}"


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
        elif editable := re.fullmatch(r"(?:-e\s*|--editable[=\s]\s*)(.+)", line):
            yield _editable(editable[1])
        else:
            yield _anchored(line)


def _split_options(words: list[str]) -> Iterator[str]:
    """`-qUr` is three words, and `--requirement=FILE` is two."""
    for word in words:
        if short := re.fullmatch(r"-(?=.)([qU]*)(?:([re])(.*))?", word):
            yield from (f"-{letter}" for letter in short[1] + (short[2] or ""))
            yield from filter(None, [short[3]])
        else:
            yield from word.split("=", 1) if word.startswith(("--requirement=", "--editable=")) else [word]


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
        elif word in ("-e", "--editable"):
            if not (project := next(remaining, "")):
                raise UsageError(_USAGE)
            requirements.append(_editable(project))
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


def install_for_command(command: str) -> bool:
    """If a shell command is no more than an install that `%pip` can do, does that. Says whether it was."""
    python = rf"""(?:python(?:3(?:\.{sys.version_info[1]})?)?|["']?{re.escape(sys.executable)}["']?)"""
    program = rf"(?:pip(?:3(?:\.{sys.version_info[1]})?)?|uv\s+pip|{python}\s+-m\s*pip)"
    plain = re.fullmatch(rf"{program}(?:\s+-q+)*\s+install(\s.*?){_QUIETING}", _without_comment(command))
    if not plain or _FOR_SHELL.search(re.sub(r"""'[^']*'|"[^"$`]*\"""", "_", plain[1])):
        return False
    words = split_words(plain[1])
    options = {word for word in _split_options(words) if word.startswith("-")}
    if not options <= _IGNORED | _UPGRADE | _WITH_VALUE:
        return False
    _install(words)
    return True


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
