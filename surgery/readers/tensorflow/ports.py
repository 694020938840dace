"""Finds the inputs and outputs of a TensorFlow graph, which does not say what they are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from surgery.core.base.errors import SurgeryError, suggest
from surgery.core.graph.conventions import POLICY_CONSTANTS

POLICY_ACTIONS = ("action", "continuous_actions", "discrete_actions")
POLICY_OUTPUTS = (
    *POLICY_ACTIONS,
    "action_probs",
    "recurrent_out",
    "value_estimate",
    "optimizer/value_estimate",
    "optimizer/recurrent_value_out",
    *sorted(POLICY_CONSTANTS),
)
# Ops that train, save or log. What they feed belongs to training too.
TRAINING_OP = re.compile(
    r"(Resource)?(Sparse)?Apply.*|Assign.*|Save.*|.*Summary.*"
    r"|.*CrossEntropyWithLogits"
)
TRAINING_SCOPE = re.compile(r"(.*/)?(gradients|save|.*loss.*|.*cross_entropy.*)(_\d+)?(/.*|$)")
LABELS = re.compile(r"(.*/)?(.*(label|target).*|y_?|y_true)", re.IGNORECASE)
# Ops that are left without a reader in an inference graph, yet are no result.
LOOSE_END = re.compile(r"Assert|Exit|NoOp|Placeholder.*|Rank|Shape|Size|Switch|TensorArray.*")


def node_name(reference: str) -> str:
    """The node in `name:1`, or in the control input `^name`."""
    return reference.lstrip("^").partition(":")[0]


def tensor_name(reference: str) -> str:
    return reference if ":" in reference else f"{reference}:0"


class Wiring:
    """The nodes of a GraphDef by name, and how they connect."""

    def __init__(self, nodes: Iterable[Any]) -> None:
        self.ops: dict[str, str] = {}
        self._sources: dict[str, list[str]] = {}
        self._readers: dict[str, list[str]] = defaultdict(list)
        for node in nodes:
            self.ops[node.name] = node.op
            self._sources[node.name] = [node_name(source) for source in node.input]
            for source in self._sources[node.name]:
                self._readers[source].append(node.name)

    def find(self, name: str) -> str:
        if node_name(name) not in self.ops:
            raise SurgeryError(f'the graph has no node "{name}"', suggest(name, self.ops, "nodes"))
        return tensor_name(name)

    def usual_outputs(self) -> list[str]:
        """ML-Agents' names in a policy, and otherwise whatever inference computes last."""
        has_action = any(name in self.ops for name in POLICY_ACTIONS)
        if has_action and {"action_probs", *POLICY_CONSTANTS} & self.ops.keys():
            return [tensor_name(name) for name in POLICY_OUTPUTS if name in self.ops]
        inference = _reach(self._placeholders(), self._readers) - self._training()
        last = (name for name in inference if inference.isdisjoint(self._readers[name]))
        ends = {name for name in last if not LOOSE_END.fullmatch(self.ops[name])}
        return [tensor_name(name) for name in self.ops if name in ends]

    def placeholders_behind(self, outputs: Sequence[str], fed: Sequence[str]) -> list[str]:
        """The placeholders that the outputs need, not looking behind the tensors in `fed`."""
        stops: dict[str, list[str]] = {node_name(name): [] for name in fed}
        needed = _reach(map(node_name, outputs), self._sources | stops) - stops.keys()
        return [tensor_name(name) for name in self._placeholders() if name in needed]

    def _placeholders(self) -> list[str]:
        return [name for name, op in self.ops.items() if op in ("Placeholder", "PlaceholderV2")]

    def _training(self) -> set[str]:
        if not any("Apply" in op for op in self.ops.values()):
            saving = (name for name, op in self.ops.items() if re.match("Assign|.*Summary", op))
            return _reach(saving, self._readers)
        roots = [name for name in self._placeholders() if LABELS.fullmatch(name)]
        roots += [name for name, op in self.ops.items() if TRAINING_OP.fullmatch(op)]
        roots += filter(TRAINING_SCOPE.fullmatch, self.ops)
        return _reach(roots, self._readers)


def _reach(starts: Iterable[str], edges: Mapping[str, Sequence[str]]) -> set[str]:
    found, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += edges.get(name, ())
    return found
