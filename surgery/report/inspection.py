"""What `inspect` prints."""

from surgery.core.analysis.summary import Cost
from surgery.core.base.errors import listing
from surgery.describe.inspection import Inspection
from surgery.describe.policy_overview import PolicyOverview
from surgery.describe.recurrent_overview import LayerOverview
from surgery.describe.tail_overview import TailOverview
from surgery.report.terminal import counted, say, show_table, size, table


def show_inspection(inspection: Inspection) -> None:
    summary = inspection.summary
    made_by = f", from {inspection.producer}" if inspection.producer else ""
    facts = f"  {size(inspection.file_bytes)}, opset {summary.opset}{made_by}"
    say((inspection.file, "bold"), facts)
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
    if inspection.tail:
        _show_tail(inspection.tail)
    if inspection.policy:
        _show_policy(inspection.policy)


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


def _show_tail(tail: TailOverview) -> None:
    say()
    if tail.layers:
        say(f"Sizes or branches depend on data at {listing(tail.starts)}.")
        say(f"That is no tail to split off, as trained layers follow: {listing(tail.layers)}.")
        return
    say(("dynamic tail", "bold"), f"  {sum(tail.ops.values())} nodes, at a batch of 1")
    rows = table("", "")
    rows.add_row("starts at", listing(tail.starts))
    rows.add_row("cut at", "\n".join(map(str, tail.cut)))
    if tail.inputs:
        rows.add_row("own inputs", "\n".join(map(str, tail.inputs)))
    rows.add_row("ops", ", ".join(f"{op} {count}" for op, count in tail.ops.items()))
    show_table(rows)


def _show_policy(policy: PolicyOverview) -> None:
    say()
    say(("ML-Agents policy", "bold"), f"  version {policy.version or 'not stated'}")
    continuous, branches = policy.continuous_actions, policy.discrete_branches
    rows = table("", "")
    rows.add_row("observations", "\n".join(map(str, policy.observations)))
    rows.add_row("continuous actions", "unknown" if continuous is None else str(continuous))
    sizes = "unknown" if branches is None else listing(branches)
    rows.add_row("discrete branches", sizes or "none")
    rows.add_row("memory size", str(policy.memory_size))
    rows.add_row("deterministic inference", "yes" if policy.deterministic_inference else "no")
    if policy.unread_outputs:
        rows.add_row("never read", listing(policy.unread_outputs))
    for target, broken in policy.packages.items():
        rows.add_row(target, f"does not run: {listing(broken)}" if broken else "runs")
    show_table(rows)


def _describe(cost: Cost) -> str:
    work = f", {cost.multiply_adds:,} multiply-adds" if cost.multiply_adds else ""
    return f"{counted(cost.nodes, 'node')}, {size(cost.weight_bytes)}{work}"
