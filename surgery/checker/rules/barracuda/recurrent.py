"""LSTM, the one recurrent op that Barracuda has."""

from collections.abc import Iterable, Iterator

from surgery.checker import Finding, Fix
from surgery.checker.removal import unroll
from surgery.checker.rules.barracuda.declaring import barracuda_rule
from surgery.checker.rules.barracuda.model.reading import Reading, shape_of
from surgery.core.graph import Node, Tensor
from surgery.transforms.optimise.storage import SetProducer

USUAL_GATES = ["Sigmoid", "Tanh", "Tanh"]


@barracuda_rule(
    "barracuda-recurrent-form",
    errors=[r"Unsupported attribute (direction|activations|clip|input_forget|layout)"],
)
def recurrent_form(reading: Reading) -> Iterator[Finding]:
    """Barracuda's LSTM runs forwards with the usual gates, and before 2.0 for one step a call."""
    for node in reading.nodes("LSTM"):
        if fault := _fault(node, reading):
            yield Finding(node, fault)


@barracuda_rule("barracuda-hidden-state", severity="warning")
def hidden_state(reading: Reading) -> Iterator[Finding]:
    """Barracuda carries an LSTM's state from call to call itself, and ignores what ONNX gives it.

    The first call is right if the state starts at zero. Before 2.0 this holds for every LSTM, and
    later for one with no initial state, or in the layout of an old ML-Agents policy.
    """
    for node in reading.nodes("LSTM"):
        given = node.input(5) and node.input(6)
        if reading.version < "2.0" or not given or _is_old_policy(node, reading):
            fix = unroll(reading.own(node), reading.program, reading.target)
            yield Finding(node, "gets its state from Barracuda's memory of the last call", fix)


@barracuda_rule(
    "barracuda-legacy-importer",
    severity="warning",
    errors=[r"Using legacy importer since legacy LSTM network was detected"],
)
def legacy_importer(reading: Reading) -> Iterator[Finding]:
    """From 2.0 on, the old importer reads a tf2onnx model with `recurrent_in` and `recurrent_out`.

    The other rules describe the usual importer, so they cannot vouch for such a model.
    """
    if reading.producer == "tf2onnx" and _has_recurrent_ports(reading):
        message = "the model's names and its producer, tf2onnx, make Barracuda use its old importer"
        fix = Fix(SetProducer(), safety="interface", effect="Unity keeps the :0 in names")
        yield Finding(None, message, fix)


def _fault(node: Node, reading: Reading) -> str | None:
    attrs = node.attrs
    steps, batch, *_ = *shape_of(node.inputs[0]), None, None  # the shape may be unknown
    directions = ("forward", "reverse") if steps == 1 else ("forward",)
    if attrs.get("direction", "forward") not in directions:
        return "runs backwards too, which Barracuda ignores"
    altered = any(attrs.get(name) for name in ("clip", "input_forget", "layout"))
    if altered or attrs.get("activations", USUAL_GATES) != USUAL_GATES:
        return "has gates or a layout that Barracuda ignores"
    if node.input(4) or node.input(7):
        return "has sequence lengths or peepholes, which Barracuda ignores"
    if not reading.parsed.issuperset(tensor for tensor in node.inputs[1:4] if tensor.name):
        return "has computed weights, which the importer cannot read"
    if reading.version >= "2.0":
        skips_bias = len(node.inputs) > 3 and not node.input(3)
        return "has a state and no bias, which the importer cannot read" if skips_bias else None
    through_nodes = all(state and state.producer for state in (node.input(5), node.input(6)))
    if not through_nodes or len(node.outputs) < 3 or not node.input(3):
        return "needs a bias, three outputs, and a state that comes through nodes"
    # ML-Agents feeds the state itself, with a row for each agent.
    if steps != 1 or (batch != 1 and not reading.target.ml_agents_version):
        return "has several steps or samples, and Barracuda keeps state for one"
    return None


def _is_old_policy(node: Node, reading: Reading) -> bool:
    if reading.producer != "pytorch":
        return False
    slices = (t.producer for t in node.inputs if t.producer and t.producer.op == "Slice")
    sliced = any(part.inputs[0].name == "recurrent_in" for part in slices)
    return _mentions(reading.graph.inputs, "memories") or (sliced and _has_recurrent_ports(reading))


def _has_recurrent_ports(reading: Reading) -> bool:
    graph = reading.graph
    return _mentions(graph.inputs, "recurrent_in") and _mentions(graph.outputs, "recurrent_out")


def _mentions(ports: Iterable[Tensor], word: str) -> bool:
    return any(word in port.name for port in ports)
