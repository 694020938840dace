"""The trees of an ensemble, read into tables in which every test is `column > threshold`."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Array, DType, Node
from surgery.rewrite import Declined
from surgery.transforms.lower.decompositions.classical.scores import numbers

# Each of these holds where another does not.
OPPOSITES = {"BRANCH_GT": "BRANCH_LEQ", "BRANCH_GTE": "BRANCH_LT", "BRANCH_NEQ": "BRANCH_EQ"}


@dataclass(frozen=True)
class Forest:
    """A row of each table for each node, the roots first. A leaf leads to itself.

    The columns are the features, and then their negatives. NaN is above no threshold, so a test
    sends a missing value either way by choosing between the two.
    """

    columns: Array
    thresholds: Array
    inclusive: Array  # whether the test holds at the threshold too
    children: Array  # where to go if the test fails; if it holds, to the row after that
    values: Array  # what a leaf adds to each target
    trees: Array  # the tree that the node belongs to
    count: int
    depth: int


class _Test(NamedTuple):
    column: int
    threshold: float
    is_inclusive: bool
    sides: tuple[Hashable, Hashable]  # where it leads if it fails, and if it holds


def read_forest(node: Node, prefix: str, features: int, targets: int, dtype: DType) -> Forest:
    """`prefix` starts the names of the leaves' attributes."""
    try:
        tests, roots = _read_tests(node, features, dtype)
        tests = {key: _made_strict(test, dtype) for key, test in tests.items()}
        return _lay_out(tests, roots, _read_leaves(node, prefix, targets), dtype)
    except (IndexError, KeyError, ValueError):
        raise Declined("its tables of nodes do not fit together") from None


def _read_tests(
    node: Node, features: int, dtype: DType
) -> tuple[dict[Hashable, _Test], list[Hashable]]:
    names = ("treeids", "nodeids", "modes", "featureids", "truenodeids", "falsenodeids")
    tables = [node.attrs[f"nodes_{name}"] for name in names]
    levels = numbers(node, "nodes_values").astype(dtype)
    tracks = node.attrs.get("nodes_missing_value_tracks_true") or [0] * len(levels)
    tests: dict[Hashable, _Test] = {}
    roots: dict[int, Hashable] = {}

    def below(
        feature: int, level: float, or_equal: bool, yes: Hashable, no: Hashable, nan: Hashable
    ) -> _Test:
        if nan == yes:
            return _Test(feature, level, not or_equal, (yes, no))
        return _Test(features + feature, -level, or_equal, (no, yes))

    for tree, own, mode, feature, *sides, level, track in zip(*tables, levels, tracks, strict=True):
        roots.setdefault(tree, (tree, own))
        if mode == "LEAF":
            continue
        if not 0 <= feature < features:
            raise Declined(f"it reads feature {feature}, and its rows have {features}")
        targets: list[Hashable] = [(tree, side) for side in sides]
        yes, no = targets
        nan = yes if track or mode == "BRANCH_NEQ" else no
        if mode in OPPOSITES:
            mode, yes, no = OPPOSITES[mode], no, yes
        if mode == "BRANCH_EQ":
            second = tree, own, "not below"
            tests[second] = below(feature, level, False, no, yes, yes)
            yes, nan = second, second if nan == yes else no
        or_equal = {"BRANCH_LEQ": True, "BRANCH_EQ": True, "BRANCH_LT": False}[mode]
        tests[tree, own] = below(feature, level, or_equal, yes, no, nan)
    return tests, list(roots.values())


def _made_strict(test: _Test, dtype: DType) -> _Test:
    """`>=` as `>` the number just below, which saves nodes.

    Nothing lies below minus infinity, and a target that has no float64 would round such a number
    back. Denormal numbers are passed over, since a GPU takes them for zero.
    """
    if not test.is_inclusive or dtype != np.float32 or test.threshold == -np.inf:
        return test
    tiny = float(np.finfo(dtype).tiny)
    with np.errstate(over="ignore"):  # below the lowest number
        below = float(np.nextafter(np.float32(test.threshold), np.float32(-np.inf)))
    if abs(below) < tiny:
        below = 0.0 if test.threshold > 0 else -tiny
    return test._replace(threshold=below, is_inclusive=False)


def _read_leaves(node: Node, prefix: str, targets: int) -> dict[Hashable, Array]:
    """Where there is one target, onnxruntime reads only the first weight of a leaf."""
    leaves: dict[Hashable, Array] = defaultdict(lambda: np.zeros(targets))
    tables = [node.attrs[f"{prefix}_{name}"] for name in ("treeids", "nodeids", "ids")]
    for tree, own, target, weight in zip(*tables, numbers(node, f"{prefix}_weights"), strict=True):
        if targets > 1 or (tree, own) not in leaves:
            leaves[tree, own][target] += weight
    return leaves


def _lay_out(
    tests: dict[Hashable, _Test], roots: list[Hashable], leaves: dict[Hashable, Array], dtype: DType
) -> Forest:
    """Breadth first, with siblings side by side. Tests that share a child share its subtree."""
    order, trees = list(roots), list(range(len(roots)))
    children: dict[Hashable, int] = {}
    for row, key in enumerate(order):  # which grows meanwhile
        if key in tests and key not in children:
            children[key] = len(order)
            order += tests[key].sides
            trees += [trees[row]] * 2
    return Forest(
        np.array([tests[key].column if key in tests else 0 for key in order]),
        np.array([tests[key].threshold if key in tests else np.inf for key in order], dtype),
        np.array([key in tests and tests[key].is_inclusive for key in order]),
        np.array([children.get(key, row) for row, key in enumerate(order)]),
        np.array([leaves[None if key in tests else key] for key in order], dtype),
        np.array(trees),
        len(roots),
        _depth(tests, roots),
    )


def _depth(tests: dict[Hashable, _Test], roots: list[Hashable]) -> int:
    level = set(roots)
    for depth in range(len(tests) + 1):
        if not (level := {side for key in level if key in tests for side in tests[key].sides}):
            return depth
    raise Declined("one of its trees leads back into itself")
