"""What `inspect` prints."""

from surgery.core.analysis.summary import Cost
from surgery.core.base.errors import listing
from surgery.core.base.text import size
from surgery.describe.inspection import Inspection
from surgery.describe.overviews import LayerOverview, PolicyOverview, TailOverview
from surgery.report.terminal import counted, say, show_table


def show_inspection(inspection: Inspection) -> None:
    summary = inspection.summary
    made_by = f", from {inspection.producer}" if inspection.producer else ""
    facts = f"  {size(inspection.file_bytes)}, opset {summary.opset}{made_by}"
    say((inspection.file, "bold"), facts)
    overview = {"inputs": "\n".join(map(str, summary.inputs))}
    overview["outputs"] = "\n".join(map(str, summary.outputs))
    if inspection.state:
        pairs = (f"{output} feeds {name}" for name, output in inspection.state.items())
        overview["state"] = "\n".join(pairs)
    overview["ops"] = ", ".join(f"{op} {count}" for op, count in summary.ops.items())
    overview["in all"] = _describe(summary.cost)
    show_table(overview.items())
    say()
    costs = []
    for output in inspection.output_costs:
        inputs = "".join(f", input {name}" for name in output.frees_inputs)
        costs.append((output.name, _describe(output.needs), _describe(output.saves) + inputs))
    show_table(costs, ("output", "needs", "dropping it saves"))
    if inspection.recurrent:
        _show_layers(inspection.recurrent)
    if inspection.tail:
        _show_tail(inspection.tail)
    if inspection.policy:
        _show_policy(inspection.policy)


def _show_layers(layers: tuple[LayerOverview, ...]) -> None:
    say()
    rows = []
    for layer in layers:
        state = (f"{s.name} {s.shape} from {s.starts_from}" for s in layer.state)
        steps = "free" if layer.steps is None else str(layer.steps)
        streams = "yes" if layer.can_stream else "no"
        rows.append((f'{layer.op} "{layer.node}"', steps, "\n".join(state), streams))
    show_table(rows, ("recurrent layer", "steps", "state", "can stream"))
    for obstacle in dict.fromkeys(layer.obstacle for layer in layers if layer.obstacle):
        say(obstacle)


def _show_tail(tail: TailOverview) -> None:
    say()
    if tail.layers:
        say(f"Sizes or branches depend on data at {listing(tail.starts)}.")
        say(f"That is no tail to split off, as trained layers follow: {listing(tail.layers)}.")
        return
    say(("dynamic tail", "bold"), f"  {sum(tail.ops.values())} nodes, at a batch of 1")
    rows = {"starts at": listing(tail.starts), "cut at": "\n".join(map(str, tail.cut))}
    if tail.inputs:
        rows["own inputs"] = "\n".join(map(str, tail.inputs))
    rows["ops"] = ", ".join(f"{op} {count}" for op, count in tail.ops.items())
    show_table(rows.items())


def _show_policy(policy: PolicyOverview) -> None:
    say()
    say(("ML-Agents policy", "bold"), f"  version {policy.version or 'not stated'}")
    continuous, branches = policy.continuous_actions, policy.discrete_branches
    rows = {"observations": "\n".join(map(str, policy.observations))}
    rows["continuous actions"] = "unknown" if continuous is None else str(continuous)
    sizes = "unknown" if branches is None else listing(branches)
    rows["discrete branches"] = sizes or "none"
    rows["memory size"] = str(policy.memory_size)
    rows["deterministic inference"] = "yes" if policy.deterministic_inference else "no"
    if policy.unread_outputs:
        rows["never read"] = listing(policy.unread_outputs)
    for target, broken in policy.packages.items():
        rows[target] = f"does not run: {listing(broken)}" if broken else "runs"
    show_table(rows.items())


def _describe(cost: Cost) -> str:
    work = f", {cost.multiply_adds:,} multiply-adds" if cost.multiply_adds else ""
    return f"{counted(cost.nodes, 'node')}, {size(cost.weight_bytes)}{work}"
