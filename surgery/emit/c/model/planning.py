"""Turns lowered statements into steps: views where nothing has to move, and fused loops."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from surgery.core.shapes.values import slice_bounds
from surgery.emit.c.capacities import Capacities
from surgery.emit.c.model import indexing
from surgery.emit.c.model.formulas import never_fails
from surgery.emit.c.model.steps import (
    CHOOSE,
    COPY,
    Choice,
    Convolution,
    Formula,
    Head,
    KernelCall,
    MatrixProduct,
    Nest,
    Operand,
    Pooling,
    Reduction,
    Step,
    Turns,
    Unsized,
)
from surgery.emit.c.model.views import Buffer, View
from surgery.emit.c.workspace import sorted_length
from surgery.emit.lowering.statements import VIEW_KERNELS, Block, Branch, Call, Lowered, Repeat
from surgery.emit.lowering.values import Function, Scalar, Value
from surgery.emit.lowering.windows import slides_in

Shape = tuple[int, ...]


class Planner:
    """`homes` are the buffers that inputs are read from and outputs written to."""

    def __init__(
        self, lowered: Lowered, capacities: Capacities, homes: Mapping[Value, Buffer]
    ) -> None:
        self.steps: list[Step] = []
        self._capacities, self._homes = capacities, dict(homes)
        self._operands: dict[Value, Operand] = {}
        self._node = ""
        for value, writes in Counter(call.result for call in lowered.calls).items():
            if writes > 1:
                self._homes.setdefault(value, self._buffer_for(value)).is_rewritten = True

    def operand(self, value: Value) -> Operand:
        if value not in self._operands:
            self._operands[value] = self._place(value, self._homes.get(value))
        return self._operands[value]

    def plan(self, block: Block) -> None:
        for statement in block:
            self._node = statement.node
            if isinstance(statement, Branch):
                condition = self._in_cells(statement.condition)
                sides = self._inner(statement.then), self._inner(statement.otherwise)
                self.steps.append(Choice(statement.node, condition, *sides))
            elif isinstance(statement, Repeat):
                counter = Buffer(statement.counter, statement.count, is_counter=True)
                self._operands[statement.counter] = View.whole(counter, ())
                body = self._inner(statement.body)
                self.steps.append(Turns(statement.node, counter, statement.count, body))
            elif not self._specialise(statement):
                self._call_kernel(statement)

    def copied(self, view: View, like: Value) -> View:
        copy = View.whole(Buffer(Value(like.kind, like.name), view.size), view.shape)
        self._compute(COPY, [view], copy)
        return copy

    def _inner(self, block: Block) -> list[Step]:
        outer, self.steps = self.steps, []
        self.plan(block)
        inner, self.steps = self.steps, outer
        return inner

    def _buffer_for(self, value: Value) -> Buffer:
        return Buffer(value, self._capacities.of(value))

    def _place(self, value: Value, buffer: Buffer | None) -> Operand:
        buffer, shape = buffer or self._buffer_for(value), self._shape(value)
        return Unsized(buffer, value) if shape is None else View.whole(buffer, shape)

    def _shape(self, value: Value) -> Shape | None:
        return self._capacities.bounds[value].exact_shape

    def _view(self, argument: Any) -> View:
        view = self.operand(argument)
        assert isinstance(view, View)
        return view

    def _specialise(self, call: Call) -> bool:
        """False if the call is left to its kernel."""
        shapes = [self._shape(value) for value in (call.result, *call.reads)]
        if None in shapes:
            return False
        if not self._capacities.of(call.result):
            return True
        if call.kernel != "concat" and not all(map(self._capacities.of, call.reads)):
            return False
        if view := self._as_view(call):
            self._alias(call.result, view)
            return True
        computation = self._COMPUTATIONS.get(call.kernel)
        return bool(computation and computation(self, call, *call.arguments))

    def _alias(self, result: Value, view: View) -> None:
        if result in self._homes:
            self._compute(COPY, [view], self._view(result))
        else:
            self._operands[result] = view

    def _as_view(self, call: Call) -> View | None:
        """The result, if it is its first argument seen in another way."""
        source, *settings = call.arguments
        shape = self._shape(call.result)
        if shape is None or not isinstance(source, Value):
            return None
        x = self._view(source)
        if call.kernel == "gather" and isinstance(settings[0], Value):
            picked = indexing.along(x, self._view(settings[0]), settings[1])
            return picked and picked.reshaped(shape)
        if any(value.data is None for value in call.reads[1:]):
            return None
        known: list[Any] = [each.data if isinstance(each, Value) else each for each in settings]
        match call.kernel:
            case "copy" if call.result in self._homes or not x.buffer.is_rewritten:
                return x.reshaped(shape)
            case "copy":
                return self.copied(x, source)
            case "expand":
                return x.broadcast(shape)
            case "slice_axis":
                axis, start, end, step = known
                entries = slice_bounds(start, end, step, x.shape[axis])
                return x.sliced(axis, entries.start, len(entries), step)
            case "transpose":
                return x.transposed(known[0])
            case kernel if kernel in VIEW_KERNELS and x.size == np.prod(shape):
                return x.reshaped(shape) or self.copied(x, source).reshaped(shape)
        return None

    def _elementwise(self, call: Call, function: Function, *operands: Value) -> bool:
        name = f"{function.name}_{function.kind}"
        views = list(map(self._view, operands))
        # Compilers warn where an integer is compared with itself.
        has_twins = function.kind == "int" and len({view.squeezed() for view in views}) < len(views)
        if has_twins or not never_fails(name):
            return False
        self._compute(name, views, self._view(call.result))
        return True

    def _where(self, call: Call, *operands: Value) -> bool:
        self._compute(CHOOSE, list(map(self._view, operands)), self._view(call.result))
        return True

    def _concat(self, call: Call, axis: int, *parts: Value) -> bool:
        result, done = self._view(call.result), 0
        for part in (view for view in map(self._view, parts) if view.size):
            self._compute(COPY, [part], result.sliced(axis, done, part.shape[axis]))
            done += part.shape[axis]
        return True

    def _pad(self, call: Call, x: Value, axis: int, before: Any, after: Any, fill: Value) -> bool:
        if isinstance(before, Scalar) or isinstance(after, Scalar):
            return False
        source, result = self._view(x), self._view(call.result)
        length, skipped = result.shape[axis], max(-before, 0)
        start = min(max(before, 0), length)
        count = max(min(source.shape[axis] - skipped, length - start), 0)
        filler = self._view(fill).squeezed()
        if start:
            self._compute(COPY, [filler], result.sliced(axis, 0, start))
        if count:
            kept = source.sliced(axis, skipped, count)
            self._compute(COPY, [kept], result.sliced(axis, start, count))
        if start + count < length:
            self._compute(
                COPY, [filler], result.sliced(axis, start + count, length - start - count)
            )
        return True

    def _put_row(self, _: Call, whole: Value, row: Value, index: Scalar) -> bool:
        place = self._view(whole).at_turn(0, self._view(index.value).buffer)
        self._compute(COPY, [self._view(row)], place)
        return True

    def _scatter(self, call: Call, function: Function, x: Value, at: Value, new: Value) -> bool:
        """PyTorch exports an assignment to a slice as a list of every entry's coordinates."""
        result, updates = self._view(call.result), self._view(new)
        place = indexing.at_coordinates(result, self._view(at))
        if function.name != "replace" or not place or place.shape != updates.shape:
            return False
        if place.size < result.size:
            self._compute(COPY, [self._view(x)], result)
        self._compute(COPY, [updates], place)
        return True

    def _matmul(self, call: Call, left: Value, right: Value) -> bool:
        return self._start(MatrixProduct(self._view(left), self._view(right)), call)

    def _convolve(self, call: Call, x: Value, weights: Value, window: Value) -> bool:
        return self._start(
            Convolution(self._view(x), self._view(weights), *slides_in(window)), call
        )

    def _pool(self, call: Call, function: Function, x: Value, window: Value, first: Value) -> bool:
        return self._start(
            Pooling(self._view(x), function, _number(first), *slides_in(window)), call
        )

    def _reduce(self, call: Call, function: Function, x: Value, axis: int, first: Value) -> bool:
        head = Reduction(self._view(x), function, _number(first), axis)
        return function.kind == "float" and self._start(head, call)

    _COMPUTATIONS: Mapping[str, Callable[..., bool]] = {
        "binary": _elementwise,
        "concat": _concat,
        "convolve_images": _convolve,
        "matmul": _matmul,
        "pad": _pad,
        "pool_images": _pool,
        "put_row": _put_row,
        "reduce": _reduce,
        "scatter_nd": _scatter,
        "unary": _elementwise,
        "where": _where,
    }

    def _start(self, head: Head, call: Call) -> bool:
        self.steps.append(Nest(self._node, head, self._view(call.result)))
        return True

    def _compute(self, function: str, operands: Sequence[View], result: View) -> None:
        """The formula joins the last nest if it can."""
        spread = tuple(view.broadcast(result.shape).squeezed() for view in operands)
        formula = Formula(function, spread, result.squeezed())
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Nest) and _can_join(last, formula):
            last.formulas.append(formula)
        else:
            self.steps.append(Nest(self._node, formulas=[formula]))

    def _call_kernel(self, call: Call) -> None:
        operands = {value: self._in_cells(value) for value in call.reads}
        if call.kernel in VIEW_KERNELS:
            source = self._from_its_start(operands[call.reads[0]], call.reads[0])
            operands[call.reads[0]] = source
            self._operands[call.result] = self._place(call.result, source.buffer)
        length = sorted_length(call, self._capacities)
        heap = None if length is None else Buffer(Value("int", "heap"), length)
        self.steps.append(KernelCall(self._node, call, operands, self.operand(call.result), heap))

    def _in_cells(self, value: Value) -> Operand:
        """As a kernel takes it."""
        operand = self.operand(value)
        if isinstance(operand, Unsized) or not operand.size:
            return operand
        is_plain = not operand.buffer.narrow_type and not operand.buffer.is_counter
        return operand if operand.is_dense and is_plain else self.copied(operand, value)

    def _from_its_start(self, operand: Operand, value: Value) -> Operand:
        is_shifted = isinstance(operand, View) and (operand.offset or operand.turns)
        return self.copied(operand, value) if isinstance(operand, View) and is_shifted else operand


def _can_join(nest: Nest, formula: Formula) -> bool:
    """Each entry is finished before the next, so a buffer may be seen in one way only."""
    results = nest.results
    if formula.result.shape != results[0].shape:
        return False
    continues = any(view in results for view in formula.operands)
    if not continues and (nest.head or formula.function == COPY):
        return False
    if any(view not in results and view.buffer in nest.writes for view in formula.operands):
        return False
    target = formula.result.buffer
    seen = (view for view in (*nest.loads, *results, *formula.operands) if view.buffer is target)
    read_by_head = any(view.buffer is target for view in nest.head_reads)
    return not read_by_head and all(view == formula.result for view in seen)


def _number(constant: Value) -> float:
    assert constant.data is not None
    return constant.data.item()
