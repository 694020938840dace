"""What a sampling policy gives without chance: the mean, or the likeliest action.

To verify it, the original gets zero noise, and each Multinomial a draw on its likeliest class.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Chain, Change, Exposed, Oracle, Trace
from surgery.core.graph import Array, Node, Tensor, Variable, upstream
from surgery.core.graph.ops import NORMAL_DRAWS
from surgery.core.graph.randomness import draw_key, holds_random
from surgery.core.program import Program
from surgery.core.values.bounds import Bounds
from surgery.rewrite import Builder
from surgery.rewrite.blocks import variant
from surgery.transforms.policy.shared.contract import MASKS, Policy, width_of
from surgery.transforms.policy.shared.discrete import logits_of, softmax
from surgery.transforms.policy.shared.edits import put_output
from surgery.transforms.recurrent.analysis.repeated import repeated_value

KEEPING_ZERO = frozenset({"Cast", "Div", "Expand", "Identity", "Neg", "Reshape"})


@dataclass(frozen=True)
class Greedy(Change):
    """Outputs hold what the old ones give at zero noise, each pick falling on the likeliest."""

    outputs: Mapping[str, str]  # new to old
    normal_draws: tuple[str, ...]
    noise_inputs: Mapping[str, int]  # each with its width
    picks: Mapping[str, str]  # each Multinomial's draw key with its input, in the graph's order

    def adapt(self, before: Oracle) -> Oracle:
        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            names = {name: self.outputs[name] for name in wanted if name in self.outputs}
            rest = [name for name in wanted if name not in names]
            usual = before(feeds, rest) if rest else [{}] * len(feeds)
            if not names:
                return usual
            sources = list(dict.fromkeys(names.values()))
            greedy = before(self._without_chance(feeds, before), sources)
            renamed = ({new: call[old] for new, old in names.items()} for call in greedy)
            return [values | chanceless for values, chanceless in zip(usual, renamed, strict=True)]

        return oracle

    def _without_chance(self, feeds: Trace, before: Oracle) -> Trace:
        feeds = [call | self._zero_noise(call) for call in feeds]
        for key, logits in self.picks.items():
            found = zip(feeds, before(feeds, [logits]), strict=True)
            feeds = [call | {key: _likeliest_draw(values[logits])} for call, values in found]
        return feeds

    def _zero_noise(self, call: Mapping[str, Array]) -> dict[str, Array]:
        batch = next((len(value) for value in call.values() if value.ndim > 1), 1)
        zeros = {name: np.zeros((batch, n), np.float32) for name, n in self.noise_inputs.items()}
        return zeros | dict.fromkeys(self.normal_draws, np.zeros(1, np.float32))


def _likeliest_draw(logits: Array) -> Array:
    """For each row, a uniform draw in the middle of the likeliest class's share."""
    shares = softmax(logits)
    middles = shares.cumsum(axis=1) - shares / 2
    return middles[np.arange(len(logits)), logits.argmax(axis=1)].astype(np.float32)


def expect_plain_masks(program: Program) -> None:
    """TensorFlow's trainers take the logarithm of masked odds, and NaNs have no likeliest."""
    masks = Policy.view(program).inputs.get(MASKS)
    odds = {node.outputs[0] for node in program.nodes("Softmax")}
    _, read = upstream((node.inputs[0] for node in program.nodes("Log")), stop=odds)
    if masks and masks in read and program.bounds_of(masks).low < 0:
        program.ranges = program.ranges | {masks.name: Bounds(0, 1)}
        program.notes.append(f"took {MASKS} to hold 0 to 1, as a negative mask gives NaN")


