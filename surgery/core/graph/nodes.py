"""GraphSurgeon's classes, typed, and compared by identity so that they can be keys.

GraphSurgeon keeps `node.inputs` and `tensor.outputs` in step. Its import, export, sort, clean-up
and folding all lose or corrupt something, so `core` has its own and nothing else calls them.

There are no Constant nodes in a working graph: every fixed value is a `Constant` tensor. One that
was a node is written back as one, until `fold_constants` runs. A subgraph that reads an outer
tensor holds that very object, and names are unique across all subgraphs.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx_graphsurgeon as gs
from onnx import AttributeProto, GraphProto, NodeProto, TypeProto, ValueInfoProto

from surgery.core.graph.weights import LARGE_BYTES, Array, DType, StoredValues

# A string is a free dimension; equal strings are equal sizes. See `symbols.py`.
Dim: TypeAlias = int | str
Shape: TypeAlias = tuple[Dim, ...]


class _TensorBase:
    name: str
    dtype: DType | None
    shape: Shape | None
    inputs: list["Node"]
    outputs: list["Node"]
    declared: ValueInfoProto | None = None  # as the file describes it, right or wrong
    other_type: TypeProto | None = None  # set for sequences, maps and optionals

    __eq__ = object.__eq__
    __hash__ = object.__hash__
    __setattr__ = object.__setattr__

    @property
    def producer(self) -> "Node | None":
        return self.inputs[0] if self.inputs else None

    @property
    def consumers(self) -> list["Node"]:
        """Every node that reads this tensor, once each, those inside subgraphs included."""
        return list(dict.fromkeys(self.outputs))

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if every dimension is a number."""
        if self.shape is None or str in map(type, self.shape):
            return None
        return self.shape  # type: ignore[return-value]

    @property
    def size(self) -> int | None:
        shape = self.static_shape
        return None if shape is None else math.prod(shape)


class Variable(_TensorBase, gs.Variable):
    """A tensor that is fed or computed. One with an empty name is an omitted optional."""

    value: Array | None = None  # set by shape inference where it is small and known

    def __init__(self, name: str, dtype: DType | None = None, shape: Shape | None = None) -> None:
        gs.Variable.__init__(self, name, dtype, shape)


class Constant(_TensorBase, gs.Constant):
    """A tensor with fixed contents. To change a value, make a new Constant."""

    shape: tuple[int, ...]
    dtype: DType
    shape, dtype = gs.Constant.shape, gs.Constant.dtype
    saved_node: NodeProto | None = None  # set if it is written as a Constant node
    saved_before: "Node | None" = None  # keeps that node's place in the file

    def __init__(self, name: str, contents: Array | StoredValues) -> None:
        gs.Constant.__init__(self, name, contents)
        self._small_value: Array | None = None

    @property
    def contents(self) -> Array | StoredValues:
        return self._values

    @property
    def nbytes(self) -> int:
        return self.contents.nbytes

    @property
    def value(self) -> Array:
        """The contents. A large tensor is read from its file each time, so keep the result."""
        if isinstance(self.contents, np.ndarray):
            return self.contents
        if self.nbytes >= LARGE_BYTES:
            return self.contents.load()
        if self._small_value is None:
            self._small_value = self.contents.load()
        return self._small_value

    values = value


Tensor: TypeAlias = Variable | Constant


