"""Builds one graph and its feeds. Shapes come from running what there is so far."""

import contextlib
import itertools
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.op_graphs.computed import WAYS
from benchmarks.op_graphs.values import EXTREME_STYLES, ORDINARY, numbers, unchanged
from surgery.core.base.errors import NativeError
from surgery.core.base.isolation import Worker
from tests.robustness.judge import runner

BATCH, LENGTH = "batch", "length"
SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8]
WIDE_SIZES = [9, 12, 16, 17, 32, 33, 64]  # past the blocks in which kernels work
MOST_ELEMENTS = 20_000
COMPUTED_SHARES = [0, 0, 0, 0, 0, 0.4]  # of the constants of one graph
TYPE_WEIGHTS = {
    "float": 70,
    "int64": 8,
    "int32": 6,
    "bool": 4,
    "float16": 4,
    "double": 3,
    "uint8": 2,
    "int8": 2,
    "int16": 0.5,
    "uint16": 0.3,
    "uint32": 0.3,
    "uint64": 0.3,
}
RUNTIME = Worker("onnxruntime")  # it crashes on some empty tensors


class Unfit(Exception):
    """These choices make no valid graph."""


@dataclass(frozen=True)
class Value:
    """In `shape` a free size is its symbol, or None. `sizes` has the least that each is fed."""

    name: str
    dtype: np.dtype
    shape: tuple
    sizes: tuple[int, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)


