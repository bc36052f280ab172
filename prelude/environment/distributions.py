"""Reads what is installed from the names of folders, which is a hundred times quicker than `importlib.metadata`."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class Distribution:
    """An installed package. `metadata` is its `.dist-info` or `.egg-info` folder."""

    def __init__(self, version: str, metadata: str) -> None:
        self.version, self.metadata = version, metadata

    def lines(self, name: str) -> list[str]:
        """The lines of one of its metadata files, or none if that is missing."""
        try:
            with open(f"{self.metadata}/{name}", encoding="utf-8", errors="replace") as file:
                return file.read().splitlines()
        except OSError:
            return []

    def is_same(self, other: "Distribution") -> bool:
        """Whether both have the same code. A project that is built again after an edit keeps its version."""
        return self.version == other.version and (self.metadata == other.metadata or self._code() == other._code())

    def _code(self) -> set[str]:
        """Paths with their hashes, less those that differ from one installer to the next."""
        own = (os.path.basename(self.metadata), "bin/", "../")
        return {line for line in self.lines("RECORD") if not line.startswith(own) and not line.endswith(",,")}

    def is_imported(self) -> bool:
        """Whether any module that it installed has been loaded."""
        paths = (line.strip().partition(",")[0] for line in self.lines("RECORD") or self.lines("top_level.txt"))
        # Whole module names, since the top folder may be a namespace that other distributions share.
        return any(path.partition(".")[0].removesuffix("/__init__").replace("/", ".") in sys.modules for path in paths)


def normalized(name: str) -> str:
    """As in PEP 503."""
    return "-".join(filter(None, name.lower().replace(".", "-").replace("_", "-").split("-")))


def find(folders: Iterable[str]) -> dict[str, Distribution]:
    """By normalized name. The first folder that has a name wins, as it does in an import."""
    found: dict[str, Distribution] = {}
    for folder in folders:
        try:
            entries = os.listdir(folder)
        except (OSError, TypeError, ValueError):
            continue  # `sys.path` may hold anything, and imports skip such entries too.
        for entry in entries:
            stem, _, kind = entry.rpartition(".")
            name, _, version = stem.partition("-")
            if kind in ("dist-info", "egg-info") and version[:1].isdigit():
                found.setdefault(normalized(name), Distribution(version.partition("-")[0], f"{folder}/{entry}"))
    return found
