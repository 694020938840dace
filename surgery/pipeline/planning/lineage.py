"""Which repairs each node has come out of, so that one which brings its fault back is seen."""

from collections.abc import Collection, Hashable, Mapping

from surgery.core.program import Program


class Lineage:
    def __init__(self) -> None:
        self._ancestry: dict[str, tuple[frozenset[Hashable], ...]] = {}  # the oldest first

    def record(self, kinds: Mapping[str | None, set[Hashable]], new: Collection[str]) -> None:
        """`kinds` are those of the last fixes, by their subjects, and `new` the names they made."""
        of_all = frozenset().union(*kinds.values())
        for name in new:
            parent = _parent(name, kinds)
            own = frozenset(kinds[parent]) if parent else of_all
            self._ancestry[name] = (*self._ancestry.get(parent, ()), own)

    def would_repeat(self, name: str | None, kind: Hashable) -> bool:
        """Another repair may undo this one once. This one's own result never needs it again."""
        *earlier, latest = self._ancestry.get(name or "", (frozenset(),))
        return kind in latest or sum(kind in kinds for kinds in earlier) > 1


def names_in(program: Program) -> set[str]:
    return {node.name for node in program.nodes()} | {t.name for t in program.graph.all_tensors()}


def _parent(name: str, subjects: Collection[str | None]) -> str:
    """What replaces a node is named `NODE/...`."""
    while name and name not in subjects:
        name = name.rpartition("/")[0]
    return name
