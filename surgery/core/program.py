"""The one working representation: a graph, its metadata, its state and its tail."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from onnx import ModelProto, ValueInfoProto

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.base.runtime import LAST_COMPATIBLE_IR_VERSION
from surgery.core.graph import (
    Array,
    Constant,
    DType,
    Graph,
    Node,
    Shape,
    Tensor,
    Variable,
    is_named,
    names,
    show_shape,
    upstream,
)
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.from_proto import EXPORT_AGAIN, Importer, default_domain
from surgery.core.graph.functions import index_functions, inline_calls, refuse_runaway_calls
from surgery.core.graph.protos import make_type, read_type, rename_tensors, restate_type, type_of
from surgery.core.graph.symbols import own_symbols, public_name, separate_wildcards
from surgery.core.graph.to_proto import Exporter
from surgery.core.graph.traversal import remove_dead_nodes, sort_nodes
from surgery.core.graph.weights import FileRange, Skeleton
from surgery.core.shapes.inference import Inference
from surgery.core.values.bounds import ANYTHING, Bounds
from surgery.core.values.conditions import Assumption, Condition
from surgery.core.values.intervals import Intervals

# The newest that onnxruntime 1.23 loads. A result claims no later IR version than it needs.
PORTABLE_IR_VERSION, PORTABLE_OPSET = 11, 23


class Port(NamedTuple):
    """An input or output, as a plain value."""

    name: str
    dtype: DType | None
    shape: Shape | None

    @classmethod
    def of(cls, tensor: Tensor) -> "Port":
        return cls(tensor.name, tensor.dtype, tensor.shape)

    def as_json(self) -> dict[str, Any]:
        dims = self.shape and [
            public_name(d) if isinstance(d, int) or is_named(d) else None for d in self.shape
        ]
        return {"name": self.name, "dtype": self.dtype and self.dtype.name, "shape": dims}

    def __str__(self) -> str:
        return f"{self.name} {self.dtype or 'untyped'} {show_shape(self.shape)}"


@dataclass(frozen=True, eq=False)
class StateWire:
    """An output that the host feeds to an input at the next call.

    An axis with a number is fixed. One axis may grow from empty, as that of a cache of keys does.
    Any other free axis is a batch, which takes its size from the inputs.
    """

    input: str
    output: str
    initial: Array | None = None  # broadcast to the input's shape; None is zeros
    exposed: bool = False  # the original has this input and output too
    growing: int | None = None  # the axis
    capacity: int | None = (
        None  # the most entries along it; without one, the most that it may count
    )

    def first_shape(self, shape: Shape) -> Shape:
        """At the first call, given the shape that the input declares."""
        return tuple(0 if axis == self.growing else dim for axis, dim in enumerate(shape))


@dataclass(eq=False)
class Program:
    """A model being edited.

    `graph` becomes the `.onnx` file. `inputs` and `outputs` are the *outer* interface, which the
    application sees: state is hidden, and the tail is included. The tail's inputs are named after
    outputs of `graph`, or are inputs that only the tail reads.
    """

    graph: Graph
    opsets: dict[str, int]
    header: ModelProto  # every field of the model but its graph and opsets
    external_data: bool = False  # large tensors are written to a file beside the model
    state: list[StateWire] = field(default_factory=list)
    tail: "Program | None" = None
    internal_outputs: set[str] = field(default_factory=set)  # read by the tail alone
    as_saved: ModelProto | None = None  # the file less its large tensors, until a step runs
    saved_outside: list[tuple[str, FileRange]] = field(default_factory=list)  # likewise
    notes: list[str] = field(default_factory=list)  # lines that steps have for the user
    ranges: dict[str, Bounds] = field(default_factory=dict)  # what inputs are said to hold
    conditions: list[Condition] = field(default_factory=list)  # declared by the running step
    # An adapted port's old tensor gets an inner name. By that name, the port's, during a step.
    adapted_ports: dict[str, str] = field(default_factory=dict)
    source_files: set[Path] = field(default_factory=set)  # still read from, so never overwritten
    _intervals: Intervals = field(init=False)
    _sources: dict[Tensor, list[Variable]] = field(init=False)  # the inputs behind assumed tensors

    def __post_init__(self) -> None:
        self.inference = Inference(self.opsets, index_functions(self.header.functions))
        self._intervals = Intervals(self.graph, self.ranges)
        refuse_runaway_calls(self.graph, self.inference.functions)
        saved = {tensor: tensor.name for tensor in self.graph.all_tensors()}
        self._refresh()
        self._saved_names = {t.name: name for t, name in saved.items() if t.name != name}
        for output in self.graph.outputs:
            _declare(output, refine=False)

    @classmethod
    def from_skeleton(cls, skeleton: Skeleton) -> "Program":
        model = skeleton.model
        opsets: dict[str, int] = {}
        for entry in model.opset_import:
            domain = default_domain(entry.domain)
            opsets[domain] = max(entry.version, opsets.get(domain, 0))
        opsets.setdefault("", 13)  # a model may use other domains alone
        if not model.graph.output or not all(info.name for info in model.graph.output):
            raise SurgeryError("the model has no outputs, or one without a name", EXPORT_AGAIN)
        fields = {descriptor.name: value for descriptor, value in model.ListFields()}
        header = ModelProto(**{k: fields[k] for k in fields if k not in ("graph", "opset_import")})
        # Before IR 4 every initializer has to be listed as an input.
        header.ir_version = max(model.ir_version, 4)
        if opsets[""] <= PORTABLE_OPSET and header.ir_version <= LAST_COMPATIBLE_IR_VERSION:
            header.ir_version = min(header.ir_version, PORTABLE_IR_VERSION)
        graph = Importer(skeleton).graph(model.graph, {})
        separate_wildcards(graph.inputs)
        return cls(graph, opsets, header, as_saved=model)

    def to_skeleton(self, as_inputs: Collection[Constant] = ()) -> Skeleton:
        """The model without its tail. Constants in `as_inputs` show only their type."""
        skeleton = Skeleton()
        skeleton.model.CopyFrom(self.header)
        for domain, version in self.opsets.items():
            skeleton.model.opset_import.add(domain=domain, version=version)
        Exporter(skeleton, self.opsets, as_inputs).export(self.graph)
        if self.as_saved and self._saved_names:  # subgraphs may reuse a name
            rename_tensors(skeleton.model.graph, self._saved_names)
        return skeleton

    def copy(self) -> "Program":
        """An independent program that shares the large tensors' bytes."""
        twin = Program.from_skeleton(self.to_skeleton())
        twin.external_data, twin.as_saved = self.external_data, self.as_saved
        twin.state, twin.notes = list(self.state), list(self.notes)
        twin.ranges, twin.conditions = dict(self.ranges), list(self.conditions)
        twin.tail = self.tail and self.tail.copy()
        twin.internal_outputs, twin.source_files = set(self.internal_outputs), self.source_files
        return twin

    def restore(self, backup: "Program") -> None:
        """Go back to an earlier `copy`, which is of no use afterwards."""
        self.__dict__ = backup.__dict__

    @property
    def opset(self) -> int:
        return self.opsets[""]

    @property
    def halves(self) -> list["Program"]:
        """The model, then its tail if it has one."""
        return [self, self.tail] if self.tail else [self]

    @property
    def inputs(self) -> list[Variable]:
        wired = {wire.input for wire in self.state}
        own = [tensor for tensor in self.graph.inputs if tensor.name not in wired]
        produced = {tensor.name for tensor in self.graph.outputs}
        return own + [t for t in (self.tail.inputs if self.tail else ()) if t.name not in produced]

    @property
    def outputs(self) -> list[Tensor]:
        hidden = self.internal_outputs | {wire.output for wire in self.state}
        own = [tensor for tensor in self.graph.outputs if tensor.name not in hidden]
        return own + (self.tail.outputs if self.tail else [])

    def find_input(self, name: str) -> Variable:
        return names.find(name, self.inputs, "input")

    def find_output(self, name: str) -> Tensor:
        return names.find(name, self.outputs, "output")

    def find_tensor(self, name: str) -> Tensor:
        """Any tensor of the top graph."""
        own = self.graph.own_tensors()
        if not names.match_name(name, (tensor.name for tensor in own)):
            self._refuse_inner_tensor(name)
        return names.find(name, own, "tensor")

    def _refuse_inner_tensor(self, name: str) -> None:
        for node in self.graph.nodes:
            if names.match_name(name, (t.name for b in node.bodies for t in b.all_tensors())):
                results = listing(tensor.name for tensor in node.outputs if tensor.name)
                raise SurgeryError(
                    f'"{name}" exists only inside {node}',
                    f"name a tensor in front of that node, or one of its results: {results}",
                )

    def half_with(self, port: Tensor) -> "Program":
        """The half that an outer input or output belongs to."""
        return self.tail if self.tail and port in (*self.tail.inputs, *self.tail.outputs) else self

    def nodes(self, *ops: str) -> Iterator[Node]:
        """The model's nodes at any depth. In `ops`, one of another domain has that in front."""
        return (n for n in self.graph.walk() if not ops or n.full_op in ops)

    def bounds_of(self, tensor: Tensor) -> Bounds:
        if self._intervals.given is not self.ranges:
            self._intervals = Intervals(self.graph, self.ranges)
        return self._intervals.of(tensor)

    def may_be_empty(self, tensor: Tensor) -> bool:
        """Whether it can be empty while no input is."""
        return self._intervals.may_be_empty(tensor)

    def assume(self, node: str, tensor: Tensor, assumption: Assumption) -> None:
        """Declare that what stands for `node` is exact only while `assumption` holds of `tensor`.

        Nothing is declared where the graph or the inputs' ranges make it certain.
        """
        if not assumption.is_certain(tensor, self.bounds_of(tensor)):
            _, reached = upstream([tensor], stop=self._sources)
            reached.update(*(self._sources.get(known, ()) for known in list(reached)))
            self._sources[tensor] = [fed for fed in self.graph.inputs if fed in reached]
            inputs = tuple(fed.name for fed in self._sources[tensor])
            self.conditions.append(Condition(node, tensor.name, inputs, assumption))

    def inline_functions(self) -> None:
        if not self.header.functions:
            return
        self.as_saved = None
        inline_calls(self.graph, self.inference.functions)
        for function in self.header.functions:
            for entry in function.opset_import:
                self.opsets.setdefault(default_domain(entry.domain), entry.version)
        used = {"", *(node.domain for node in self.nodes())}
        for domain in {function.domain for function in self.header.functions} - used:
            self.opsets.pop(domain, None)
        self.header.ClearField("functions")
        self.inference.functions = {}
        self._refresh()

    def forget_unused_domains(self) -> None:
        if not self.header.functions:
            for domain in self.opsets.keys() - {"", *(node.domain for node in self.nodes())}:
                del self.opsets[domain]

    def tidy(self) -> None:
        """Remove what is dead, sort, and refresh names and shapes. Runs after every step."""
        self.as_saved, self.saved_outside = None, []
        self.trim_interface()
        kept = {constant for constant in self.graph.constants if is_policy_constant(constant.name)}
        remove_dead_nodes(self.graph, keep=kept)
        self._refresh()
        for output in self.graph.outputs:
            _declare(output, refine=True)
        if self.tail:
            produced = {tensor.name: tensor for tensor in self.graph.outputs}
            self.tail.ranges = self.ranges | dict.fromkeys(produced, ANYTHING)
            for tensor in self.tail.graph.inputs:
                if (source := produced.get(tensor.name)) and source.shape is not None:
                    tensor.dtype = source.dtype
                    tensor.shape = own_symbols(source.shape, source.name)
            self.tail.tidy()

    def trim_interface(self) -> None:
        """Drop the cut tensors and the state that no outer output needs."""
        if self.tail:
            self._trim_cut(self.tail)
        self._trim_state()

    @contextmanager
    def refusing_new_conflicts(self, help: str) -> Iterator[None]:
        """Refuse an edit that leaves a node with shapes that it cannot run on."""
        known = set(self.inference.conflicts)
        yield
        self.inference.run(self.graph)
        for node in self.graph.nodes:
            if node in self.inference.conflicts and node not in known:
                conflict = self.inference.conflicts[node]
                raise SurgeryError(f"that contradicts the model at {node}: {conflict}", help)

    def _refresh(self) -> None:
        sort_nodes(self.graph)
        self.tensor_names, self.node_names = names.make_names_unique(self.graph)
        self.inference.run(self.graph)
        self._intervals = Intervals(self.graph, self.ranges)
        self._sources = {}

    def _trim_cut(self, tail: "Program") -> None:
        _, needed = upstream(tail.graph.outputs)
        produced = {tensor.name for tensor in self.graph.outputs}
        tail.graph.inputs = [t for t in tail.graph.inputs if t in needed or t.name not in produced]
        unread = self.internal_outputs - {tensor.name for tensor in tail.graph.inputs}
        self.graph.outputs = [tensor for tensor in self.graph.outputs if tensor.name not in unread]
        self.internal_outputs -= unread
        if not self.graph.outputs:
            raise SurgeryError(
                "all that is left runs on the host, so the model would be empty",
                "keep an output that the model computes, or leave out split_tail",
            )
        if not tail.graph.outputs and not tail.graph.inputs:
            self.tail = None

    def _trim_state(self) -> None:
        """Drop the wires that no outer output depends on, at this call or a later one."""
        if not self.state:
            return
        pairs = {wire.input: wire.output for wire in self.state}
        roots = {tensor.name for tensor in self.graph.outputs} - set(pairs.values())
        while True:
            _, reached = upstream(t for t in self.graph.outputs if t.name in roots)
            read = {tensor.name for tensor in reached}
            more = {output for name, output in pairs.items() if name in read} - roots
            if not more:
                break
            roots |= more
        dead = {wire.input for wire in self.state if wire.output not in roots} - read
        self.state = [wire for wire in self.state if wire.input not in dead]
        self.graph.inputs = [tensor for tensor in self.graph.inputs if tensor.name not in dead]
        self.graph.outputs = [tensor for tensor in self.graph.outputs if tensor.name in roots]


def _declare(output: Tensor, *, refine: bool) -> None:
    """Correct what the file says of an output, and with `refine` add what is now known.

    Where inference knows less than the file, the file's word stands.
    """
    if output.declared is None or output.dtype is None:
        return
    info = ValueInfoProto()
    info.CopyFrom(output.declared)
    output.declared = info
    _, stated = read_type(info.type)
    if stated is None or (output.shape is not None and len(stated) != len(output.shape)):
        restate_type(info, type_of(output))
        return
    dims = []
    for said, found in zip(stated, output.shape or ("?",) * len(stated), strict=True):
        informative = isinstance(found, int) or is_named(found)
        contradicted = isinstance(said, int) and informative and said != found
        adds_knowledge = isinstance(found, int) or said is None
        if contradicted or (refine and adds_knowledge):
            dims.append(found)
        else:
            dims.append("?" if said is None else said)
    restate_type(info, make_type(output.dtype, tuple(dims)))
