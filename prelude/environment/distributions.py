"""Reads what is installed from the names of folders, which is a hundred times quicker than `importlib.metadata`."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class Distribution:
    """One that is installed."""

    def __init__(self, version: str, metadata: str) -> None:
        self.version, self._metadata = version, metadata

    def is_imported(self) -> bool:
        """Whether any module that it installed has been loaded."""
        for listing in ("RECORD", "top_level.txt"):
            try:
                with open(f"{self._metadata}/{listing}", encoding="utf-8") as lines:
                    paths = [line.strip().partition(",")[0] for line in lines]
            except OSError:
                continue
            # Whole module names, since the top folder may be a namespace that other distributions share.
            modules = (path.partition(".")[0].removesuffix("/__init__").replace("/", ".") for path in paths)
            return any(module in sys.modules for module in modules)
        return False


def find(folders: Iterable[str]) -> dict[str, Distribution]:
    """By normalized name. The first folder that has a name wins, as it does in an import."""
    found: dict[str, Distribution] = {}
    for folder in folders:
        try:
            entries = os.listdir(folder)
        except (OSError, TypeError, ValueError):
            continue
        for entry in entries:
            stem, _, kind = entry.rpartition(".")
            name, _, version = stem.partition("-")
            if kind in ("dist-info", "egg-info") and version[:1].isdigit():
                name = "-".join(filter(None, name.lower().replace(".", "_").split("_")))
                found.setdefault(name, Distribution(version.partition("-")[0], f"{folder}/{entry}"))
    return found
