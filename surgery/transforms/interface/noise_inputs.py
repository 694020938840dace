"""Random nodes become inputs, so that the caller supplies the chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.core.base.errors import SurgeryError, listing, suggest
from surgery.core.contract.changes import Altered, Calls, Chain, Change, Oracle, Trace
from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Shape, Tensor, Variable
from surgery.core.graph.ops import DRAWS, LOOPS, NORMAL_DRAWS
from surgery.core.graph.randomness import draw_key, is_random
from surgery.core.graph.symbols import own_symbols
from surgery.core.program import Port, Program
from surgery.core.values.bounds import Bounds
from surgery.rewrite import Builder, NodeRewrite, rewrite_nodes
from surgery.rewrite.blocks import scale, shift, take
from surgery.rewrite.known import dtype_of, size_of

DRAWING_OPS = (*sorted(DRAWS), "Dropout")
# Up to here a running sum is a matrix product, which every importer has. CumSum came in opset 11.
MOST_CLASSES_BY_PRODUCT = 256
UNIFORM = Bounds(0, 1 - 2**-24)


@dataclass(frozen=True)
class NoiseInput(Change):
    draws: Mapping[str, str]  # each new input's draw key

    def adapt(self, before: Oracle) -> Oracle:
        def oracle(feeds: Trace, wanted: Sequence[str]) -> Trace:
            drawn = [
                call | {key: call[name].ravel() for name, key in self.draws.items() if name in call}
                for call in feeds
            ]
            return before(drawn, wanted)

        return oracle

    def schedule(self, calls: Calls) -> Calls:
        return calls.holding(name for name, key in self.draws.items() if key in calls.held)


@transform("noise_inputs")
class NoiseInputs:
    """Replace each random node by a float32 input that the caller fills with fresh noise.

    Normal draws take standard normal noise, and all others noise that is uniform in [0, 1): the
    model applies the node's mean and scale itself. Multinomial becomes a lookup of its noise in
    the cumulative probabilities.

    Options:
        normal: The name of the input for a normal draw, such as `epsilon`. Further ones get `_1`.
        uniform: The same for the other draws.
        ops: Replace only these ops. By default, every random one.
    """

    normal: str = "normal_noise"
    uniform: str = "uniform_noise"
    ops: tuple[str, ...] = DRAWING_OPS

    def apply(self, program: Program) -> Change | None:
        for op in self.ops:
            if op not in DRAWING_OPS:
                raise SurgeryError(f"{op} draws nothing", suggest(op, DRAWING_OPS, "random ops"))
        for half in program.halves:
            half.inline_functions()
        shapes = {half: self._noise_shapes(half) for half in program.halves}
        keys: dict[str, str] = {}
        for half, draws in shapes.items():
            noises = {n: self._add_input(program, half, n, shape) for n, shape in draws.items()}
            keys |= {noise.name: draw_key(node) for node, noise in noises.items()}
            _replace(half, noises)
        if not keys and self.ops != DRAWING_OPS:
            program.notes.append(f"the model has no {listing(self.ops)} to replace")
        if len(set(keys.values())) < len(keys):
            return Chain([NoiseInput(keys), Altered("each turn of a loop has its own noise input")])
        return NoiseInput(keys) if keys else None

    def _noise_shapes(self, program: Program) -> dict[Node, Shape]:
        draws = [node for node in program.nodes(*self.ops) if is_random(node)]
        for loop in program.nodes(*LOOPS):
            if inner := [node for body in loop.bodies for node in body.walk() if node in draws]:
                message = f"{inner[0]} draws anew at each turn of {loop}"
                raise SurgeryError(message, "run unroll_recurrent or step_recurrent first")
        return {node: _noise_shape(node) for node in draws}

    def _add_input(self, program: Program, half: Program, node: Node, shape: Shape) -> Variable:
        normal = node.op in NORMAL_DRAWS
        name = program.tensor_names.fresh(self.normal if normal else self.uniform)
        if half is not program:
            name = half.tensor_names.fresh(name)
        noise = Variable(name, np.dtype(np.float32), own_symbols(shape, name))
        half.graph.inputs.append(noise)
        if not normal:
            program.ranges[name] = half.ranges[name] = UNIFORM
        kind = "standard normal noise" if normal else "noise that is uniform in [0, 1)"
        program.notes.append(f"fill the new input {Port.of(noise)} with {kind} at every call")
        return noise


def _noise_shape(node: Node) -> Shape:
    shape = node.outputs[0].shape
    classes = node.inputs[0].shape if node.op == "Multinomial" else (1,)
    if shape is None or not classes or isinstance(classes[-1], str):
        help = "run fix_shapes, pin_inputs and fold_constants first"
        raise SurgeryError(f"the size of what {node} draws is not known", help)
    return shape


def _replace(program: Program, noises: Mapping[Node, Tensor]) -> None:
    def rewrite(node: Node, b: Builder) -> list[Tensor] | None:
        if node not in noises:
            return None
        values = _from_noise(node, noises[node], b)
        pairs = zip(values, node.outputs, strict=False)
        return [b.cast(value, old.dtype or np.float32) for value, old in pairs]

    rewrite_nodes(program, DRAWING_OPS, rewrite)


def _from_noise(node: Node, noise: Tensor, b: Builder) -> list[Tensor]:
    attrs = node.attrs
    match node.op:
        case "Multinomial":
            return [look_up_class(b.cast(node.inputs[0], np.float32), noise, b)]
        case "Bernoulli":
            return [b.op("Less", noise, b.cast(node.inputs[0], np.float32))]
        case "Dropout":
            ratio = b.cast(node.input(1) or b.constant(0.5, np.float32), np.float32)
            ratio = b.op("Mul", ratio, b.cast(node.inputs[2], np.float32))
            kept = b.op("Not", b.op("Less", noise, ratio))
            gain = b.op("Div", b.cast(kept, np.float32), b.op("Sub", 1, ratio))
            return [b.op("Mul", b.cast(node.inputs[0], np.float32), gain), kept]
        case op if op in NORMAL_DRAWS:
            offset, spread = attrs.get("mean", 0.0), attrs.get("scale", 1.0)
        case _:
            offset = attrs.get("low", 0.0)
            spread = attrs.get("high", 1.0) - offset
    return [shift(b, scale(b, noise, spread), offset)]


def look_up_class(logits: Tensor, noise: Tensor, b: Builder) -> Tensor:
    """The number of classes whose cumulative probability the noise has passed."""
    assert logits.shape
    assert noise.shape
    classes = int(logits.shape[1])
    bounds = max(classes - 1, 1)  # the last class has none, so rounding cannot pass it
    probabilities = b.op("Softmax", logits, axis=1)
    if classes > MOST_CLASSES_BY_PRODUCT and b.program.opset >= 11:
        cumulative = b.slice(b.op("CumSum", probabilities, np.array(1, np.int32)), 1, 0, bounds)
    else:
        cumulative = b.op("MatMul", probabilities, np.triu(np.ones((classes, bounds), np.float32)))
    single = noise.shape[1] == 1
    if not single:
        cumulative, noise = b.unsqueeze(cumulative, [1]), b.unsqueeze(noise, [2])
    passed = b.cast(b.op("Less", cumulative, noise), np.float32)
    return b.reduce("ReduceSum", passed, [1 if single else 2], keepdims=single)


@transform("multinomial_to_lookup")
class MultinomialToLookup(NodeRewrite):
    """Sample a class by looking a uniform draw up in the cumulative probabilities.

    Options:
        nodes: The nodes to rewrite. By default, all.
    """

    ops = ("Multinomial",)  # Barracuda 1.0's ignores its logits

    def rewrite(self, node: Node, b: Builder) -> Tensor:
        logits = b.cast(node.inputs[0], np.float32)
        size_of(logits, 1)
        like = take(b, logits, 1, [0] * node.attrs.get("sample_size", 1))
        draw = b.node("RandomUniformLike", like, seed=node.attrs.get("seed"))
        draw.name = node.name
        return b.cast(look_up_class(logits, draw.outputs[0], b), dtype_of(node.outputs[0]))
