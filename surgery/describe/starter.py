"""The recipe that `surgery init` writes: what suits the model is on, and choices are commented."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from surgery.core.analysis.soundness import require_sound
from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.steps import Step, Transform
from surgery.core.graph import is_named
from surgery.core.graph.conventions import is_policy_constant, state_pairs_by_name
from surgery.core.graph.ops import RECURRENT_LAYERS
from surgery.core.graph.symbols import public_name
from surgery.core.program import Port, Program
from surgery.readers.source import Source
from surgery.recipe.writer import Passage, recipe_text
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.select_outputs import KeepOutputs
from surgery.transforms.optimise.fold_constants import FoldConstants
from surgery.transforms.optimise.simplify import Simplify
from surgery.transforms.recurrent.step_recurrent import StepRecurrent
from surgery.transforms.recurrent.unroll_recurrent import UnrollRecurrent
from surgery.transforms.recurrent.wire_state import WireState
from surgery.transforms.tail.cutting.plan import dynamic_nodes
from surgery.transforms.tail.split_tail import SplitTail

EXAMPLE_SIZE = 64


def starter_recipe(source: Path) -> str:
    """Each step that is on has been tried on the model."""
    program = Source.open(source).load()
    require_sound(program, source)
    heading = [
        f"A starter recipe for {source.name}. Steps run from top to bottom.",
        f"Try it:  surgery apply THIS_FILE {source.name} --dry-run",
        "`surgery list steps` shows every step, and `surgery explain STEP` its options.",
        "Add `target: NAME` to check the result, and `emit: [csharp]` to get host code.",
        *(f"input  {Port.of(tensor)}" for tensor in program.inputs),
        *(f"output {Port.of(tensor)}" for tensor in program.outputs),
    ]
    passages = [_tried(passage, program) for passage in _suggestions(program)]
    return recipe_text(heading, {}, passages)


def _suggestions(program: Program) -> Iterator[Passage]:
    """Each looks at the program as the steps before it have left it."""
    outputs = [tensor.name for tensor in program.outputs if not is_policy_constant(tensor.name)]
    if len(outputs) > 1:
        comment = "Name only the outputs that you read, and the rest of the model goes."
        yield _choice(comment, KeepOutputs(names=tuple(outputs)))
    counters = [t.name for t in program.inputs if t.size == 1 and t.dtype and t.dtype.kind == "i"]
    if counters:
        comment = "Make an input a constant, if you always pass the same value."
        yield _choice(comment, PinInputs(values=dict.fromkeys(counters, 1)))
    if any(tensor.static_shape is None for tensor in program.inputs):
        yield _passage("Run one sample at a time.", FixShapes(batch=1))
    free = [str(public_name(d)) for t in program.inputs for d in t.shape or () if is_named(d)]
    if free:
        comment = "These sizes are still free. Put in the ones that you use."
        yield _choice(comment, FixShapes(dims=dict.fromkeys(free, EXAMPLE_SIZE)))
    yield _passage("Work out all that does not depend on the inputs' values.", FoldConstants())
    if recurrent := dict.fromkeys(node.op for node in program.nodes(*RECURRENT_LAYERS, "Scan")):
        comment = f"Either spell {listing(recurrent)} out for each time step,"
        yield _choice(comment, UnrollRecurrent())
        comment = "or take one time step a call, and let the host carry the state."
        yield _choice(comment, StepRecurrent())
    elif state_pairs_by_name((tensor.name for tensor in program.inputs), outputs):
        yield _choice("Let the generated host code carry the state between calls.", WireState())
    dynamic = dict.fromkeys(node.op for node in dynamic_nodes(program))
    if dynamic and not recurrent:
        comment = f"The sizes after {listing(dynamic)} depend on data. Move that part to the host."
        yield _passage(comment, SplitTail())
    yield _passage("Fuse and merge nodes.", Simplify())


def _passage(comment: str, step: Transform) -> Passage:
    return Passage([comment], [Step(step)])


def _choice(comment: str, step: Transform) -> Passage:
    return replace(_passage(comment, step), commented_out=True)


def _tried(passage: Passage, program: Program) -> Passage:
    if passage.commented_out:
        return passage
    backup = program.copy()
    try:
        for step in passage.steps:
            step.run(program)
    except SurgeryError as error:
        program.restore(backup)
        comments = [*passage.comments, f"Off, as the step refuses this model: {error.message}"]
        return replace(passage, comments=comments, commented_out=True)
    return passage