class Maker:
    def __init__(self, rng: np.random.Generator, opset: int):
        self.rng, self.opset = rng, opset
        self.nodes, self.initializers, self.inputs = [], [], []
        self.live_parameters = []  # inputs such as axes, which mean something at one value only
        self.free_sizes = {BATCH: (1, 3, self.pick([2, 4, 5, 12])), LENGTH: (6, 9, 7)}
        self.styles = (ORDINARY, ORDINARY, self.pick(EXTREME_STYLES))
        self.feeds = [{} for _ in self.styles]
        self._computed_share, self._may_feed = self.pick(COMPUTED_SHARES), True
        self._numbering = itertools.count()

    def pick(self, options):
        options = list(options)
        if not options:
            raise Unfit
        return options[self.rng.integers(len(options))]

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def maybe(self, *options):
        """One of the options, or as often None, which leaves an attribute at its default."""
        return self.pick(options) if self.chance(0.5) else None

    def between(self, low: int, high: int) -> int:
        return self.pick(range(low, high + 1))

    def size(self) -> int:
        return self.pick(WIDE_SIZES if self.chance(0.06) else SIZES)

    def axis(self, rank: int) -> int:
        return self.spelt(self.pick(range(rank)), rank)

    def axes(self, rank: int) -> list[int]:
        """At least one, in any order."""
        count = self.pick([1, self.between(1, rank)])
        chosen = self.rng.permutation(rank)[:count].tolist()
        return [self.spelt(axis, rank) for axis in self.pick([chosen, sorted(chosen)])]

    def spelt(self, axis: int, rank: int) -> int:
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def schema(self, op: str) -> onnx.defs.OpSchema:
        if not onnx.defs.has(op, self.opset) or onnx.defs.get_schema(op, self.opset).deprecated:
            raise Unfit
        return onnx.defs.get_schema(op, self.opset)

    def allowed_types(self, op: str, position: int = 0) -> dict[np.dtype, float]:
        """The element types of an input, each with how often it is drawn."""
        allowed = self.schema(op).inputs[position].types
        return {
            helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name.upper())): weight
            for name, weight in TYPE_WEIGHTS.items()
            if f"tensor({name})" in allowed
        }

    def element_type(self, op: str, position: int = 0) -> np.dtype:
        allowed = self.allowed_types(op, position)
        weights = np.array(list(allowed.values()))
        return list(allowed)[self.rng.choice(len(allowed), p=weights / weights.sum())]

    def input(self, shape, dtype, domain=unchanged) -> Value:
        """`domain` maps any numbers to those that the op is defined for."""
        name, dtype = self._name("x"), np.dtype(dtype)
        shape = tuple(1 if size is None else size for size in shape)
        for index, (feeds, style) in enumerate(zip(self.feeds, self.styles, strict=True)):
            sizes = [self.free_sizes[s][index] if isinstance(s, str) else s for s in shape]
            feeds[name] = np.asarray(domain(numbers(self.rng, sizes, dtype, style)), dtype)
        self.inputs.append(helper.make_tensor_value_info(name, type_code(dtype), shape))
        return Value(name, dtype, shape, self.feeds[0][name].shape)

    def constant(self, value, dtype=np.int64) -> Value:
        array = np.asarray(value, dtype)
        is_computed = array.size and self.chance(self._computed_share)
        if is_computed and (name := self.pick(WAYS)(self, array)):
            return Value(name, array.dtype, array.shape, array.shape)
        return self.stored(array)

    def stored(self, value) -> Value:
        array, name = np.asarray(value), self._name("c")
        if self.chance(0.1):
            tensor = helper.make_tensor(name, type_code(array.dtype), array.shape, array.ravel())
        else:
            tensor = numpy_helper.from_array(array, name)
        if self.chance(0.2) and (self.opset >= 9 or array.dtype.kind == "f"):
            self.nodes.append(helper.make_node("Constant", [], [name], value=tensor))
        else:
            self.initializers.append(tensor)
        return Value(name, array.dtype, array.shape, array.shape)

    def weight(self, shape, dtype=np.float32, domain=unchanged) -> Value:
        """A constant that broadcasts over the free sizes in `shape`."""
        sizes = [size if isinstance(size, int) else 1 for size in shape]
        style = self.pick(EXTREME_STYLES) if self.chance(0.1) else ORDINARY
        return self.constant(domain(numbers(self.rng, sizes, dtype, style)), dtype)

    def operand(self, shape, dtype=np.float32, domain=unchanged, live=0.5) -> Value:
        make = self.input if self._may_feed and self.chance(live) else self.weight
        return make(shape, dtype, domain)

    def parameter(self, value, dtype=np.int64) -> Value:
        """An operand such as a shape or axes: most often a constant."""
        if not (self._may_feed and self.chance(0.04)):
            return self.constant(value, dtype)
        live = self.input(np.shape(value), dtype, lambda _: value)
        self.live_parameters.append(live.name)
        return live

    @contextlib.contextmanager
    def nothing_fed(self):
        """Operands and parameters are all constants."""
        before, self._may_feed = self._may_feed, False
        yield
        self._may_feed = before

    def broadcast_shape(self, shape, *, may_grow: bool = True) -> tuple:
        """A shape that broadcasts with this one."""
        some_ones = tuple(self.pick([size, 1]) for size in shape)
        kept = self.between(0, len(shape))
        one_axis = tuple(size if axis == kept else 1 for axis, size in enumerate(shape))
        channels = (*shape[1:2], *[1] * (len(shape) - 2))
        options = [shape, shape, (), (1,)[: len(shape)], shape[kept:], shape[-1:], channels]
        options += [some_ones, some_ones[kept:], one_axis]
        if may_grow:
            wider = tuple(self.size() if size == 1 else size for size in some_ones)
            options += [wider, (self.pick([1, 2, 3]), *some_ones)]
        return tuple(self.pick(options))

    def node(self, op: str, *inputs, outputs: int = 1, **settings):
        """Give the name of the output, or a list of several.

        Each setting becomes what this opset makes it: an attribute, an input, or nothing.
        """
        schema = self.schema(op)
        names = [getattr(each, "name", each) or "" for each in inputs]
        settings = {key: value for key, value in settings.items() if value is not None}
        for formal in schema.inputs[len(names) :]:
            given = settings.get(formal.name)
            if isinstance(given, np.ndarray):
                given = self.parameter(given, given.dtype)
            elif isinstance(given, int | list):
                given = self.parameter(given)
            names.append(getattr(given, "name", given) or "")
        while names and not names[-1]:
            names.pop()
        results = [self._name("t") for _ in range(outputs)]
        node = helper.make_node(op, names, results, self._name(op))
        for key, value in settings.items():
            if key in schema.attributes:
                plain = value.tolist() if isinstance(value, np.ndarray) else value
                kind = int(schema.attributes[key].type)
                node.attribute.append(helper.make_attribute(key, plain, attr_type=kind))
        self.nodes.append(node)
        return results[0] if outputs == 1 else results

    def cast(self, x, dtype) -> str:
        return self.node("Cast", x, to=type_code(dtype))

    def value(self, name: str) -> Value:
        arrays = [results[name] for results in self.run([name])]
        if len({array.ndim for array in arrays}) > 1:
            raise Unfit
        if max(array.size for array in arrays) > MOST_ELEMENTS:
            raise Unfit
        symbols = {sizes: symbol for symbol, sizes in self.free_sizes.items()}
        by_axis = list(zip(*(array.shape for array in arrays), strict=True))
        shape = [sizes[0] if len(set(sizes)) == 1 else symbols.get(sizes) for sizes in by_axis]
        return Value(name, arrays[0].dtype, tuple(shape), tuple(map(min, by_axis)))

    def run(self, names: list[str]) -> list[dict[str, np.ndarray]]:
        if any(fed.size > MOST_ELEMENTS for feeds in self.feeds for fed in feeds.values()):
            raise Unfit
        model = self.model([onnx.ValueInfoProto(name=name) for name in names])
        try:
            return RUNTIME.call(_run, model, self.feeds, timeout=60)
        except NativeError as error:
            raise Unfit(str(error)) from None

    def model(self, outputs) -> onnx.ModelProto:
        read = {name for node in self.nodes for name in node.input}
        inputs = [each for each in self.inputs if each.name in read]
        weights = [each for each in self.initializers if each.name in read]
        graph = helper.make_graph(self.nodes, "drawn", inputs, outputs, weights)
        opsets = [helper.make_opsetid("", self.opset)]
        version = max(4, helper.find_min_ir_version_for(opsets))
        return helper.make_model(graph, opset_imports=opsets, ir_version=version)

    def _name(self, stem: str) -> str:
        return f"{stem}{next(self._numbering)}"


def _run(model: onnx.ModelProto, feeds: list[dict]) -> list[dict[str, np.ndarray]]:
    return list(map(runner(model), feeds))


def type_code(dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
