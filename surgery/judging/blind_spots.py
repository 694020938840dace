"""Where outputs that agree would say little of the importer."""

from collections.abc import Collection, Sequence

import numpy as np

from surgery.core.contract.changes import Trace
from surgery.core.graph import Array, Graph, Node, downstream, is_float
from surgery.core.graph.ops import FILTERS
from surgery.judging.pieces import live_nodes
from surgery.verification.decisions import Decisions
from surgery.verification.evidence import missing_evidence
from surgery.verification.reference import Reference

FEW_VALUES = 64
DRAWS_ON_VALUES = ("Bernoulli", "Dropout")  # and Multinomial, which is a decision


def tells_little(value: Array) -> bool:
    """A class, an action or an empty list of boxes is often right where the scores are not."""
    return isinstance(value, np.ndarray) and np.unique(value).size < FEW_VALUES


def scores_among(nodes: Collection[Node], graph: Graph) -> list[str]:
    """The numbers that these nodes compute, and then decide on, draw by or select from."""
    pickers = [node for node in nodes if node.op in (*FILTERS, *DRAWS_ON_VALUES)]
    behind = {*pickers, *downstream(graph, pickers)}.intersection(nodes)
    before = set(live_nodes(graph)).intersection(nodes) - behind
    picked_from = (t for node in behind for t in node.reads() if t.producer in before)
    own = {tensor.name for node in nodes for tensor in node.outputs}
    decided_on = own.intersection(Decisions(graph).cut(lambda _: True))
    return sorted(decided_on | {tensor.name for tensor in picked_from if is_float(tensor.dtype)})


def left_untried(reference: Reference, runs: Trace) -> str:
    """Why these inputs leave a part of the model untried, or an empty string."""
    choices = _choices(reference.program.graph)
    wanted = [*reference.file.outputs, *(node.inputs[0].name for node in choices)]
    answers = [reference.file.run(feeds, wanted) for feeds in runs]
    outputs = {name: [each[name] for each in answers] for name in reference.file.outputs}
    for node in choices:
        if len({bool(each[node.inputs[0].name].item()) for each in answers}) == 1:
            return f"the inputs took only one branch of {node}"
    return missing_evidence(reference.program, outputs)


def _choices(graph: Graph) -> Sequence[Node]:
    """The Ifs that go by the inputs' values."""
    live = live_nodes(graph)
    varying = {*graph.inputs, *(tensor for node in live for tensor in node.outputs)}
    return [node for node in live if node.op == "If" and node.inputs[0] in varying]
