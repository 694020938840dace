"""What `surgery inspect` reports, as plain values."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from surgery.core.analysis.soundness import require_sound
from surgery.core.analysis.summary import Cost, Summary, cost_of, summarise
from surgery.core.contract.steps import Transform
from surgery.core.graph import Tensor, upstream
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.program import Program
from surgery.describe import overviews
from surgery.readers.source import Source
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs


@dataclass(frozen=True)
class OutputCost:
    name: str
    needs: Cost  # everything that it is computed from
    saves: Cost  # what dropping it alone would remove
    frees_inputs: tuple[str, ...]


@dataclass(frozen=True)
class Inspection:
    file: str
    file_bytes: int
    producer: str
    summary: Summary
    output_costs: tuple[OutputCost, ...]
    recurrent: tuple[overviews.LayerOverview, ...]
    state: dict[str, str]  # each input that is fed from an output, with that output
    tail: overviews.TailOverview | None
    policy: overviews.PolicyOverview | None


def inspect_model(path: Path, opening: Sequence[Transform] = ()) -> Inspection:
    program = Source.open(path, opening).load()
    require_sound(program, path)
    return Inspection(
        str(path),
        sum(file.stat().st_size for file in program.source_files),
        f"{program.header.producer_name} {program.header.producer_version}".strip(),
        summarise(program),
        tuple(_output_cost(program, output) for output in program.outputs),
        overviews.describe_layers(program),
        find_state_pairs(program),
        overviews.describe_tail(program),
        overviews.describe_policy(program),
    )


def _output_cost(program: Program, output: Tensor) -> OutputCost:
    """The saving includes what is dead already, since any step removes that too."""
    graph = program.graph
    others = [tensor for tensor in graph.outputs if tensor is not output]
    others += [c for c in graph.constants if is_policy_constant(c.name) and c is not output]
    nodes, tensors = upstream(others)
    whole, rest = cost_of(graph.nodes, graph.all_tensors()), cost_of(nodes, tensors)
    return OutputCost(
        output.name,
        cost_of(*upstream([output])),
        Cost(*(a - b for a, b in zip(astuple(whole), astuple(rest), strict=True))),
        tuple(tensor.name for tensor in graph.inputs if tensor not in tensors),
    )
