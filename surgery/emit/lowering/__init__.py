"""The one lowering: a tail's nodes become calls of a small closed set of kernels."""

from collections import ChainMap
from collections.abc import Hashable, Sequence

from surgery.core.base.errors import SurgeryError, listing, located
from surgery.core.contract.steps import Step
from surgery.core.graph import Graph, Node, Tensor
from surgery.core.graph.ops import COMPARISONS
from surgery.core.program import Program
from surgery.emit.lowering.rules import LOWERING_RULES, Op
from surgery.emit.lowering.statements import VIEW_KERNELS, Block, Branch, Call, LoweredTail
from surgery.emit.lowering.values import Value, kind_of, stored, unary, values_among
from surgery.emit.lowering.widths import conditions_of, sides_beyond_32_bits
from surgery.emit.lowering.wrapping import in_own_type
from surgery.transforms.lower.decompose import decomposition_for

HELP = (
    "end the model before that node with the step `cut`, "
    "or leave out --emit and run the tail's ONNX file"
)
# A constant beyond 32 bits means "no limit" to these ops, and would be misread by any other.
OPS_WITH_LIMITS = (COMPARISONS - {"Equal"}) | {
    *("Clip", "Concat", "Max", "Min", "NonMaxSuppression", "Slice", "Where")
}
FEWEST_CALLS_WITH_REMARK = 3


def lower(tail: Program, integer_bits: int = 32) -> LoweredTail:
    """`integer_bits` is the width in which the language computes."""
    tail = _in_known_ops(tail)
    lowering = _Lowering(tail.opset, integer_bits)
    inputs = {tensor.name: lowering.feed(tensor) for tensor in tail.graph.inputs}
    body: Block = []
    outputs: dict[str, Value] = {}
    for tensor, value in zip(tail.graph.outputs, lowering.run(tail.graph, body), strict=True):
        shared = value.data is not None or value in (*inputs.values(), *outputs.values())
        if shared or value.kernel in VIEW_KERNELS:
            source, value = value, Value(value.kind, tensor.name, tensor.shape)
            body.append(Call(value, "copy", (source,)))
        outputs[tensor.name] = value
    body = _without_dead_calls(body, set(outputs.values()))
    return LoweredTail(inputs, outputs, body, conditions_of(tail))


def _in_known_ops(tail: Program) -> Program:
    """A copy in which each op that has no rule, such as Einsum, is decomposed into some that do."""
    tail, known = tail.copy(), {"If", *LOWERING_RULES.all()}
    lacking = [node for node in tail.nodes() if node.domain or node.op not in known]
    steps = {node: decomposition_for(tail, node, known) for node in lacking}
    if refused := [node for node, step in steps.items() if not step]:
        ops = dict.fromkeys(f"{n.domain}.{n.op}" if n.domain else n.op for n in refused)
        raise SurgeryError(f"host code cannot compute {listing(ops)} (at {refused[0]})", HELP)
    for step in filter(None, steps.values()):
        Step(step).run(tail)
    return tail


class _Lowering:
    def __init__(self, opset: int, integer_bits: int) -> None:
        self._opset, self._integer_bits = opset, integer_bits
        self._values: dict[Tensor, Value] = {}
        self._constants: dict[Hashable, Value] = {}
        self._computed: ChainMap[Value, None] = ChainMap()  # one map per open branch

    def feed(self, tensor: Tensor) -> Value:
        with located(tensor.name):
            value = self._values[tensor] = Value(kind_of(tensor.dtype), tensor.name, tensor.shape)
        if tensor.dtype == "uint64":  # from 2^63 on it would be read as negative
            self._values[tensor] = unary("as_unsigned", value, "int")
        return value

    def run(self, graph: Graph, block: Block) -> list[Value]:
        for node in graph.nodes:
            if all(tensor.value is not None for tensor in node.outputs):
                continue
            results = self._branch(node, block) if node.op == "If" else self._apply(node)
            start = len(block)
            for tensor, value in zip(node.outputs, results, strict=False):
                if tensor.consumers or tensor in graph.outputs:
                    self._values[tensor] = self._compute(value, block)
                    value.name = value.name or tensor.name
                    value.shape = tensor.shape if value.shape is None else value.shape
            if len(block) - start >= FEWEST_CALLS_WITH_REMARK:
                for statement in block[start:]:
                    if isinstance(statement, Call):
                        statement.remark = node.op
        return [self._compute(self._read(tensor), block) for tensor in graph.outputs]

    def _apply(self, node: Node) -> Sequence[Value]:
        try:
            for tensor in node.inputs:
                if node.op not in OPS_WITH_LIMITS and sides_beyond_32_bits(tensor):
                    raise SurgeryError(f'"{tensor.name}" holds integers beyond 32 bits')
            inputs = [self._read(tensor) if tensor.name else None for tensor in node.inputs]
            results = LOWERING_RULES.find(node.op)(Op(node, inputs, self._opset))
        except SurgeryError as error:
            raise SurgeryError(f"host code cannot compute {node}: {error.message}", HELP) from None
        if isinstance(results, Value):
            return [in_own_type(results, node, self._integer_bits)]
        return results

    def _branch(self, node: Node, block: Block) -> list[Value]:
        branch = Branch(self._compute(self._read(node.inputs[0]), block), [], [])
        results: list[Value] = []
        for key, side in (("then_branch", branch.then), ("else_branch", branch.otherwise)):
            self._computed = self._computed.new_child()
            values = self.run(node.attrs[key], side)
            self._computed = self._computed.parents
            results = results or [Value(value.kind) for value in values]
            side += [Call(to, "copy", (value,)) for to, value in zip(results, values, strict=True)]
        block.append(branch)
        return results

    def _read(self, tensor: Tensor) -> Value:
        return self._values.get(tensor) or stored(tensor)

    def _compute(self, value: Value, block: Block) -> Value:
        """Append the calls that `value` still needs. Equal constants become one value."""
        if value.data is not None:
            key = value.kind, value.data.shape, value.data.tobytes()
            return self._constants.setdefault(key, value)
        if value.kernel and value not in self._computed:
            self._computed[value] = None
            ready = {read: self._compute(read, block) for read in values_among(value.arguments)}
            arguments = tuple(ready[a] if isinstance(a, Value) else a for a in value.arguments)
            block.append(Call(value, value.kernel, arguments))
        return value


def _without_dead_calls(block: Block, needed: set[Value]) -> Block:
    kept: Block = []
    for statement in reversed(block):
        if isinstance(statement, Branch):
            statement.then = _without_dead_calls(statement.then, needed)
            statement.otherwise = _without_dead_calls(statement.otherwise, needed)
            is_live = bool(statement.then)
        else:
            is_live = statement.result in needed
        if is_live:
            needed.update(statement.reads)
            kept.append(statement)
    return kept[::-1]
