"""Sentis holds every value as a float32 or an int32."""

from collections.abc import Callable, Iterator

import numpy as np

from surgery.checker import Finding, Fix, Target, rule
from surgery.checker.remedies import first_of, fold
from surgery.checker.removal import decompose, move_to_host, must_go
from surgery.core.graph import Node, Tensor, is_float
from surgery.core.graph.ops import ARITHMETIC, CASTS, PICKS, RESIZES
from surgery.core.program import Program
from surgery.core.values.bounds import Bounds
from surgery.core.values.intervals import Intervals
from surgery.core.values.op_bounds import RULES
from surgery.transforms.lower.element_types import (
    NARROW_TYPES,
    CastToComparison,
    ComputeAs,
    ComputeInFloat,
    WrapCasts,
)
from surgery.transforms.sentis.doubles import NarrowLargeDoubles, large_doubles
from surgery.transforms.sentis.respell import Respell
from surgery.transforms.sentis.spellings.indices import INT32
from surgery.transforms.sentis.spellings.values import is_beyond_int32

NULL_REFERENCE = "NullReferenceException: Object reference not set to an instance of an object"
COMPUTING = ARITHMETIC | {"Cast", "CumSum", "Mod", "ReduceProd", "ReduceSum"}
JOINING = frozenset({"Concat", "ConstantOfShape", "Pad", "Where"})


@rule("sentis-integer-op", errors=["NullReferenceException"])
def integer_op(program: Program, target: Target, *, ops: tuple[str, ...]) -> Iterator[Finding]:
    """An op is given integers, and Sentis has it for floats alone.

    The model imports, and throws when it is scheduled.
    """
    for node in program.nodes(*ops, "Pow"):
        dtype = node.inputs[0].dtype
        if dtype is None or dtype.kind not in "biu" or not (node.op in ops or _is_fractional(node)):
            continue
        if node.op in RESIZES and node.attrs.get("mode", "nearest") != "nearest":
            # The last bit of a float would decide between two integers.
            yield must_go(node, f"interpolates {dtype} values", program, target)
        elif node.op == "ReduceLogSumExp":  # onnxruntime truncates each term, and floats do not
            yield Finding(node, f"is given {dtype} values", move_to_host(node, program, target))
        else:
            fix = ComputeInFloat((node.name,))
            yield Finding(node, f"is given {dtype} values", fix, importer_error=NULL_REFERENCE)


def _is_fractional(power: Node) -> bool:
    """Even 2.4 takes such a power of integers for a float."""
    exponent = power.inputs[1]
    return is_float(exponent.dtype) or (exponent.size == 1 and exponent.value == -1)


@rule("sentis-bool-cast")
def bool_cast(program: Program, target: Target) -> Iterator[Finding]:
    """A cast to bool is done as a cast to int: 0.5 becomes false, and 5 stays 5.

    It is a warning where the values may well be 0 and 1 already, as in an integer mask.
    """

    def harmless(node: Node, bounds: Bounds) -> bool:
        result = node.outputs[0]
        tested = result not in program.graph.outputs and all(
            reader.op in ("NonZero", "Not")
            or (reader.op == "Where" and result not in reader.inputs[1:])
            for reader in result.consumers
        )
        return bounds.whole and (tested or bounds.within(0, 1))

    for node, sure in _doubtful_casts(program, ("bool",), harmless):
        fix = CastToComparison((node.name,))
        if sure:
            yield Finding(node, "makes bools of values other than 0 and 1", fix)
        else:
            message = "is right only for 0 and 1, and its values cannot be told from the graph"
            yield Finding(node, message, fix, severity="warning")


@rule("sentis-narrow-cast")
def narrow_cast(program: Program, target: Target) -> Iterator[Finding]:
    """A cast to an 8-bit or 16-bit integer does not wrap around.

    It is a warning where the graph does not show whether the values fit.
    """

    def harmless(node: Node, bounds: Bounds) -> bool:
        limits = np.iinfo(str(node.outputs[0].dtype))
        return limits.min - 1 < bounds.low and bounds.high < limits.max + 1

    for node, sure in _doubtful_casts(program, NARROW_TYPES, harmless):
        fix, dtype = WrapCasts((node.name,)), node.outputs[0].dtype
        if sure:
            yield Finding(node, f"is given values that do not fit {dtype}", fix)
        else:
            message = f"is right only for values that fit {dtype}, which the graph does not show"
            yield Finding(node, message, fix, severity="warning")


