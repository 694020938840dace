"""From a model that the judge fails on to the faulty node, and the smallest piece that shows it."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from surgery.checker import Diagnostic
from surgery.core.base.errors import listing
from surgery.core.graph import Node, upstream
from surgery.judging.judge import Failure, OutOfCalls
from surgery.judging.pieces import holds_numbers, inputs_of, live_nodes
from surgery.judging.trial import Piece, Trial
from surgery.verification.bisection import Bisection, Starts

RULE = "judge"
DEPTHS = (0, 1, 2, 4)  # of the nodes in front of the faulty one that a piece keeps
MOST_EXPOSED_VALUES = 50_000_000
LEAST_TELLING = 4  # characters of a name; a shorter one could be any word or number
VERBS = {
    "refusal": "is refused by the importer",
    "crash": "crashes the importer",
    "hang": "hangs the importer",
    "wrong value": "is computed wrongly by the importer",
}


@dataclass(frozen=True)
class Fault:
    """With no node, every node works and the file as a whole does not."""

    failure: Failure
    node: Node | None = None
    frontier: Sequence[str] = ()  # the outputs of the shortest start that fails
    working: Collection[Node] = ()  # that start, less the node

    def finding(self, others: Collection[Node] = (), help: str = "") -> Diagnostic:
        """`others` are the nodes that the fault needs beside its own."""
        kind, words, _ = self.failure
        message = f"{self.node or 'the model'} {VERBS[kind]}"
        message += f", behind {listing(others)}" if others else ""
        if kind in ("hang", "wrong value"):
            message, words = f"{message}: {words}", ""
        name = self.node and self.node.name
        return Diagnostic(RULE, "error", name, message, importer_error=words, help=help)


def find_fault(
    trial: Trial, failure: Failure, working: Collection[str] = (), within: Sequence[str] = ()
) -> Fault:
    """`failure` is that of the tensors `within`, or else of the whole file.

    What computes the tensors in `working` is known to work.
    """
    graph, tensors = trial.program.graph, trial.reference.file.tensors
    known = upstream(tensors[name] for name in working if name in tensors)[0]
    scope = upstream(tensors[name] for name in within)[0] if within else set(graph.nodes)
    live = [node for node in live_nodes(graph) if node in scope]
    nodes = sorted(live, key=lambda node: node not in known)
    starts, works = Starts(graph, nodes), len(known.intersection(nodes))
    # One past the last node stands for the whole file, with its constant outputs and unread inputs.
    fails = len(nodes) + (0 if within else 1)
    search = Bisection(min(works, fails - 1), fails, failure)
    trial.judge.task = f"narrowing a {failure.kind} down from {fails - search.works:,} nodes"
    guesses = _guesses(trial, starts, search)
    if not within and any(tensor.producer not in live for tensor in graph.outputs):
        guesses = itertools.chain(guesses, [len(nodes)])
    search.narrow(lambda count: trial.part(Piece(starts.frontier(count))), guesses)
    if not 0 < search.fails <= len(nodes):
        return Fault(search.failure, None, starts.frontier(len(nodes)), nodes)
    frontier = within if search.fails == fails else starts.frontier(search.fails)
    return Fault(search.failure, nodes[search.works], frontier, nodes[: search.works])


def _guesses(trial: Trial, starts: Starts, search: Bisection[Failure]) -> Iterator[int]:
    """The counts on either side of a suspect. Each new failure may name another."""
    tried = None
    while (failure := search.failure) is not tried:
        open_nodes = starts.nodes[search.works : search.fails]
        if failure.kind != "wrong value":
            suspect = _named_in(failure.log or failure.words, open_nodes)
        else:
            suspect = _first_wrong(trial, open_nodes) if len(open_nodes) > 4 else None
        if suspect:
            place = starts.nodes.index(suspect)
            yield place + 1
            failure = search.failure
            yield place
        tried = failure


def _named_in(log: str, nodes: Sequence[Node]) -> Node | None:
    """Importers name a node, one of its outputs, or at least its op."""

    def is_named(name: str) -> bool:
        pattern = rf"(?<![\w/.]){re.escape(name)}(?![\w/]|\.\w)"
        return name in log and bool(re.search(pattern, log))

    for node in nodes:
        names = (node.name, *(tensor.name for tensor in node.outputs))
        if any(is_named(n) for n in names if len(n) >= LEAST_TELLING and not n.isalpha()):
            return node
    return next((node for node in nodes if is_named(node.op)), None)


def _first_wrong(trial: Trial, nodes: Sequence[Node]) -> Node | None:
    tensors = {t.name: t for n in nodes for t in n.outputs[:1] if t.consumers and holds_numbers(t)}
    if not tensors or sum(t.size or 0 for t in tensors.values()) > MOST_EXPOSED_VALUES:
        return None
    name = trial.first_wrong(list(tensors))
    return tensors[name].producer if name else None


def smallest_piece(trial: Trial, fault: Fault) -> Piece:
    """The node with as few of those in front of it as still fail in the same way."""
    if not fault.node:
        return Piece(trial.reference.file.outputs)
    graph = trial.program.graph
    outputs = [tensor.name for tensor in fault.node.outputs if tensor.name in fault.frontier]
    trial.judge.task = f"making the fault of {fault.node} smaller"
    with contextlib.suppress(OutOfCalls):
        for nodes in _growing(fault.node, set(fault.working)):
            piece = Piece(outputs, inputs_of(nodes, graph))
            if (failure := trial.part(piece)) and failure.kind == fault.failure.kind:
                return piece
    return Piece(fault.frontier)


def _growing(node: Node, earlier: set[Node]) -> Iterator[set[Node]]:
    nodes = {node}
    for depth in range(max(DEPTHS) + 1):
        if depth in DEPTHS:
            yield nodes
        nearest = earlier.intersection(t.producer for each in nodes for t in each.reads()) - nodes
        if depth == 0 and len(nearest) > 1:
            yield from (nodes | {each} for each in sorted(nearest, key=lambda each: each.name))
        nodes = nodes | nearest
    yield earlier | {node}