def put_greedy_outputs(program: Program, outputs: Mapping[str, Tensor]) -> Change:
    """Make each name an output that holds its tensor's greedy value."""
    needed, read = upstream(outputs.values())
    nodes = [node for node in program.graph.nodes if node in needed]
    epsilon = Policy.view(program).inputs.get("epsilon")
    noise = [epsilon] if epsilon and epsilon in read else []
    change = Greedy(
        {name: tensor.name for name, tensor in outputs.items()},
        tuple(draw_key(node) for node in nodes if node.op in NORMAL_DRAWS),
        {tensor.name: width_of(tensor) for tensor in noise},
        {draw_key(node): node.inputs[0].name for node in nodes if node.op == "Multinomial"},
    )
    copier = _Copier(Builder(program, "greedy"), noise)
    for node in nodes:
        copier.visit(node)
    for name, tensor in outputs.items():
        value = copier.value_of(tensor)
        if value.name != name:
            put_output(program, name, value)
    return Chain([Exposed(outputs=tuple(change.picks.values())), change])


class _Copier:
    """Copies the nodes that chance reaches, leaving out what only adds zero."""

    def __init__(self, builder: Builder, noise: Sequence[Variable]) -> None:
        self._builder = builder
        self._twins: dict[Tensor, Tensor] = {}
        self._zeros: set[Tensor] = set(noise)

    def visit(self, node: Node) -> None:
        result = node.outputs[0]
        if node.op in NORMAL_DRAWS:
            self._zeros.add(result)
            if mean := node.attrs.get("mean"):
                self._twins[result] = self._builder.op("Add", self.value_of(result), mean)
                self._zeros.remove(result)
        elif node.op == "Multinomial" and node.attrs.get("sample_size", 1) == 1:
            best = self._builder.op("ArgMax", self.value_of(logits_of(node)), axis=1)
            self._twins[result] = self._builder.cast(best, result.dtype or np.int32)
        elif holds_random(node) or (node.bodies and self._is_reached(node)):
            message = f"what {node} gives without chance cannot be worked out"
            raise SurgeryError(message, "keep the sampled actions, or export the greedy ones")
        elif self._is_reached(node):
            self._copy(node)

    def value_of(self, tensor: Tensor) -> Tensor:
        if tensor in self._zeros and tensor not in self._twins:
            return self._zeros_like(tensor)
        return self._twins.get(tensor, tensor)

    def _is_reached(self, node: Node) -> bool:
        return any(tensor in self._twins or tensor in self._zeros for tensor in node.reads())

    def _is_zero(self, tensor: Tensor) -> bool:
        value = repeated_value(tensor)
        return tensor in self._zeros or (value is not None and not value.any())

    def _copy(self, node: Node) -> None:
        result, zero = node.outputs[0], [self._is_zero(tensor) for tensor in node.inputs]
        first, last = node.inputs[0], node.inputs[-1]
        adds = node.op in ("Add", "Sub")
        if adds and zero[1] and not zero[0] and _same_shape(first, result):
            self._twins[result] = self.value_of(first)
        elif node.op == "Add" and zero[0] and not zero[1] and _same_shape(last, result):
            self._twins[result] = self.value_of(last)
        else:
            # A copy that is known to be zero is built all the same, and is dead unless it is read.
            operands = [self.value_of(tensor) if tensor.name else None for tensor in node.inputs]
            copies = variant(self._builder, node, *operands, domain=node.domain)
            self._twins |= zip(node.outputs, copies, strict=True)
        zeroed_by_one = (node.op == "Mul" and any(zero)) or (node.op in KEEPING_ZERO and zero[0])
        if zeroed_by_one or (adds and all(zero)):
            self._zeros.add(result)

    def _zeros_like(self, noise: Tensor) -> Tensor:
        b, dtype = self._builder, noise.dtype or np.float32
        if noise.static_shape is not None:
            return b.constant(np.zeros(noise.static_shape), dtype)
        like = self.value_of(noise.producer.inputs[0]) if noise.producer else noise
        return b.op("ConstantOfShape", b.op("Shape", like), value=np.zeros(1, dtype))


def _same_shape(a: Tensor, b: Tensor) -> bool:
    """Free sizes count as equal, since TensorFlow gives each input's batch a name of its own."""
    fixed = [[d if isinstance(d, int) else None for d in t.shape or ()] for t in (a, b)]
    return a.shape is not None and fixed[0] == fixed[1]
