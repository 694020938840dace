"""How a rule, which turns one node into kernel calls, is declared."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from surgery.core.base.errors import SurgeryError
from surgery.core.base.registry import Registry
from surgery.core.graph import Node
from surgery.emit.lowering.values import Value, constant


class Op:
    """A node as its rule sees it."""

    def __init__(self, node: Node, inputs: Sequence[Value | None], opset: int) -> None:
        self.node = node
        self.name = node.op
        self.attrs = node.attrs
        self.opset = opset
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


LoweringRule: TypeAlias = Callable[[Op], Value | Sequence[Value]]

LOWERING_RULES: Registry[LoweringRule] = Registry("lowering", "surgery.emit.lowering")


def lowers(*ops: str) -> Callable[[LoweringRule], LoweringRule]:
    def register(rule: LoweringRule) -> LoweringRule:
        for op in ops:
            LOWERING_RULES.add(op, rule)
        return rule

    return register
