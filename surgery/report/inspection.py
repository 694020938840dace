"""What `inspect` prints."""

from surgery.core.summary import Cost
from surgery.inspection import Inspection
from surgery.report.terminal import say, show_table, size, table
from surgery.transforms.recurrent.overview import LayerOverview


def show_inspection(inspection: Inspection) -> None:
    summary = inspection.summary
    made_by = f", from {inspection.producer}" if inspection.producer else ""
    say(
        (inspection.file, "bold"),
        f"  {size(inspection.file_bytes)}, opset {summary.opset}{made_by}",
    )
    overview = table("", "")
    overview.add_row("inputs", "\n".join(map(str, summary.inputs)))
    overview.add_row("outputs", "\n".join(map(str, summary.outputs)))
    if inspection.state:
        pairs = (f"{output} feeds {name}" for name, output in inspection.state.items())
        overview.add_row("state", "\n".join(pairs))
    overview.add_row("ops", ", ".join(f"{op} {count}" for op, count in summary.ops.items()))
    overview.add_row("in all", _describe(summary.cost))
    show_table(overview)
    say()
    costs = table("output", "needs", "dropping it saves")
    for output in inspection.output_costs:
        inputs = "".join(f", input {name}" for name in output.frees_inputs)
        costs.add_row(output.name, _describe(output.needs), _describe(output.saves) + inputs)
    show_table(costs)
    if inspection.recurrent:
        _show_layers(inspection.recurrent)


def _show_layers(layers: tuple[LayerOverview, ...]) -> None:
    say()
    rows = table("recurrent layer", "steps", "state", "can stream")
    for layer in layers:
        state = (f"{s.name} {s.shape} from {s.starts_from}" for s in layer.state)
        steps = "free" if layer.steps is None else str(layer.steps)
        streams = "yes" if layer.can_stream else "no"
        rows.add_row(f'{layer.op} "{layer.node}"', steps, "\n".join(state), streams)
    show_table(rows)
    for obstacle in dict.fromkeys(layer.obstacle for layer in layers if layer.obstacle):
        say(obstacle)


def _describe(cost: Cost) -> str:
    nodes = f"{cost.nodes:,} node{'s' * (cost.nodes != 1)}"
    work = f", {cost.multiply_adds:,} multiply-adds" if cost.multiply_adds else ""
    return f"{nodes}, {size(cost.weight_bytes)}{work}"