@rule("sentis-narrow-arithmetic", severity="warning")
def narrow_arithmetic(program: Program, target: Target) -> Iterator[Finding]:
    """Arithmetic on 8-bit and 16-bit integers does not wrap around."""
    for node in program.nodes("Abs", "Add", "Mul", "Neg", "Sub"):
        dtype = str(node.outputs[0].dtype)
        if dtype in NARROW_TYPES:
            result = RULES[node.op](node, *map(program.bounds_of, node.inputs))
            if not result or not result.within(np.iinfo(dtype).min, np.iinfo(dtype).max):
                message = f"is right only while its result fits {dtype}"
                yield Finding(node, message, ComputeAs((node.name,)))


@rule("sentis-large-integer")
def large_integer(program: Program, target: Target) -> Iterator[Finding]:
    """A constant beyond int32, which Sentis clamps, reaches arithmetic or an output.

    As a Slice's end or a limit, such a constant does no harm.
    """
    for node in program.nodes("ConstantOfShape"):
        if _is_large_fill(node, "iu") and _needs_true_value(node, node.inputs[0], program):
            yield Finding(node, "fills with a value beyond int32", decompose(node, program, target))
    for node in program.nodes(*COMPUTING, *PICKS, *JOINING, "Max", "Min"):
        for tensor in node.inputs:
            if is_beyond_int32(tensor) and _needs_true_value(node, tensor, program):
                message = f'reads "{tensor.name}", whose values do not fit int32'
                fix = first_of(
                    fold(), _as_floats(node, program), move_to_host(node, program, target)
                )
                help = "export the model with smaller integers, or with floats"
                yield Finding(node, message, fix, help=help)


def _needs_true_value(node: Node, large: Tensor, program: Program) -> bool:
    """It is followed through tables and branches. Where it is still known, that node is asked."""
    pending, seen = [(node, large)], set()
    while pending:
        node, tensor = pending.pop()
        result = node.outputs[0]
        if not _hands_on(node, tensor):
            if node.op in COMPUTING:
                return True
        elif result in program.graph.outputs and (result.value is None or is_beyond_int32(result)):
            return True
        elif result.value is None and result not in seen:
            seen.add(result)
            pending += [(reader, result) for reader in result.consumers]
    return False


def _hands_on(node: Node, tensor: Tensor) -> bool:
    if node.op == "Cast":
        return node.outputs[0].dtype == np.int64
    if node.op in ("Max", "Min") and tensor.value is not None:  # or else it is a limit
        return bool(tensor.value.max() > INT32.max) == (node.op == "Max")
    return node.op in JOINING or (node.op in PICKS and tensor is node.inputs[0])


def _is_large_fill(node: Node, kinds: str) -> bool:
    fill = node.attrs.get("value")
    if fill is None or fill.dtype.kind not in kinds or fill.dtype.itemsize < 8:
        return False
    return bool((abs(fill.astype(float)) > INT32.max + 1).any())


def _as_floats(node: Node, program: Program) -> Fix | None:
    casts = node.outputs[0].consumers
    if casts and all(cast.op == "Cast" and Respell().can_rewrite(program, cast) for cast in casts):
        return Fix(Respell(tuple(cast.name for cast in casts)))
    return None


@rule("sentis-large-double")
def large_double(program: Program, target: Target) -> Iterator[Finding]:
    """A float64 constant is clamped to the range of int32, even an infinity."""
    for tensor in large_doubles(program):
        yield Finding(tensor, "holds values beyond 2^31", NarrowLargeDoubles())
    for node in program.nodes("ConstantOfShape"):
        if _is_large_fill(node, "f"):
            yield Finding(node, "fills with a value beyond 2^31", decompose(node, program, target))


def _doubtful_casts(
    program: Program, dtypes: tuple[str, ...], harmless: Callable[[Node, Bounds], bool]
) -> Iterator[tuple[Node, bool]]:
    """The casts that may go wrong, each with whether it does so even for modest inputs."""
    casts = [n for n in program.nodes(*CASTS) if str(n.outputs[0].dtype) in dtypes]
    if casts:
        modest = Intervals(program.graph, program.ranges, modest=True)
        for node in casts:
            if not harmless(node, program.bounds_of(node.inputs[0])):
                yield node, not harmless(node, modest.of(node.inputs[0]))
