"""Ranks, element types and sizes that the importer cannot hold."""

from collections.abc import Iterator

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.remedies import GIVE_SIZES, MERGE_AXES, first_of, fold, is_batch, settle_shapes
from surgery.checker.removal import reach_of
from surgery.core.graph import Node, Tensor, is_float, show_shape
from surgery.core.program import Program
from surgery.rewrite.rounding import reader_of_all_digits, starts_doubles
from surgery.transforms.interface.change_dtype import ChangeDtype, TypeName
from surgery.transforms.lower.decompositions.classical.scores import NUMBER_THE_TEXT
from surgery.transforms.lower.ranks import LowerRank


@rule("rank-limit")
def rank_limit(program: Program, target: Target) -> Iterator[Finding]:
    """A tensor has more dimensions than the importer can hold."""
    for tensor in program.graph.all_tensors():
        if target.max_rank is not None and (tensor.rank or 0) > target.max_rank:
            message = f"has a tensor of rank {tensor.rank}, and the limit is {target.max_rank}"
            readers = [n.name for n in tensor.consumers if n.op in LowerRank.ops]
            fix = first_of(fold(), Fix(LowerRank(tuple(readers))) if readers else None)
            yield Finding(tensor.producer or tensor, message, fix, help=MERGE_AXES)


@rule("unsupported-dtype")
def unsupported_dtype(program: Program, target: Target) -> Iterator[Finding]:
    """A tensor has an element type that the importer cannot hold."""
    for tensor in program.graph.all_tensors():
        if tensor.dtype and target.dtypes is not None and tensor.dtype.name not in target.dtypes:
            name = "string" if tensor.dtype.kind == "O" else tensor.dtype.name
            message = f"holds {name} values, which the importer cannot"
            fix = first_of(fold(), _recast_port(tensor, program, target))
            help = NUMBER_THE_TEXT if name == "string" else f"export the model without {name}"
            yield Finding(tensor.producer or tensor, message, fix, help=help)


def _recast_port(tensor: Tensor, program: Program, target: Target) -> Fix | None:
    kind = tensor.dtype.kind if tensor.dtype else "O"
    to: TypeName = "int32" if kind in "biu" and "int32" in (target.dtypes or ()) else "float32"
    side = "inputs" if tensor in program.inputs else "outputs"
    if kind not in "biuf" or tensor not in (*program.inputs, *program.outputs):
        return None
    step = ChangeDtype(**{side: {tensor.name: to}})
    return Fix(step, safety="interface", phase=Phase.DECOMPOSE, effect=f"{tensor.name} is {to}")


@rule("lost-digits", severity="warning")
def lost_digits(program: Program, target: Target, *, largest_integer: int) -> Iterator[Finding]:
    """The importer computes in 32 bits, and the model may need more.

    Sentis holds integers in 32 bits, Barracuda holds them as floats, and both round float64 to
    float32. A hash, a timestamp or an unsigned difference then comes out wrong with no message.
    Verification runs in onnxruntime, which has all the digits, so it cannot see that.
    """
    for tensor in program.graph.inputs:
        if reader_of_all_digits(tensor):
            help = "if 7 digits are too few, subtract an offset before you feed it"
            yield Finding(tensor, "is float64, and the importer rounds it to float32", help=help)
    for node in program.graph.nodes:
        if starts_doubles(node) and node.outputs[0] in reach_of(program).fed:
            message = "starts a computation in float64, which the importer does in float32"
            help = "if 7 digits are too few, do that part in your own code"
            yield Finding(node, message, help=help)
    for node in program.nodes("BitShift", "Mul", "Pow", "ReduceProd"):
        result = node.outputs[0]
        if result.dtype is None or result.dtype.kind not in "iu":
            continue
        sizes = [program.bounds_of(tensor).magnitude for tensor in node.inputs]
        grows = node.op != "Mul" or min(sizes) > 1
        passes = program.bounds_of(result).magnitude > largest_integer + 1
        if grows and passes and result in reach_of(program).fed:
            message = f"may give integers past {largest_integer:,}, which the importer gets wrong"
            yield Finding(node, message, help="rule that out with --range NAME=LO:HI")
    for node in program.nodes("Cast", "CastLike", "Sub"):
        if _may_wrap_below_zero(node, program) and node.outputs[0] in reach_of(program).fed:
            message = f"may wrap below 0 in {node.outputs[0].dtype}, which the importer never does"
            yield Finding(node, message, help="rule that out with --range NAME=LO:HI")


def _may_wrap_below_zero(node: Node, program: Program) -> bool:
    """Narrower types are left to the importers' own rules, which can make them wrap."""
    x, dtype = node.inputs[0], node.outputs[0].dtype
    if dtype is None or dtype.kind != "u" or dtype.itemsize < 4 or is_float(x.dtype):
        return False
    taken = program.bounds_of(node.inputs[1]).high if node.op == "Sub" else 0
    return program.bounds_of(x).low < taken


@rule("free-dimension")
def free_dimension(
    program: Program, target: Target, *, allow_batch: bool = False
) -> Iterator[Finding]:
    """An input has a size that is left open, and the importer needs a number.

    `fix` takes the sizes from `--inputs`, `--shape` or `--dim`. Without them a batch becomes 1.
    """
    allowed = allow_batch or target.free_batch
    for tensor in program.graph.inputs:
        dims = enumerate(tensor.shape or ())
        if any(isinstance(d, str) and not (allowed and is_batch(d, axis)) for axis, d in dims):
            fix = settle_shapes(program, target, [tensor], keep_batch=allowed)
            message = f"has the shape {show_shape(tensor.shape)}, and its sizes must be fixed"
            yield Finding(tensor, message, fix, help=GIVE_SIZES)


@rule("input-without-shape")
def input_without_shape(program: Program, target: Target) -> Iterator[Finding]:
    """An input does not say how many dimensions it has."""
    for tensor in program.graph.inputs:
        if tensor.shape is None:
            help = f"{GIVE_SIZES}, or give a value with --pin NAME=VALUE"
            fix = settle_shapes(program, target, [tensor])
            yield Finding(tensor, "has no shape", fix, help=help)


@rule("unknown-shape", severity="warning")
def unknown_shape(program: Program, target: Target) -> Iterator[Finding]:
    """A shape cannot be worked out, so the rules that depend on it cannot decide.

    The model may import correctly. Try it in the importer, and compare its results.
    """
    for node in program.graph.nodes:
        known = all(tensor.shape is not None for tensor in node.reads())
        if known and any(tensor.name and tensor.shape is None for tensor in node.outputs):
            message = "gives a result of unknown rank, so what follows it cannot be fully checked"
            yield Finding(node, message, help="" if node.domain else GIVE_SIZES)
