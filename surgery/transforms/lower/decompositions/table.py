"""The routes by op, and following them until no unwanted op is left."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from surgery.core.base.registry import Registry
from surgery.core.graph import Node, Tensor, redirect, upstream
from surgery.rewrite import Builder, Declined, Results
from surgery.rewrite.node_rewrite import undone_if_declined
from surgery.rewrite.retyping import compute_in
from surgery.transforms.lower.decompositions.function_bodies import function_body, has_function_body
from surgery.transforms.lower.opsets.fit import misfit, mistyped_inputs, standard_ops

Route: TypeAlias = Callable[[Node, Builder], Results]
Unwanted: TypeAlias = Callable[[Node], bool]
R = TypeVar("R", bound=Route)

ROUTES: Registry[list[Route]] = Registry("decomposition", "surgery.transforms.lower.decompositions")
_routes: dict[str, list[Route]] = {}


def decomposition(*ops: str) -> Callable[[R], R]:
    """Register a route, which builds a node's results or raises `Declined`. Earlier is better.

    An op of another domain than ONNX's has that in front, as in `ai.onnx.ml.Scaler`.
    """

    def register(route: R) -> R:
        for op in ops:
            ROUTES.add(op, _routes.setdefault(op, []))
            _routes[op].append(route)
        return route

    return register


def expand(
    node: Node, b: Builder, unwanted: Unwanted, above: tuple[str, ...] = ()
) -> list[Tensor | None]:
    """The node's results by the first route that ends in wanted ops, all valid in the opset.

    A route that declares a condition is taken only if no exact one will do.
    `above` holds the ops whose routes led to this node, the outermost first.
    """
    reasons: list[Declined] = []
    conditional: list[Route] = []
    path, conditions = (*above, node.full_op), b.program.conditions
    routes = [] if node.full_op in above else _routes_for(node, b.program.opset)
    for route in routes:
        if conditional and route is function_body:  # which cannot tell when it is not exact
            break
        try:
            with undone_if_declined(b):
                declared = len(conditions)
                results = _follow(route, node, b, unwanted, path)
                if len(conditions) == declared or (route is routes[-1] and not conditional):
                    return results
                conditional.append(route)
                raise Declined("it is not exact")
        except Declined as reason:
            reasons.append(reason)
    if conditional:
        return _follow(conditional[0], node, b, unwanted, path)
    if reasons:
        raise reasons[0]
    if above:
        raise Declined(f"it needs {node.op}, for which there is no exact form in other ops")
    raise Declined("there is no exact form in other ops")


def _routes_for(node: Node, opset: int) -> list[Route]:
    routes = list(ROUTES.all().get(node.full_op, ()))
    if node.domain or node.op not in standard_ops():
        return routes
    if mistyped_inputs(node, opset):
        routes.append(_in_floats)
    if has_function_body(node.op, opset):
        routes.append(function_body)
    return routes


def _follow(
    route: Route, node: Node, b: Builder, unwanted: Unwanted, above: tuple[str, ...]
) -> list[Tensor | None]:
    start = len(b.graph.nodes)
    built = route(node, b)
    results: list[Tensor | None] = list(built) if isinstance(built, Sequence) else [built]

    def substitute(inner: Node, stand_ins: Sequence[Tensor | None]) -> None:
        for old, new in zip(inner.outputs, stand_ins, strict=False):
            if new is not None:
                redirect(old, new)
                _move_conditions(b, old, new)
                results[:] = [new if result is old else result for result in results]

    made = b.graph.nodes[start:]
    for inner in made:
        if inner in b.program.inference.conflicts:
            raise Declined(f"its shapes do not suit {inner.op}")
        if all(output.value is not None for output in inner.outputs):
            substitute(inner, [b.constant(output.value) for output in inner.outputs])
    for old, new in zip(node.outputs, results, strict=False):
        if new and None not in (old.size, new.size) and old.shape != new.shape:
            raise Declined("its shapes do not suit the ops that would replace it")
    needed, _ = upstream(filter(None, results), stop=set(node.inputs))
    for inner in made:
        circular = inner.op in above[:-1]  # as Expand by ConstantOfShape, and that by Expand
        if inner in needed and (circular or unwanted(inner) or misfit(inner, b.program.opset)):
            substitute(inner, expand(inner, b, unwanted, above))
    return results


def _move_conditions(b: Builder, old: Tensor, new: Tensor) -> None:
    for index, condition in enumerate(b.program.conditions):
        if condition.tensor == old.name:
            b.program.conditions[index] = replace(condition, tensor=new.name)


def _in_floats(node: Node, b: Builder) -> Results:
    """The same op on floats, for types that this opset's version does not take yet."""
    mistyped = mistyped_inputs(node, b.program.opset)
    types = {tensor.dtype for tensor in mistyped if tensor.dtype is not None}
    if node.op == "Cast" or any(dtype.kind not in "biu" for dtype in types):
        raise Declined(f"it cannot work on {mistyped[0].dtype}")
    wide = np.float64 if any(dtype.itemsize > 2 for dtype in types) else np.float32
    data = {index: tensor for index, tensor in enumerate(node.inputs) if tensor in mistyped}
    return compute_in(b, node, np.dtype(wide), data)
