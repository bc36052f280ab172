"""Orders the members for loading, and gathers those that must be pickled together."""

from collections.abc import Iterable, Iterator


def in_order(needs: dict[str, set[str]], ties: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Groups of the members in `needs`, each after those that it needs.

    A tie counts as a need in both directions, so the groups are the graph's strongly connected components. This is
    Tarjan's algorithm, with a stack of its own since a chain of variables may be longer than the recursion limit.
    """
    edges = {name: sorted(needed) for name, needed in needs.items()}
    for one, other in sorted(ties):
        # A member that was dropped still connects those that it is tied to.
        edges.setdefault(one, []).append(other)
        edges.setdefault(other, []).append(one)
    groups: list[list[str]] = []
    waiting: list[str] = []
    lowest: dict[str, int] = {}
    """For each member that was reached, the lowest place in `waiting` that it leads to."""
    grouped = len(edges)
    path: list[tuple[str, int, Iterator[str]]] = []

    def enter(name: str) -> None:
        lowest[name] = len(waiting)
        path.append((name, len(waiting), iter(edges[name])))
        waiting.append(name)

    for start in needs:
        if start not in lowest:
            enter(start)
        while path:
            name, place, rest = path[-1]
            for other in rest:
                if other not in lowest:
                    enter(other)
                    break
                lowest[name] = min(lowest[name], lowest[other])
            else:
                path.pop()
                if lowest[name] == place:
                    groups.append(sorted(filter(needs.__contains__, waiting[place:])))
                    lowest.update(dict.fromkeys(waiting[place:], grouped))
                    del waiting[place:]
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[name])
    return groups
