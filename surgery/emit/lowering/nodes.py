"""Follows a graph node by node, and writes down the calls that each one's rule asks for."""

import contextlib
from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence

from surgery.core.base.errors import SurgeryError, located
from surgery.core.graph import Array, Graph, Node, Tensor
from surgery.core.graph.ops import COMPARISONS
from surgery.core.program import Program
from surgery.emit.lowering.rules import LoweringRule, Op, Refusal
from surgery.emit.lowering.statements import Block, Branch, Call, Repeat, walk
from surgery.emit.lowering.values import Value, kind_of, stored, unary, values_among
from surgery.emit.lowering.widths import sides_beyond_32_bits
from surgery.emit.lowering.wrapping import in_own_type

# A constant beyond 32 bits means "no limit" to these ops, and would be misread by any other.
OPS_WITH_LIMITS = (COMPARISONS - {"Equal"}) | {
    *("Clip", "Concat", "Loop", "Max", "Min", "NonMaxSuppression", "Slice", "Where")
}
FEWEST_CALLS_WITH_REMARK = 3


class Lowering:
    """`block` holds the statements so far. `scales` are those of weights that were int8."""

    program: Program  # the half that is being lowered

    def __init__(
        self,
        rules: Mapping[str, LoweringRule],
        integer_bits: int,
        scales: Mapping[Tensor, Array] | None = None,
    ) -> None:
        self.block: Block = []
        self._rules, self._integer_bits, self._scales = rules, integer_bits, scales or {}
        self._values: dict[Tensor, Value] = {}
        self._constants: dict[Hashable, Value] = {}
        self._computed: ChainMap[Value, None] = ChainMap()  # one map per open block

    def feed(self, tensor: Tensor) -> Value:
        with located(tensor.name):
            value = self._values[tensor] = Value(kind_of(tensor.dtype), tensor.name, tensor.shape)
        if tensor.dtype == "uint64":  # from 2^63 on it would be read as negative
            self._values[tensor] = unary("as_unsigned", value, "int")
        return value

    def bind(self, tensor: Tensor, value: Value) -> None:
        self._values[tensor] = value
        value.shape = tensor.shape if value.shape is None else value.shape

    def run_program(self, program: Program) -> list[Value]:
        self.program = program
        return self.run(program.graph)

    def run(self, graph: Graph) -> list[Value]:
        for node in graph.nodes:
            if all(tensor.value is not None for tensor in node.outputs):
                continue
            start = len(self.block)
            results = self._branch(node) if node.op == "If" else self._apply(node)
            for tensor, value in zip(node.outputs, results, strict=False):
                if tensor.consumers or tensor in graph.outputs:
                    self._values[tensor] = self.compute(value)
                    value.name = value.name or tensor.name
                    value.shape = tensor.shape if value.shape is None else value.shape
            _sign(self.block[start:], node)
        return [self.compute(self._read(tensor)) for tensor in graph.outputs]

    def compute(self, value: Value) -> Value:
        """Append the calls that `value` still needs. Equal constants become one value."""
        if value.data is not None:
            key = value.kind, value.data.shape, value.data.tobytes()
            return self._constants.setdefault(key, value)
        if value.kernel and value not in self._computed:
            self._computed[value] = None
            ready = {read: self.compute(read) for read in values_among(value.arguments)}
            arguments = tuple(ready[a] if isinstance(a, Value) else a for a in value.arguments)
            self.block.append(Call(value, value.kernel, arguments))
        return value

    def assign(self, variable: Value, value: Value) -> Value:
        """A variable is a value that several statements write."""
        self.block.append(Call(variable, "copy", (self.compute(value),)))
        return variable

    @contextlib.contextmanager
    def repeating(self, count: int) -> Iterator[Value]:
        """What is computed meanwhile is computed `count` times. It gives the turn's number."""
        loop = Repeat(Value("int", "turn", ()), count, [])
        with self._within(loop.body):
            yield loop.counter
        self.block.append(loop)

    @contextlib.contextmanager
    def _within(self, inner: Block) -> Iterator[None]:
        outer = self.block, self._computed
        self.block, self._computed = inner, self._computed.new_child()
        yield
        self.block, self._computed = outer

    def _apply(self, node: Node) -> Sequence[Value]:
        try:
            for tensor in node.inputs:
                if node.op not in OPS_WITH_LIMITS and sides_beyond_32_bits(tensor):
                    raise SurgeryError(f'"{tensor.name}" holds integers beyond 32 bits')
            inputs = [self._read(tensor) if tensor.name else None for tensor in node.inputs]
            results = self._rules[node.op](Op(node, inputs, self))
        except Refusal:
            raise
        except SurgeryError as error:
            raise Refusal(f"{node}: {error.message}", [node], error.message) from None
        if isinstance(results, Value):
            return [in_own_type(results, node, self._integer_bits)]
        return results

    def _branch(self, node: Node) -> list[Value]:
        branch = Branch(self.compute(self._read(node.inputs[0])), [], [])
        results: list[Value] = []
        for key, side in (("then_branch", branch.then), ("else_branch", branch.otherwise)):
            with self._within(side):
                values = self.run(node.attrs[key])
                results = results or [Value(value.kind) for value in values]
                for variable, value in zip(results, values, strict=True):
                    self.assign(variable, value)
        self.block.append(branch)
        return results

    def _read(self, tensor: Tensor) -> Value:
        return self._values.get(tensor) or stored(tensor, self._scales.get(tensor))


def _sign(statements: Block, node: Node) -> None:
    for statement in walk(statements):
        statement.node = statement.node or node.name
    if len(statements) >= FEWEST_CALLS_WITH_REMARK and not node.bodies:
        for statement in statements:
            if isinstance(statement, Call):
                statement.remark = node.op
