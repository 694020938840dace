"""What a plugin imports: the same that our own steps, rules and emitters are written with."""

from typing import Any

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.target import add_target
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Altered, Change, Converted, Dropped, Renamed
from surgery.core.contract.emitters import Emission, emitter
from surgery.core.contract.steps import Transform, transform
from surgery.core.graph import Constant, Node, Tensor
from surgery.core.program import Program
from surgery.core.values.conditions import Assumption
from surgery.judging.choosing import add_judge
from surgery.recipe import recipe_of
from surgery.rewrite import Builder, Declined, NodeRewrite, adapt_input, adapt_output, rewrite_nodes

__all__ = [
    "Altered",
    "Assumption",
    "Builder",
    "Change",
    "Constant",
    "Converted",
    "Declined",
    "Dropped",
    "Emission",
    "Finding",
    "Fix",
    "Node",
    "NodeRewrite",
    "Phase",
    "Program",
    "Renamed",
    "SurgeryError",
    "Target",
    "Tensor",
    "adapt_input",
    "adapt_output",
    "add_judge",
    "add_target",
    "emitter",
    "rewrite_nodes",
    "rule",
    "step",
    "transform",
]


def step(name: str, /, **options: Any) -> Transform:
    """Any step by its name in recipes, to serve as a fix or to test."""
    return recipe_of([{name: options}]).steps[0].transform
