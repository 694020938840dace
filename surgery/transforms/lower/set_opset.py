"""The same model in another opset."""

from onnx import helper

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.steps import transform
from surgery.core.graph import Constant, Node
from surgery.core.program import Program
from surgery.rewrite import Builder, Declined, Results, rewrite_nodes
from surgery.rewrite.node_rewrite import undone_if_declined
from surgery.transforms.lower.decompositions.function_bodies import has_function_body
from surgery.transforms.lower.decompositions.table import ROUTES, expand
from surgery.transforms.lower.opsets.fit import live_schema, misfit
from surgery.transforms.lower.opsets.meanings import CONVERTERS
from surgery.transforms.lower.opsets.spelling import respell

OLDEST, NEWEST = 9, 28  # onnxruntime 1.32 runs nothing newer


@transform("set_opset")
class SetOpset:
    """Move the model, its subgraphs and its tail to a newer or an older opset.

    An op that the opset lacks is decomposed. Nodes that it cannot express are refused by name.

    Options:
        version: The opset, from 9 to 28.
    """

    version: int

    def __post_init__(self) -> None:
        if not OLDEST <= self.version <= NEWEST:
            message = f"opset {self.version} is out of range"
            raise SurgeryError(message, f"choose one from {OLDEST} to {NEWEST}")

    def apply(self, program: Program) -> None:
        obstacles: dict[Node, Declined] = {}
        for half in program.halves:
            half.inline_functions()
            if half.opset != self.version:
                _expand_newer_functions(half, self.version)
                obstacles |= _convert_nodes(half, self.version)
                _restate_header(half)
        if obstacles:
            reasons = listing(f"{node} ({reason.message})" for node, reason in obstacles.items())
            raise SurgeryError(
                f"opset {self.version} cannot express {reasons}",
                f"choose another opset, or {next(iter(obstacles.values())).help}",
            )


def _expand_newer_functions(program: Program, version: int) -> None:
    """ONNX spells a function body in the op's own opset, so these go before the switch."""

    def is_lost(node: Node) -> bool:
        only_a_body = node.op not in ROUTES.all() and has_function_body(node.op, program.opset)
        return only_a_body and live_schema(node.op, version) is None

    def rewrite(node: Node, builder: Builder) -> Results | None:
        try:
            return expand(node, builder, is_lost)
        except Declined:
            return None  # refused after the switch

    if rewrite_nodes(program, {node.op for node in program.nodes() if is_lost(node)}, rewrite):
        program.tidy()


def _convert_nodes(program: Program, version: int) -> dict[Node, Declined]:
    old, program.opsets[""] = program.opset, version
    obstacles: dict[Node, Declined] = {}

    def rewrite(node: Node, builder: Builder) -> Results | None:
        try:
            with undone_if_declined(builder):
                return _convert_node(node, builder, old)
        except Declined as reason:
            try:
                return expand(node, builder, lambda _: False)
            except Declined as further:
                obstacles[node] = further if node.op in ROUTES.all() else reason
                return None

    rewrite_nodes(program, {node.op for node in program.nodes()}, rewrite)
    return obstacles


def _convert_node(node: Node, builder: Builder, old: int) -> Results | None:
    results = CONVERTERS[node.op](node, builder, old) if node.op in CONVERTERS else None
    if results:
        return results
    respell(node, builder, old)
    if reason := misfit(node, builder.program.opset):
        raise Declined(reason, "cut the model before it")
    return None


def _restate_header(program: Program) -> None:
    opsets = [helper.make_opsetid(domain, version) for domain, version in program.opsets.items()]
    program.header.ir_version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 4)
    for tensor in program.graph.all_tensors():
        if not isinstance(tensor, Constant) or not tensor.saved_node:
            continue
        if tensor.saved_node.attribute[0].name != "value":
            tensor.saved_node = None  # value_float and its kin came in opset 12
