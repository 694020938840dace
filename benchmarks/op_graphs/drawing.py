"""From a seed to a graph: an op or a pattern, its setting, and the feeds that ONNX defines."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from benchmarks.op_graphs.forms import FORMS
from benchmarks.op_graphs.forms.table import IMAGES
from benchmarks.op_graphs.maker import BATCH, LENGTH, Maker, Unfit, Value, type_code
from benchmarks.op_graphs.patterns import PATTERNS
from benchmarks.op_graphs.patterns.fused import plain_layer

OPSETS = [7, 8, 9, 9, 10, 11, 11, 12, 13, 13, 14, 15, 16, 17, 17, 18, 18, 19, 20, 21, 22, 23, 24]
SETTINGS = ["alone"] * 4 + ["behind a layer"] * 2 + ["in a chain"] * 3
PATTERN_SHARE = 0.4
ATTEMPTS = 400
# ONNX does not say what these make of NaN.
ORDERING_OPS = {
    *("ArgMax", "ArgMin", "Celu", "Clip", "Elu", "GlobalMaxPool", "HardSigmoid", "Hardmax", "Max"),
    *("MaxPool", "Min", "Multinomial", "ReduceMax", "ReduceMin", "Relu", "RoiAlign", "Selu"),
    *("Shrink", "Sign", "ThresholdedRelu", "TopK", "Bernoulli", "LSTM"),
}


@dataclass(frozen=True)
class Drawn:
    subject: str  # the op or pattern that the graph was drawn for
    setting: str
    model: onnx.ModelProto
    feeds: list[dict[str, np.ndarray]]
    tensors: list[dict[str, np.ndarray]]  # for each feed, all that is fed or computed
    live_parameters: list[str]  # inputs that hold axes, sizes and the like


def drawable(ops: Collection[str]) -> list[str]:
    """Importers also list ops, such as MirrorPad, that no valid ONNX model holds."""
    return sorted(op for op in ops if onnx.defs.has(op))


def draw(seed: int, ops: Collection[str], subjects: Collection[str] = ()) -> Drawn:
    """A graph of `ops` alone. `subjects` narrows what it is about to these ops or patterns."""
    rng, ops = np.random.default_rng(seed), drawable(ops)
    patterns = [pattern.__name__ for pattern in PATTERNS]
    choices = sorted(subjects) or (patterns if rng.random() < PATTERN_SHARE else ops)
    subject = str(rng.choice(choices))
    # The setting outlasts many attempts, or those that are easy to get valid would crowd it out.
    for _ in range(len(SETTINGS)):
        setting = str(rng.choice(SETTINGS))
        for _ in range(ATTEMPTS):
            with contextlib.suppress(Unfit), np.errstate(all="ignore"):
                return _attempt(Maker(rng, int(rng.choice(OPSETS))), subject, setting, ops)
    raise ValueError(f"no valid graph was found for {subject}")


def _attempt(g: Maker, subject: str, setting: str, ops: list[str]) -> Drawn:
    if subject in FORMS:
        g.schema(subject)
    before = g.between(0, 2) if setting == "in a chain" else 0
    after = g.between(0 if before else 1, 2 - before) if setting == "in a chain" else 0
    x = _start(g, subject, is_direct=setting != "behind a layer" and not before)
    if setting == "behind a layer":
        x = plain_layer(g, x)
    passed = []
    for place in range(-before, after + 1):
        if passed:
            x = g.value(passed[-1][0])
        op = g.pick(op for op in ops if x.rank in FORMS[op].ranks) if place else subject
        passed.append(_add(g, op, x))
    outputs = passed[-1] + [name for names in passed[:-1] for name in names[1:]]
    if len(passed) > 1 and g.chance(0.15):
        outputs.append(passed[0][0])
    model = _finish(g, outputs)
    used = {node.op_type for node in model.graph.node}
    if not model.graph.input or not used <= set(ops) or (subject in FORMS and subject not in used):
        raise Unfit
    fed = [each.name for each in model.graph.input]
    tensors = _defined_runs(g, model)
    feeds = [{name: values[name] for name in fed} for values in tensors]
    return Drawn(
        subject, setting, model, feeds, tensors, [n for n in g.live_parameters if n in fed]
    )


def _start(g: Maker, subject: str, *, is_direct: bool) -> Value:
    form = FORMS.get(subject)
    rank = g.pick(form.ranks if form else (2, 2, 2, 3, 3, 4, 4, 4, 5))
    shape = [g.size() for _ in range(rank)]
    if form and form.ranks is IMAGES:
        shape[2:] = [size + g.pick([0, 3]) for size in shape[2:]]
    if rank:
        shape[0] = g.pick([BATCH, BATCH, 1, 1, shape[0]])
    if rank > 2 and g.chance(0.04):
        shape[g.between(2, rank - 1)] = LENGTH
    if rank and g.chance(0.02):
        shape[g.pick(range(rank))] = 0
    if not form or form.operand is None or not is_direct:
        return g.input(shape, np.float32)
    return g.input(shape, g.element_type(subject, form.operand), form.domain)


def _add(g: Maker, subject: str, x: Value) -> list[str]:
    """The outputs of an op or pattern on `x`, which is first cast if it has to be."""
    form = FORMS.get(subject)
    if x.rank not in (form.ranks if form else (2, 3, 4, 5)):
        raise Unfit
    if form and form.operand is not None:
        if x.dtype not in g.allowed_types(subject, form.operand):
            x = g.value(g.cast(x, g.element_type(subject, form.operand)))
    elif x.dtype != np.float32:
        x = g.value(g.cast(x, np.float32))
    if form:
        outputs = form.add(g, subject, x)
    else:
        outputs = next(pattern for pattern in PATTERNS if pattern.__name__ == subject)(g, x)
    return [outputs] if isinstance(outputs, str) else list(outputs)


def _finish(g: Maker, outputs: list[str]) -> onnx.ModelProto:
    """The model, without the nodes that lost a draw, and with the shapes that ONNX infers."""
    needed, kept = set(outputs), []
    for node in reversed(g.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    g.nodes = kept[::-1]
    values = [g.value(name) for name in dict.fromkeys(outputs)]
    ports = [
        helper.make_tensor_value_info(value.name, type_code(value.dtype), [None] * value.rank)
        for value in values
    ]
    try:
        model = onnx.shape_inference.infer_shapes(g.model(ports), strict_mode=True, check_type=True)
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Unfit(str(error)) from None
    for port, value in zip(model.graph.output, values, strict=True):
        for dim, size in zip(port.type.tensor_type.shape.dim, value.shape, strict=True):
            if dim.HasField("dim_value") and dim.dim_value != size:
                raise Unfit("ONNX and onnxruntime disagree on a shape")
    del model.graph.value_info[:]
    model.producer_name = g.pick(["pytorch"] * 12 + [""] * 7 + ["tf2onnx"])
    return model


def _defined_runs(g: Maker, model: onnx.ModelProto) -> list[dict[str, np.ndarray]]:
    """Every tensor, for each feed on which ONNX defines the result. The ordinary ones must be."""
    computed = [name for node in model.graph.node for name in node.output]
    runs = [
        {port.name: feeds[port.name] for port in model.graph.input} | results
        for feeds, results in zip(g.feeds, g.run(computed), strict=True)
    ]
    defined = [all(_is_defined(node, run) for node in model.graph.node) for run in runs]
    if not all(defined[:2]):
        raise Unfit
    return runs if defined[2] else runs[:2]


def _has_subnormals(values: np.ndarray) -> bool:
    """Runtimes are free to take these for 0, and the next op may tell the difference."""
    sizes = np.abs(values.astype(float))
    return bool(np.any((sizes > 0) & (sizes < np.finfo(np.float32).tiny)))


def _is_defined(node: onnx.NodeProto, tensors: dict[str, np.ndarray]) -> bool:
    floats = [tensors[n] for n in node.input if n in tensors and tensors[n].dtype.kind == "f"]
    result = tensors[node.output[0]]
    if any(map(_has_subnormals, floats)):
        return False
    if node.op_type == "Concat":  # onnxruntime overlooks an empty operand whose sizes do not fit
        axis = helper.get_node_attr_value(node, "axis")
        shapes = (tensors[name].shape for name in node.input if name in tensors)
        return len({tuple(np.delete(shape, axis)) for shape in shapes}) <= 1
    if node.op_type in ("Cast", "CastLike") and result.dtype.kind in "iu":
        source, limits = tensors.get(node.input[0], result), np.iinfo(result.dtype)
        exact = source.astype(float)
        return source.dtype.kind != "f" or np.all((exact > limits.min - 1) & (exact < limits.max))
    return node.op_type not in ORDERING_OPS or not any(np.isnan(each).any() for each in floats)
