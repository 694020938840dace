"""What a plugin imports to write steps, rules and targets. Ours are written with the same."""

from typing import Any

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.target import add_target
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Altered, Change, Converted, Dropped, Renamed
from surgery.core.contract.steps import Transform, transform
from surgery.core.graph import Constant, Node, Tensor
from surgery.core.program import Program
from surgery.recipe import recipe_of
from surgery.rewrite.builder import Builder, rewrite_nodes
from surgery.rewrite.ports import adapt_input, adapt_output

__all__ = [
    "Altered",
    "Builder",
    "Change",
    "Constant",
    "Converted",
    "Dropped",
    "Finding",
    "Fix",
    "Node",
    "Program",
    "Renamed",
    "SurgeryError",
    "Target",
    "Tensor",
    "adapt_input",
    "adapt_output",
    "add_target",
    "rewrite_nodes",
    "rule",
    "step",
    "transform",
]


def step(name: str, /, **options: Any) -> Transform:
    """Any step by its name in recipes, to serve as a fix or to test."""
    return recipe_of([{name: options}]).steps[0].transform
