"""Finds the LSTM in a policy's memory, as a node or as the plain ops of one step.

Everything here reads a policy that is sized for one agent.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from surgery.core.graph import Array, Node, Tensor, downstream, upstream
from surgery.core.program import Program
from surgery.rewrite import Declined
from surgery.transforms.policy.shared.contract import ACTIONS, MEMORY_IN, MEMORY_OUT, Policy
from surgery.transforms.policy.shared.entries import move, moved_inputs, numbered

NEWER_PACKAGE = "move to package 2.0 or later, which carries any memory, and run fix for it"


class Entry(NamedTuple):
    tensor: Tensor
    place: int


class Affine(NamedTuple):
    """The sum of `bias` and of each tensor, flattened, times its matrix."""

    weights: dict[Tensor, Array]
    bias: Array

    def __add__(self, other: "Affine") -> "Affine":  # type: ignore[override]
        tensors = self.weights | other.weights
        weights = {t: self.weights.get(t, 0) + other.weights.get(t, 0) for t in tensors}
        return Affine(weights, self.bias + other.bias)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Cell:
    h: Tensor
    c: Tensor
    h_places: list[int]  # in the memory
    c_places: list[int]
    input_weights: dict[Tensor, Array]  # with a column for each unit of each gate, in ONNX's order
    state_weights: Array
    bias: Array


def carried_lstm(program: Program) -> Node | None:
    """The LSTM node, if the memory that Barracuda 1.0 gives it is the policy's memory.

    The importer deletes whatever leads to the node's state, following first inputs, and feeds the
    node its own last state. It names that state after the input, so a second LSTM collides.
    """
    policy, layers = Policy.view(program), list(program.nodes("LSTM"))
    memory, stored = policy.inputs.get(MEMORY_IN), policy.outputs.get(MEMORY_OUT)
    if len(layers) != 1 or not memory or not stored or len(layers[0].outputs) < 3:
        return None
    (lstm,), kept = layers, dict(enumerate(origins(stored)))
    y, last_h, last_c = lstm.outputs
    deleted: set[Node] = set()
    for state, results in ((lstm.input(5), (y, last_h)), (lstm.input(6), (last_c,))):
        if not state or not state.size:
            return None
        for unit, (source, place) in enumerate(origins(state)):
            if source is not memory or kept.get(place) not in [Entry(t, unit) for t in results]:
                return None
        while node := state.producer:
            deleted.add(node)
            state = node.inputs[0]
    lost = [memory, *(tensor for node in deleted for tensor in node.outputs)]
    readers = {node for tensor in lost for node in tensor.consumers}
    return lstm if readers - deleted == {lstm} and lstm.inputs[0] not in lost else None


def find_cell(program: Program) -> Cell:
    """The one LSTM step that the actions remember by. Other parts of the memory are left out."""
    policy = Policy.view(program)
    memory, stored = policy.inputs[MEMORY_IN], origins(policy.outputs[MEMORY_OUT])
    needed = upstream(policy.outputs[name] for name in ACTIONS if name in policy.outputs)[1]
    states = list(dict.fromkeys(entry.tensor for entry in stored if entry.tensor in needed))
    remembering = {memory}
    remembering.update(t for n in downstream(program.graph, memory.consumers) for t in n.outputs)
    for h, c in permutations(states) if len(states) == 2 else ():
        if not {*_whole(h), *_whole(c)} <= set(stored):
            continue
        h_places, c_places = ([stored.index(entry) for entry in _whole(t)] for t in (h, c))
        if gates := _gates(h, c, [Entry(memory, place) for place in c_places]):
            weights, bias = _affine(gates, remembering)
            recurrent = weights.pop(memory, np.zeros((memory.size or 0, len(gates))))
            reads_h_alone = not np.delete(recurrent, h_places, axis=0).any()
            if weights and reads_h_alone and remembering.isdisjoint(weights):
                return Cell(h, c, h_places, c_places, weights, recurrent[h_places], bias)
    raise Declined("the memory that the actions need is not that of one plain LSTM", NEWER_PACKAGE)


def origins(tensor: Tensor, within: Collection[Tensor] | None = None) -> list[Entry]:
    """What each entry was before it was moved here. Only tensors `within` are looked behind."""
    node = tensor.producer
    moved = moved_inputs(node) if node and (within is None or tensor in within) else []
    if not node or not moved:
        return _whole(tensor)
    entries: list[Entry] = []
    labels = []
    for part in moved:
        labels.append(numbered(part, len(entries)))
        entries += origins(part, within)
    result = dict(zip(node.outputs, move(node, labels), strict=True))[tensor]
    return [entries[label] for label in result.ravel()]


def _whole(tensor: Tensor) -> list[Entry]:
    return [Entry(tensor, place) for place in range(tensor.size or 0)]


def _gates(h: Tensor, c: Tensor, old_c: list[Entry]) -> list[Entry] | None:
    """Matches c = sigmoid(f) * old_c + sigmoid(i) * tanh(g), and h = sigmoid(o) * tanh(c)."""
    output = [
        _behind("Sigmoid", gate)
        for gate, squashed in permutations(_operands("Mul", _whole(h)), 2)
        if _behind("Tanh", squashed) == _whole(c)
    ]
    for kept, added in permutations(_operands("Add", _whole(c)), 2):
        factors = permutations(_operands("Mul", kept), 2)
        forget = [_behind("Sigmoid", gate) for gate, state in factors if state == old_c]
        for gate, candidate in permutations(_operands("Mul", added), 2):
            gates = [_behind("Sigmoid", gate), *output, *forget, _behind("Tanh", candidate)]
            if len(gates) == 4 and all(gates):
                return [entry for each in gates for entry in each]
    return None


def _operands(op: str, entries: Sequence[Entry]) -> list[list[Entry]]:
    """What an entrywise op made these entries from, operand by operand. Empty if it did not."""
    tensors = {entry.tensor for entry in entries}
    node = entries[0].tensor.producer if len(tensors) == 1 else None
    if not node or node.op != op or any(t.size != node.outputs[0].size for t in node.inputs):
        return []
    return [[found[entry.place] for entry in entries] for found in map(origins, node.inputs)]


def _behind(op: str, entries: Sequence[Entry]) -> list[Entry]:
    return next(iter(_operands(op, entries)), [])


def _affine(entries: Sequence[Entry], remembering: set[Tensor]) -> Affine:
    """These entries as a function of what the last products read."""
    total = Affine({}, np.zeros(len(entries)))
    for tensor, (columns, places) in _grouped(entries).items():
        weights, bias = _affine_tensor(tensor, remembering)
        total.bias[columns] = bias[places]
        for source, matrix in weights.items():
            whole = total.weights.setdefault(source, np.zeros((len(matrix), len(entries))))
            whole[:, columns] = matrix[:, places]
    return total


def _affine_tensor(tensor: Tensor, remembering: set[Tensor]) -> Affine:
    node, size = tensor.producer, tensor.size or 0
    if tensor.value is not None:
        return Affine({}, tensor.value.ravel())
    if node and node.op in ("Add", "Sum") and all(t.size in (1, size) for t in node.inputs):
        terms = (_affine(origins(t) * (size // (t.size or 1)), remembering) for t in node.inputs)
        return sum(terms, Affine({}, np.zeros(size)))
    matrix = _matrix(node) if node else None
    if not node or matrix is None:
        return Affine({tensor: np.eye(size)}, np.zeros(size))
    product = Affine({}, np.zeros(size))
    for source, (rows, places) in _grouped(origins(node.inputs[0], remembering)).items():
        product.weights[source] = np.zeros((source.size or 0, size))
        np.add.at(product.weights[source], places, matrix[rows])
    if offset := node.input(2):
        product.bias[:] = np.ravel(np.asarray(offset.value)) * node.attrs.get("beta", 1)
    return product


def _matrix(node: Node) -> Array | None:
    """The weights of a dense layer on one row, which a fix may have spelt as a Conv."""
    if node.op not in ("Conv", "Gemm", "MatMul") or node.attrs.get("transA"):
        return None
    weights, *offset = (tensor.value for tensor in node.reads()[1:])
    if weights is None or any(value is None for value in offset):
        return None
    sizes = node.inputs[0].size or 0, node.outputs[0].size or 0
    if weights.size != sizes[0] * sizes[1]:
        return None
    if node.op == "Conv" or node.attrs.get("transB"):
        weights = weights.reshape(sizes[::-1]).T
    return np.asarray(weights.reshape(sizes) * node.attrs.get("alpha", 1))


def _grouped(entries: Sequence[Entry]) -> dict[Tensor, tuple[list[int], list[int]]]:
    """For each tensor, where its entries stand in the list, and their places in it."""
    groups: dict[Tensor, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, (tensor, place) in enumerate(entries):
        groups[tensor][0].append(index)
        groups[tensor][1].append(place)
    return groups
