"""A forest's even split between two classes, which the order of a sum decides in onnxruntime.

Ten votes of 1/20 add up to just over a half on one thread, and to a half on two. scikit-learn, and
the correctly rounded sum, give such a tie to the first class.
"""

import numpy as np

from surgery.core.graph import Node, Variable
from surgery.core.graph.traversal import sort_nodes
from surgery.core.program import Program
from surgery.rewrite import Builder

LIGHTER = 1 - 2.0**-22  # by more than rounding a weight to float32, twice, can add to it


def has_votes(program: Program) -> bool:
    return any(map(_counts_votes, program.nodes()))


def settle_even_votes(program: Program) -> None:
    """Take each label from a twin that adds up in float64, and whose votes weigh a little less."""
    for graph in list(program.graph.graphs()):
        for node in list(filter(_counts_votes, graph.nodes)):
            key = _weights_key(node)
            weights = np.multiply(node.attrs[key], LIGHTER)
            lighter = weights.tolist() if isinstance(node.attrs[key], list) else weights
            unread = [Variable(program.tensor_names.fresh(t.name), t.dtype) for t in node.outputs]
            label, node.outputs[0] = node.outputs[0], unread[0]
            attrs, outputs = node.attrs | {key: lighter}, [label, *unread[1:]]
            name = f"{node.name}/label"
            rows = Builder(program, name, graph).cast(node.inputs[0], np.float64)
            graph.nodes.append(Node(node.op, name, attrs, [rows], outputs, node.domain))
    sort_nodes(program.graph)


def _counts_votes(node: Node) -> bool:
    """With one score and no negative leaf, the score is the second class's share of the votes."""
    if node.full_op != "ai.onnx.ml.TreeEnsembleClassifier":
        return False
    has_one_score = set(node.attrs.get("class_ids", ())) == {0}
    return has_one_score and bool(np.min(node.attrs.get(_weights_key(node), -1), initial=0) >= 0)


def _weights_key(node: Node) -> str:
    return "class_weights_as_tensor" if "class_weights_as_tensor" in node.attrs else "class_weights"
