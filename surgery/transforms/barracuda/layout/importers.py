"""The importers that are modelled, and a model with the sizes that they would meet."""

from collections import defaultdict, deque
from collections.abc import Collection
from typing import Literal, TypeAlias

from surgery.core.graph import Graph, Shape, Tensor
from surgery.core.program import Program

BarracudaVersion: TypeAlias = Literal["1.0", "1.3", "2.0", "3.0"]

# By the version that brought them. Barracuda's own Softplus overflows, so it is decomposed.
ACTIVATIONS = {
    "1.0": "Abs Ceil Elu Exp Floor LeakyRelu Log Neg Reciprocal Relu Selu Sigmoid Sqrt Tanh",
    "1.3": "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Sin Sinh Tan",
    "2.0": "Sign",
    "3.0": "Erf HardSigmoid",
}
NCHW_OPS = ("Conv", "ConvTranspose", "DepthToSpace", "SpaceToDepth")
LAYOUT_PERMS = {(0, 2, 3, 1): "NHWC", (0, 3, 1, 2): "NCHW"}
OTHER = {"NHWC": "NCHW", "NCHW": "NHWC"}


def sized_copy(program: Program, batch: int, other: int | None = None) -> Program:
    """A copy without the tail. Its inputs have `batch` for a free axis 0, and `other` elsewhere."""
    skeleton = program.to_skeleton()
    shapes = {tensor.name: tensor.shape or () for tensor in program.graph.inputs}
    batches = {shape[0] for shape in shapes.values() if shape}
    for info in skeleton.model.graph.input:
        dims = info.type.tensor_type.shape.dim
        for dim, size in zip(dims, shapes.get(info.name, ()), strict=False):
            nominal = batch if size in batches else other
            if isinstance(size, str) and nominal:
                dim.dim_value = nominal
    sized = Program.from_skeleton(skeleton)
    sized.ranges = dict(program.ranges)
    return sized


def looks_like_transpose(shape: Shape, target: list[int]) -> Literal["NCHW", "NHWC"] | None:
    """The layout that 1.3 and later take a Reshape to be turning into, which makes them drop it."""
    batch, a, b, c = (*shape, 1, 1, 1, 1)[:4]
    if len(target) != 4 or len(shape) > 4 or target[0] not in (batch, -1, 0):
        return None
    if target[1:] == [b, c, a]:
        return "NHWC"
    return "NCHW" if target[1:] == [c, a, b] else None


def nhwc_by_convention(graph: Graph, fixed: Collection[Tensor]) -> set[Tensor]:
    """What a caller takes for NHWC: the far side of a layout Transpose that is linked to a Conv."""
    links: dict[Tensor, list[tuple[Tensor, str | None]]] = defaultdict(list)
    queue: deque[tuple[Tensor, str]] = deque()
    for node in graph.nodes:
        live = [t for t in node.inputs if t.name and t not in fixed and node.op != "Shape"]
        if node.op in NCHW_OPS and live:
            queue += [(live[0], "NCHW"), (node.outputs[0], "NCHW")]
        turn = LAYOUT_PERMS.get(tuple(node.attrs.get("perm", ())))
        for source in live:
            for result in node.outputs:
                links[source].append((result, turn))
                links[result].append((source, turn and OTHER[turn]))
    sides: dict[Tensor, str] = {}
    while queue:
        tensor, side = queue.popleft()
        if tensor not in sides:
            sides[tensor] = side
            queue += [(other, turn) for other, turn in links[tensor] if turn]
            queue.extendleft((other, side) for other, turn in links[tensor] if not turn)
    return {tensor for tensor, side in sides.items() if side == "NHWC"}
