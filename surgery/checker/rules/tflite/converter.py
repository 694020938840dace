"""Forms of an op that onnx2tf refuses or mistranslates."""

from collections.abc import Iterator

from surgery.checker import Finding, Target, rule
from surgery.checker.remedies import first_of, fold
from surgery.checker.removal import avoid, unroll
from surgery.core.graph import Node
from surgery.core.program import Program
from surgery.rewrite.known import is_used
from surgery.transforms.lower.fixed_indices import SliceToGather
from surgery.transforms.lower.flatten_softmax import SINGLE_AXIS_SINCE
from surgery.transforms.quantise.rounding.pairs import is_fixed
from surgery.transforms.recurrent.analysis.repeated import repeated_value

FUSED_CLIPS = {(-1.0, 1.0): "RELU_N1_TO_1", (0.0, 1.0): "RELU_0_TO_1"}
# All their other inputs have to be constants.
ONLY_FIRST_COMPUTED = (
    *("BatchNormalization", "Clip", "Conv", "ConvTranspose", "CumSum", "Expand", "Pad", "PRelu"),
    *("InstanceNormalization", "LayerNormalization", "GroupNormalization", "Reshape", "Resize"),
    *("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Slice"),
    *("ReduceSumSquare", "Split", "Squeeze", "Tile", "Unsqueeze", "Upsample"),
)


@rule("unconvertible-form", errors=[r"unresolved custom op: ONNX_\w+", r"from op code CUSTOM"])
def unconvertible_form(program: Program, target: Target) -> Iterator[Finding]:
    """onnx2tf knows this op, but not with these settings.

    It stops, ignores the setting, or writes a custom op that no interpreter has.
    """
    for node in program.graph.nodes:
        if target.accepts(node.op) and (form := _bad_form(node, program)):
            fix = first_of(fold() if node.op == "Concat" else None, avoid(node, program, target))
            yield Finding(node, f"{form}, which onnx2tf cannot convert", fix)


def _bad_form(node: Node, program: Program) -> str:
    attrs = node.attrs
    match node.op:
        case "ArgMax" | "ArgMin" if attrs.get("select_last_index"):
            return "selects the last of equal values"
        case "BatchNormalization" | "Dropout" | "LayerNormalization" | "MaxPool" if any(
            is_used(node, index, program) for index in range(1, len(node.outputs))
        ):
            return "has a second result"
        case "Clip" if (node.operand(1, "min") or 0) > (node.operand(2, "max") or float("inf")):
            return "has a lower bound above its upper bound"
        case "Elu" if attrs.get("alpha", 1) != 1:
            return "has an alpha other than 1"
        case "GatherND" if attrs.get("batch_dims"):
            return "has batch dimensions"
        case "Concat" | "Max" | "Min" | "Sum" if len(node.inputs) == 1:
            return "has a single input"
        case "PRelu" if not _is_per_channel(node):
            return "has a slope that is not one per channel"
        case "SpaceToDepth" if attrs.get("mode", "DCR") != "DCR":
            return "has the mode CRD"
        case "Split" if "num_outputs" in attrs and len({t.shape for t in node.outputs}) > 1:
            return "splits unevenly"
        case "Softmax" if program.opset < SINGLE_AXIS_SINCE and _flattens(node):
            return "spans several axes"
    return ""


def _is_per_channel(prelu: Node) -> bool:
    x, slope = prelu.inputs
    if slope.size == 1 or x.shape is None or slope.shape is None:
        return True
    aligned = (1,) * (len(x.shape) - len(slope.shape)) + slope.shape
    return x.rank in (2, 4) and slope.size == aligned[1]


def _flattens(softmax: Node) -> bool:
    shape, axis = softmax.inputs[0].shape or (1,), softmax.attrs.get("axis", 1)
    return any(size != 1 for size in shape[axis % len(shape) + 1 :])


@rule("computed-setting")
def computed_setting(program: Program, target: Target) -> Iterator[Finding]:
    """A shape, a bound or a kernel is computed, and the converter needs it as a constant."""
    for node in program.graph.nodes:
        settings = node.inputs[1:] if node.op in ONLY_FIRST_COMPUTED else ()
        computed = [t for t in settings if not is_fixed(t) and (t.producer or t.value is None)]
        if computed and target.accepts(node.op):
            fix = first_of(fold(), avoid(node, program, target))
            help = "if that never changes, pin the inputs behind it with --pin NAME=VALUE"
            message = f'takes "{computed[0].name}", which is not a constant'
            yield Finding(node, message, fix, help=help)


@rule("reversed-slice", errors=[r"ONNX_SLICE"])
def reversed_slice(program: Program, target: Target) -> Iterator[Finding]:
    """A Slice steps backwards, as `x[..., ::-1]` does, and becomes a custom op with no kernel."""
    for node in program.nodes("Slice"):
        if min(node.operand(4, "steps") or [1]) < 0:
            yield Finding(node, "steps backwards", SliceToGather((node.name,)))


@rule("stateful-lstm")
def stateful_lstm(program: Program, target: Target) -> Iterator[Finding]:
    """An LSTM that starts from zeros becomes a fused op that keeps its state between calls.

    The first call is right, and every later one is wrong.
    """
    for node in program.nodes("LSTM"):
        starts = [repeated_value(state) for state in map(node.input, (5, 6)) if state]
        if all(value is not None and not value.any() for value in starts):
            message = "would keep its state from one call to the next"
            yield Finding(node, message, unroll(node, program, target))


@rule("dropped-clip")
def dropped_clip(program: Program, target: Target) -> Iterator[Finding]:
    """onnx2tf merges the constant factors on both sides of a Clip(0, 6), and loses the Clip."""
    for node in program.nodes("Clip"):
        before, readers = node.inputs[0].producer, node.outputs[0].consumers
        if _bounds(node) == (0, 6) and before and _scales(before) and any(map(_scales, readers)):
            yield Finding(node, "would be dropped", avoid(node, program, target))


@rule("missing-clip-kernel", errors=[r"RELU_N1_TO_1", r"RELU_0_TO_1"])
def missing_clip_kernel(program: Program, target: Target) -> Iterator[Finding]:
    """Clip(-1, 1) and Clip(0, 1) become ops of their own, which TFLite Micro lacks."""
    for node in program.nodes("Clip"):
        if kernel := FUSED_CLIPS.get(_bounds(node)):
            fix = avoid(node, program, target)
            error = f"Didn't find op for builtin opcode '{kernel}'"
            yield Finding(node, f"becomes {kernel}, which has no kernel", fix, importer_error=error)


def _bounds(clip: Node) -> tuple[float, float]:
    low, high = clip.operand(1, "min"), clip.operand(2, "max")
    return tuple(bound[0] if isinstance(bound, list) else bound for bound in (low, high))


def _scales(node: Node) -> bool:
    return node.op in ("Div", "Mul") and any(tensor.value is not None for tensor in node.inputs)
