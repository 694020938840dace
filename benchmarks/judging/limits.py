"""What an importer cannot hold, judged from the original alone and never from what `fix` did."""

import numpy as np

from benchmarks.op_graphs import Drawn

SENTIS_RANKS = 8


def inexpressible(drawn: Drawn, target: str) -> str:
    """Why no model for this importer could have the graph's interface, if that is so."""
    graph = drawn.model.graph
    ports = [run[port.name] for run in drawn.tensors for port in (*graph.input, *graph.output)]
    if not target.startswith("barracuda"):
        too_high = any(port.ndim > SENTIS_RANKS for port in ports)
        return f"an input or output of rank above {SENTIS_RANKS}" if too_high else ""
    if any(port.size == 0 for port in ports):
        return "an empty input or output"
    if any(_sets_a_shape(node, name) for node in graph.node for name in drawn.live_parameters):
        return "axes or sizes that are fed at run time"
    return ""


def _sets_a_shape(node, parameter: str) -> bool:
    value_operands = {"Clip": (1, 2), "Dropout": (1,), "OneHot": (2,), "Pad": (2,)}
    places = (place for place, name in enumerate(node.input) if name == parameter)
    return any(place not in value_operands.get(node.op_type, ()) for place in places)


def feeds_with_large_integers(drawn: Drawn, target: str) -> list[int]:
    """Barracuda holds integers as float32, and Sentis as int32.

    Constants and parameters do not count: the largest int64 is the usual end of a Slice.
    """
    limit = 2**24 if target.startswith("barracuda") else 2**31 - 1
    constants = [node.output[0] for node in drawn.model.graph.node if node.op_type == "Constant"]
    exempt = {*constants, *drawn.live_parameters}

    def is_large(name: str, value: np.ndarray) -> bool:
        is_counted = value.dtype.kind in "iu" and name not in exempt
        return is_counted and np.abs(value.astype(float)).max(initial=0) > limit

    runs = enumerate(drawn.tensors)
    return [place for place, run in runs if any(is_large(*tensor) for tensor in run.items())]
