"""Edits that change how a model rounds, and nothing else."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from surgery.core.graph import Node, Tensor, Variable, is_float
from surgery.core.graph.ops import ARITHMETIC, CASTS, REARRANGEMENTS, RECURRENT_LAYERS, SIZE_READERS
from surgery.core.graph.weights import is_native, onnx_dtype
from surgery.core.program import Program
from surgery.rewrite import Builder
from surgery.verification.tolerance import quantises

# Some ten of float32's last bits, and half of float16's.
FULL_JITTER, HALF_JITTER = 1e-6, 5e-4
GATE_JITTER = 1e-7
STEP_JITTER = 1e-4  # of a quantiser's scale: what the tolerance allows before it

# Each result is an operand's entry, a whole number or a constant, so nothing is rounded.
UNROUNDED_OPS = (REARRANGEMENTS | CASTS) | {
    *("Abs", "Ceil", "Clip", "Compress", "Concat", "ConstantOfShape", "DepthToSpace", "Dropout"),
    *("Floor", "GatherElements", "GatherND", "GlobalMaxPool", "Hardmax", "Max", "MaxPool", "Min"),
    *("Neg", "OneHot", "Pad", "ReduceMax", "ReduceMin", "Relu", "ReverseSequence", "Round"),
    *("ScatterElements", "ScatterND", "Sign", "SpaceToDepth", "ThresholdedRelu", "TopK", "Trilu"),
    "Where",
}
# These are exact for whole operands, in whatever order they are computed.
COUNTING_OPS = {"CumSum", "Mod", "Pow", "ReduceSum", "Sum"}
SUPPORT_MACHINES = ("ai.onnx.ml.SVMClassifier", "ai.onnx.ml.SVMRegressor")
BLENDED_SETS = 3  # as a weight between -1 and 1 has a variance of a third


def has_halves(program: Program) -> bool:
    return any(_rounds_to_half(node, t) for node in program.nodes() for t in node.outputs)


def compute_in_real_halves(program: Program) -> None:
    """onnxruntime computes float16 nodes in float32, and rounds only where a run of them ends.

    It takes one Identity into such a run, but not two.
    """
    for graph in list(program.graph.graphs()):
        for node in list(graph.nodes):
            builder = Builder(program, node.name, graph)
            for output in [t for t in node.outputs if _rounds_to_half(node, t)]:
                _pass_through(builder, output, lambda b, x: b.op("Identity", b.op("Identity", x)))


def add_jitter(program: Program, share: float, spared: Collection[str]) -> None:
    """Move what each node rounds by up to `share` of itself, differently at every run.

    That is how far another order of the same arithmetic could move it. Constants, sizes and whole
    results stay, since those are exact in any order.
    """
    fed: set[Tensor] = {tensor for graph in program.graph.graphs() for tensor in graph.inputs}
    for graph in list(program.graph.graphs()):
        for node in list(graph.nodes):
            if node.op in SIZE_READERS or fed.isdisjoint(node.reads()):
                continue
            fed.update(node.outputs)
            if node.bodies or node.op in UNROUNDED_OPS or node.name in spared:
                continue
            builder = Builder(program, node.name, graph)
            results = [tensor for tensor in node.outputs if _is_number(tensor)]
            for index, tensor in enumerate(list(node.inputs)):
                if not _is_number(tensor):
                    continue
                if quantises(node):
                    node.inputs[index] = _jittered(builder, tensor, max(share, STEP_JITTER), True)
                elif tensor in fed and results and node.op not in ARITHMETIC:
                    node.inputs[index] = _jittered(
                        builder, tensor, share, node.op not in COUNTING_OPS
                    )
            for output in results:
                _pass_through(builder, output, partial(_jittered_result, node, share))
            if node.op in ("DFT", "STFT"):
                _compute_in_doubles(builder, node)
            if node.full_op in SUPPORT_MACHINES:
                _jitter_coefficients(builder, node, share)


def _compute_in_doubles(b: Builder, node: Node) -> None:
    """onnxruntime's float32 FFT of 400 points is off by 3e-5 of its largest bin, in every bin.

    No jitter of the operands shows that, and the distance to the precise result does.
    """
    for index, tensor in enumerate(list(node.inputs)):
        if _is_number(tensor):
            node.inputs[index] = b.cast(tensor, np.float64)
    dtype = node.outputs[0].dtype or np.dtype(np.float32)
    _pass_through(b, node.outputs[0], lambda b, x: b.op("Cast", x, to=onnx_dtype(dtype)))


def _jitter_coefficients(b: Builder, node: Node, share: float) -> None:
    """An SVM adds up large terms of both signs, which a jitter of its input moves all alike.

    Attributes are the same at every run, and one set of moves cancels out on some inputs. So a
    plain sum gets a random blend of what several sets would add to it, of the same variance.
    """
    values = np.array(node.attrs.get("coefficients", ()))
    moves = values * np.random.default_rng(0).uniform(-share, share, (BLENDED_SETS, len(values)))
    is_plain = node.attrs.get("post_transform", "NONE") == "NONE" and not node.attrs.get(
        "one_class"
    )
    if node.op != "SVMRegressor" or not is_plain:
        node.attrs["coefficients"] = (values + moves[0]).tolist()
        return

    def blended(b: Builder, total: Tensor) -> Tensor:
        for each in moves:
            attrs = node.attrs | {"coefficients": each.tolist(), "rho": [0.0]}
            change = b.op(node.op, *node.inputs, domain=node.domain, **attrs)
            total = b.op("Add", total, b.op("Mul", change, _random_like(b, change, 1.0)))
        return total

    _pass_through(b, node.outputs[0], blended)


def _jittered_result(node: Node, share: float, b: Builder, result: Tensor) -> Tensor:
    """Runtimes compute a gate to the last bit of 1, however near it is to 0."""
    result = _jittered(b, result, share, whole_too=False)
    if node.op != "Sigmoid" and node.op not in RECURRENT_LAYERS:
        return result
    change: Tensor = _random_like(b, result, GATE_JITTER)
    for state in filter(_is_number, node.inputs[5:7]):  # which a gate multiplies
        largest = b.op("ReduceMax", b.op("Abs", b.cast(state, np.float32)), keepdims=0)
        change = b.op("Mul", change, b.op("Add", largest, 1))
    return b.op("Add", result, b.cast(change, result.dtype or np.float32))


def _random_like(b: Builder, x: Tensor, most: float) -> Tensor:
    seed = float(len(b.graph.nodes))
    return b.op("RandomUniformLike", b.cast(x, np.float32), low=-most, high=most, seed=seed)


def _jittered(b: Builder, x: Tensor, share: float, whole_too: bool) -> Tensor:
    change = _random_like(b, x, share)
    if not whole_too:
        wide = b.cast(x, np.float32)
        has_fraction = b.op("Greater", wide, b.op("Floor", wide))
        change = b.op("Mul", change, b.cast(has_fraction, np.float32))
    dtype = x.dtype or np.dtype(np.float32)
    working = np.promote_types(dtype, np.float32)
    factor = b.cast(b.op("Add", change, 1), working)
    return b.cast(b.op("Mul", b.cast(x, working), factor), dtype)


def _pass_through(b: Builder, output: Variable, edit: Callable[[Builder, Tensor], Tensor]) -> None:
    """Put nodes between a tensor's producer and the tensor."""
    inner = Variable(b.program.tensor_names.fresh(output.name), output.dtype, output.shape)
    outputs = output.inputs[0].outputs
    outputs[outputs.index(output)] = inner
    b.define(output, edit(b, inner))


def _rounds_to_half(node: Node, output: Tensor) -> bool:
    return output.dtype == np.float16 and (node.op in CASTS or node.op not in UNROUNDED_OPS)


def _is_number(tensor: Tensor) -> bool:
    return bool(tensor.name) and is_float(tensor.dtype) and is_native(tensor.dtype)
