"""Rules that take all they know from the target file, as `surgery probe` writes it."""

from collections.abc import Iterable, Iterator, Mapping

from surgery.checker import Finding, Fix, Phase, Target, rule
from surgery.checker.forms import has_form, traits_of
from surgery.checker.remedies import first_of, fold
from surgery.checker.removal import how_to_avoid, move_to_host, reach_of, remove_node
from surgery.checker.rewrites import rewrites_of
from surgery.core.graph import Node
from surgery.core.graph.ops import FILTERS
from surgery.core.program import Program
from surgery.transforms.lower.opsets.fit import standard_ops
from surgery.transforms.lower.set_opset import SetOpset
from surgery.transforms.recurrent.analysis.layers import is_recurrent

Forms = Mapping[str, tuple[str, ...]]  # by op


@rule("faulty-form")
def faulty_form(
    program: Program, target: Target, *, forms: Forms, opset: int = 13
) -> Iterator[Finding]:
    """The importer has this op, and refuses it or gets it wrong in this form.

    `forms` lists them by op, each as its traits with commas between, such as "dilations, rank 3".
    `fix` takes a rewrite that is free of them, or else moves the model to `opset`.
    """
    for node in program.graph.nodes:
        if node.full_op in forms and target.accepts(node.op):
            for form in _faults(node.full_op, traits_of(node, program.opset), forms)[:1]:
                fixes = _fixes(node, form, program, target, forms, opset)
                message = f"has a form that the importer fails on: {form}"
                yield Finding(node, message, first_of(*fixes), help=how_to_avoid(node, program))


@rule("opset-range")
def opset_range(program: Program, target: Target, *, oldest: int, newest: int) -> Iterator[Finding]:
    """The importer takes no model of this opset."""
    if not oldest <= program.opset <= newest:
        fix = Fix(SetOpset(min(max(program.opset, oldest), newest)), phase=Phase.FOLD)
        message = f"its opset is {program.opset}, and the importer takes {oldest} to {newest}"
        yield Finding(None, message, fix)


def _faults(op: str, traits: frozenset[str], forms: Forms) -> list[str]:
    return [form for form in forms.get(op, ()) if has_form(traits, form)]


def _fixes(
    node: Node, form: str, program: Program, target: Target, forms: Forms, opset: int
) -> Iterable[Fix | None]:
    if "computed" in form or reach_of(program).fed.isdisjoint(node.outputs):
        yield fold()
    if "version" in form and opset != program.opset:
        yield Fix(SetOpset(opset), phase=Phase.FOLD)
    if is_recurrent(node):
        yield remove_node(node, program, target)
    allowed = set(target.ops or standard_ops()) - FILTERS
    for rewrite in rewrites_of(node, program, allowed):
        if not any(_faults(op, traits, forms) for op, traits in rewrite.made):
            yield Fix(rewrite.step)
    yield move_to_host(node, program, target)
