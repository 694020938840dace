"""How a rule, which turns one node into kernel calls, is declared."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from surgery.core.base.errors import SurgeryError
from surgery.core.base.registry import Registry
from surgery.core.graph import Node, Tensor
from surgery.emit.lowering.values import Value, constant

if TYPE_CHECKING:
    from surgery.emit.lowering.nodes import Lowering

HELP = (
    "end the model before that node with the step `cut`, or leave out --emit and run the ONNX file"
)


class Refusal(SurgeryError):
    """Host code cannot compute `nodes`. They belong to a copy of the graph, with the same names."""

    def __init__(self, what: str, nodes: Sequence[Node], reason: str = "") -> None:
        super().__init__(f"host code cannot compute {what}", HELP)
        self.nodes = [node.name for node in nodes]
        self.is_of_the_op = not reason  # and not of the form that it has here
        self.reason = reason or "its op has no form in those that code is written for"


class Op:
    """A node as its rule sees it."""

    def __init__(self, node: Node, inputs: Sequence[Value | None], lowering: "Lowering") -> None:
        self.node = node
        self.name = node.op
        self.attrs = node.attrs
        self.opset = lowering.program.opset
        self.lowering = lowering  # for the rules of loops
        self.inputs = [value for value in inputs if value is not None]
        self._by_position = dict(enumerate(inputs))

    def operand(self, index: int, attribute: str = "") -> Value | None:
        """An optional input, which older opsets may spell as an attribute."""
        if attribute in self.attrs:
            return constant(self.attrs[attribute])
        return self._by_position.get(index)

    def setting(self, index: int, attribute: str, default: Any = None) -> Any:
        """An operand that has to be known when the code is written, as plain Python values."""
        value = self.operand(index, attribute)
        if value is None:
            return default
        if value.data is None:
            raise SurgeryError(f'its "{attribute}" is computed at run time')
        return value.data.tolist()


def fixed_shape(tensor: Tensor) -> tuple[int, ...]:
    if tensor.static_shape is None:
        raise SurgeryError(f'the sizes of "{tensor.name}" are not known before it runs')
    return tensor.static_shape


LoweringRule: TypeAlias = Callable[[Op], Value | Sequence[Value]]

TAIL_RULES: Registry[LoweringRule] = Registry("lowering", "surgery.emit.lowering")
# These need fixed sizes, so only a whole model has them, beside those of a tail.
MODEL_RULES: Registry[LoweringRule] = Registry("lowering", "surgery.emit.lowering")


def lowers(*ops: str) -> Callable[[LoweringRule], LoweringRule]:
    return partial(_register, TAIL_RULES, ops)


def lowers_in_models(*ops: str) -> Callable[[LoweringRule], LoweringRule]:
    return partial(_register, MODEL_RULES, ops)


def _register(
    rules: Registry[LoweringRule], ops: Sequence[str], rule: LoweringRule
) -> LoweringRule:
    for op in ops:
        rules.add(op, rule)
    return rule
