"""How far an output may be from the original's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from surgery.core.graph import Tensor, is_float, upstream
from surgery.core.program import Program

FULL_PRECISION = 1e-4
HALF_PRECISION = 1e-2
DYNAMIC_QUANTISATION = 1 / 255


@dataclass(frozen=True)
class Tolerance:
    """Integers and booleans must be equal whatever this says, except for a quantisation step."""

    relative: float = FULL_PRECISION  # of the output's largest value
    step: float = 0.0  # one quantisation step, in the output's own units


def tolerance_of(name: str, programs: Iterable[Program], relative: float | None) -> Tolerance:
    """The looser of what the two models' arithmetic allows, unless the user set `relative`."""
    found = [Tolerance()]
    for program in programs:
        by_name = {t.name: t for half in program.halves[::-1] for t in half.graph.all_tensors()}
        if name in by_name:
            sources = [by_name[name]]
            if program.tail:
                sources += [by_name[t.name] for t in upstream(sources)[1]]
            found.append(_allowed(sources))
    allowed = max(tolerance.relative for tolerance in found)
    return Tolerance(allowed if relative is None else relative, max(t.step for t in found))


def _allowed(sources: list[Tensor]) -> Tolerance:
    nodes, tensors = upstream(sources)
    inner = (t for node in nodes for body in node.bodies for t in body.all_tensors())
    computed = [tensor for tensor in (*tensors, *inner) if tensor.producer]
    relative = FULL_PRECISION
    if any(node.op == "DynamicQuantizeLinear" for node in nodes):
        relative = DYNAMIC_QUANTISATION
    if any(t.dtype is not None and is_float(t.dtype) and t.dtype.itemsize < 4 for t in computed):
        relative = HALF_PRECISION
    return Tolerance(relative, _quantisation_step(sources[0], tensors))


def _quantisation_step(output: Tensor, tensors: set[Tensor]) -> float:
    """The step of the last quantised activations; quantised weights alone round nothing."""
    maker = output.producer
    if maker and (maker.op == "QuantizeLinear" or maker.op.startswith("QLinear")):
        return 1.0
    rounded = {
        tensor: tensor.producer.inputs[1].value
        for tensor in tensors
        if tensor.producer
        and tensor.producer.op == "DequantizeLinear"
        and tensor.producer.inputs[0].producer
    }
    if not rounded or not is_float(output.dtype):
        return 0.0
    _, last = upstream([output], stop=rounded)
    scales = (scale for tensor, scale in rounded.items() if tensor in last and scale is not None)
    return max((float(np.max(scale)) for scale in scales), default=0.0)
