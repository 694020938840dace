"""`--emit python`: a module with the class `Model`."""

import json
from pathlib import Path
from string import Template

from surgery.core.emitters import Emission, emitter
from surgery.core.program import Port

TEMPLATE = Path(__file__).with_name("templates") / "model.py.in"


@emitter("python")
def emit_python(emission: Emission) -> None:
    """A Python class that runs the model, carries its state and runs its tail in NumPy."""
    program, model = emission.program, emission.bundle.model
    ports = {tensor.name: Port.of(tensor).as_json() for tensor in program.graph.inputs}
    inputs = [f"    {name!r}: ({p['dtype']!r}, {p['shape']!r}),\n" for name, p in ports.items()]
    state = [
        f"    {w.input!r}: ({w.output!r}, {json.dumps(0 if w.initial is None else w.initial.tolist())}),\n"  # noqa: E501
        for w in program.state
    ]
    text = Template(TEMPLATE.read_text(encoding="utf-8")).substitute(
        model=repr(model.name),
        inputs="".join(inputs),
        state="".join(state),
        outputs=repr([tensor.name for tensor in program.outputs]),
    )
    model.with_suffix(".py").write_text(text, encoding="utf-8", newline="\n")