class Node(gs.Node):
    """An op. Attributes are Python numbers, strings and lists, NumPy arrays or `Graph`s."""

    op: str
    name: str
    domain: str
    attrs: dict[str, Any]
    inputs: list[Tensor]
    outputs: list[Variable]
    extras: NodeProto | None = None  # doc string, metadata and overload

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        op: str,
        name: str,
        attrs: dict[str, Any],
        inputs: Sequence[Tensor],
        outputs: Sequence[Variable],
        domain: str = "",
    ) -> None:
        super().__init__(op, name, attrs, inputs, outputs, domain)

    def input(self, index: int) -> Tensor | None:
        """An input that may be omitted."""
        return self.inputs[index] if index < len(self.inputs) and self.inputs[index].name else None

    def operand(self, index: int, attribute: str, default: Any = None) -> Any:
        """A setting that some opsets spell as an attribute and others as an input.

        Gives plain Python values, `default` if it is omitted, and None if it is computed.
        """
        if attribute in self.attrs:
            return self.attrs[attribute]
        tensor = self.input(index)
        if tensor is None:
            return default
        return None if tensor.value is None else tensor.value.tolist()

    def attribute_key(self) -> Hashable:
        """Equal for nodes whose attributes are equal."""
        if not self.attrs:
            return ()
        return tuple(sorted((name, _value_key(value)) for name, value in self.attrs.items()))

    @property
    def full_op(self) -> str:
        return f"{self.domain}.{self.op}" if self.domain else self.op

    @property
    def bodies(self) -> list["Graph"]:
        return [v for v in self.attrs.values() if isinstance(v, Graph)] if self.attrs else []

    def reads(self) -> list[Tensor]:
        """The node's inputs, and the outer tensors that its subgraphs capture."""
        tensors = [tensor for tensor in self.inputs if tensor.name]
        for body in self.bodies:
            tensors += body.captures()
        return tensors

    def disconnect(self) -> None:
        """Stop being a consumer or a producer of anything."""
        for body in self.bodies:
            for node in body.nodes:
                node.disconnect()
        self.inputs.clear()
        self.outputs.clear()

    def __str__(self) -> str:
        return f'{self.op} "{self.name}"'


def _value_key(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, AttributeProto):
        return value.SerializeToString()
    return value if isinstance(value, Graph) else repr(value)


class Graph(gs.Graph):
    nodes: list[Node]
    inputs: list[Variable]
    outputs: list[Tensor]

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        nodes: Iterable[Node] = (),
        inputs: Iterable[Variable] = (),
        outputs: Iterable[Tensor] = (),
        name: str = "main",
    ) -> None:
        super().__init__(list(nodes), list(inputs), list(outputs), name)
        # Written in this graph and in this order, read or not. Others go to the top graph.
        self.constants: list[Constant] = []
        self.extras = GraphProto()  # doc string, metadata and quantisation annotations

    def graphs(self) -> Iterator["Graph"]:
        """This graph, then every subgraph at any depth."""
        yield self
        for node in self.nodes:
            for body in node.bodies:
                yield from body.graphs()

    def walk(self) -> Iterator[Node]:
        for graph in self.graphs():
            yield from graph.nodes

    def own_tensors(self) -> list[Tensor]:
        """The tensors of this graph, leaving out those of its subgraphs."""
        computed = (tensor for node in self.nodes for tensor in node.outputs if tensor.name)
        return list(dict.fromkeys([*self.inputs, *computed, *self.constants, *self.outputs]))

    def all_tensors(self) -> list[Tensor]:
        """Every tensor at any depth, once each, this graph's inputs and outputs first."""
        found: list[Tensor] = []
        for graph in self.graphs():
            found += [*graph.inputs, *graph.outputs, *graph.constants]
            for node in graph.nodes:
                found += node.inputs
                found += node.outputs
        return [tensor for tensor in dict.fromkeys(found) if tensor.name]

    def captures(self) -> list[Tensor]:
        """What this graph reads but neither is fed nor computes. Constants count."""
        own = {*self.inputs, *(output for node in self.nodes for output in node.outputs)}
        read = [*(tensor for node in self.nodes for tensor in node.reads()), *self.outputs]
        return [tensor for tensor in dict.fromkeys(read) if tensor not in own]


def redirect(old: Tensor, new: Tensor) -> None:
    """Make every node that reads `old` read `new`. Graph outputs are left as they are."""
    for node in old.consumers:
        for index, tensor in enumerate(node.inputs):
            if tensor is old:
                node.inputs[index] = new


def take_over(heir: Variable, computed: Tensor) -> None:
    """Give `heir` the producer and the readers of `computed`."""
    outputs = computed.inputs[0].outputs
    outputs[outputs.index(computed)] = heir
    redirect(computed, heir)
