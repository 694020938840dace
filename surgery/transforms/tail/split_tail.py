"""The end of a model leaves it, to run as host code."""

from collections import Counter
from collections.abc import Iterable

from surgery.core.base.errors import SurgeryError, listing, suggest
from surgery.core.contract.steps import transform
from surgery.core.graph import Node, upstream
from surgery.core.graph.protos import read_type
from surgery.core.program import Port, Program
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.tail.cutting.detach import detach
from surgery.transforms.tail.cutting.dynamic import DataFlow
from surgery.transforms.tail.cutting.plan import TailPlan, dynamic_nodes, plan_tail


@transform("split_tail")
class SplitTail:
    """Move what has sizes or branches that depend on data, such as NMS, to the host.

    All that follows those nodes goes with them, and the static decoding stays in the model. The
    tail is written as NAME.tail.onnx, and `--emit` turns it into code. Inputs that only the tail
    reads, such as thresholds, become its own. A second `split_tail` adds to the same tail.

    Options:
        at: Tensors to cut at. What computes them stays in the model, and what reads them moves.
        ops: Further op types to move, such as TopK.
        nodes: Further nodes to move, by name.
        dynamic: Move the data-dependent nodes. Turn it off to move only what the options name.
        allow_layers: Go ahead even if convolutions or other trained layers follow those nodes.
    """

    at: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    dynamic: bool = True
    allow_layers: bool = False

    def apply(self, program: Program) -> None:
        program.inline_functions()
        plan = self.plan(program)
        if not plan.nodes:
            if not program.tail:
                program.notes.append("the model has no dynamic tail to split off")
            return
        _check_cut(program, plan)
        FoldConstants().apply(detach(program, plan))
        size = "1 node" if len(plan.nodes) == 1 else f"{len(plan.nodes)} nodes"
        starts = _count_ops(plan.starts)
        program.notes.append(f"{starts} and what follows moved to the tail: {size}")
        if left := dynamic_nodes(program):
            program.notes.append(f"still in the model, and data-dependent: {_count_ops(left)}")

    def plan(self, program: Program) -> TailPlan:
        """What the step would move. The program is not changed."""
        tensors = [program.find_tensor(name) for name in self.at]
        front, _ = upstream(tensors)
        dynamic = [n for n in dynamic_nodes(program) if n not in front] if self.dynamic else []
        if not self.allow_layers:
            _refuse_layers(program, plan_tail(program, dynamic, front))
        readers = [node for tensor in tensors for node in tensor.consumers]
        plan = plan_tail(program, [*dynamic, *readers, *self._named(program)], front)
        for tensor in tensors:
            if not tensor.consumers or tensor.producer in plan.nodes:
                problem = "is computed in the tail" if tensor.consumers else "is read by no node"
                raise SurgeryError(f'"{tensor.name}" {problem}', "cut at an earlier tensor")
        return plan

    def _named(self, program: Program) -> list[Node]:
        """What an earlier split has moved already counts as found."""
        every = [node for half in program.halves for node in half.nodes()]
        _require_known("op", self.ops, sorted({node.op for node in every}))
        _require_known("node", self.nodes, [node.name for node in every])
        return [node for node in program.nodes() if node.op in self.ops or node.name in self.nodes]


def _require_known(kind: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            message = f'the model has no {kind} "{name}"'
            raise SurgeryError(message, suggest(name, known, f"{kind}s"))


def _refuse_layers(program: Program, plan: TailPlan) -> None:
    if not plan.layers:
        return
    settings = [t.name for t in program.graph.inputs if t.size == 1 or (t.rank or 0) < 2]
    pinnable = [name for name in settings if _steers(program, name, plan.starts)]
    help = "keep those layers in the model by naming tensors behind them in `at`"
    if pinnable:
        help = f"give {listing(pinnable)} a value with pin_inputs, then run fold_constants"
    raise SurgeryError(
        f"{plan.starts[0]} depends on data, and moving it would take trained layers to the host: "
        + _count_ops(plan.layers),
        f"{help}; or set allow_layers: true",
    )


def _steers(program: Program, name: str, nodes: Iterable[Node]) -> bool:
    """Whether one of the nodes is dynamic through this input alone."""
    others = DataFlow(program.graph, (t for t in program.graph.inputs if t.name != name))
    return any(not others.deciders(node) for node in nodes)


def _check_cut(program: Program, plan: TailPlan) -> None:
    if program.tail and program.tail.opset != program.opset:
        raise SurgeryError(
            f"the model has opset {program.opset}, and its tail {program.tail.opset}",
            "change the opset before the first split_tail, or after the last",
        )
    wired = {wire.output for wire in program.state}
    for tensor in (tensor for node in plan.nodes for tensor in node.outputs):
        if tensor.name in wired:
            message = f'the state "{tensor.name}" would be computed in the tail'
            raise SurgeryError(message, "name tensors behind that state in `at`")
    for crossing in plan.crossing:
        declared = crossing.declared and read_type(crossing.declared.type)[1]
        if crossing.dtype is None or (crossing.shape is None and declared is None):
            raise SurgeryError(
                f"the type or rank of what would cross the cut is unknown: {Port.of(crossing)}",
                "run pin_inputs, fix_shapes and fold_constants first, or choose the cut with `at`",
            )


def _count_ops(nodes: Iterable[Node]) -> str:
    counts = Counter(node.op for node in nodes)
    return listing(op if count == 1 else f"{count} {op}" for op, count in counts.items())
