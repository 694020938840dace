"""Fewer outputs, and nothing that only the others needed."""

from collections.abc import Collection

from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.changes import Change, Derived, Dropped, Formula
from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Tensor, Variable, upstream
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.names import find
from surgery.core.program import Program
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs


@transform("keep_outputs")
class KeepOutputs:
    """Keep the named outputs and delete whatever only the others needed.

    Options:
        names: The outputs to keep. They stay in the model's own order.
        keep_constants: Also keep ML-Agents' constants, such as `version_number`.
        keep_state: Also keep the state that those outputs need, such as `recurrent_out`.
        keep_inputs: Keep inputs that nothing reads any more.
    """

    names: tuple[str, ...]
    keep_constants: bool = True
    keep_state: bool = True
    keep_inputs: bool = False

    def apply(self, program: Program) -> Change:
        wired = {wire.output for wire in program.state}
        state = [tensor for tensor in program.graph.outputs if tensor.name in wired]
        kept = {find(name, program.outputs + state, "output").name for name in self.names}
        if kept <= wired:
            message = "only state is named" if kept else "no output is named"
            raise SurgeryError(message, f"choose from {listing(t.name for t in program.outputs)}")
        needed = _state_needed_by(kept, program) if self.keep_state else set()
        if needed:
            kept |= needed
            names = listing(sorted(needed))
            program.notes.append(f"kept {names}, the state that the next call needs")
        if self.keep_constants:
            kept |= {tensor.name for tensor in program.outputs if is_policy_constant(tensor.name)}
        else:
            _forget_constants(program, {c.name for c in program.graph.constants} - kept)
        dropped = [tensor for tensor in program.outputs if tensor.name not in kept]
        change = drop_outputs(program, dropped, keep_inputs=self.keep_inputs)
        program.trim_interface()
        if lost := (kept & wired) - {wire.output for wire in program.state}:
            program.notes.append(f"dropped {listing(sorted(lost))}, state that no output needs")
        return change


@transform("drop_outputs")
class DropOutputs:
    """Delete the named outputs and whatever only they needed.

    Options:
        names: The outputs to drop.
        keep_inputs: Keep inputs that nothing reads any more.
    """

    names: tuple[str, ...]
    keep_inputs: bool = False

    def apply(self, program: Program) -> Change:
        dropped = [program.find_output(name) for name in self.names]
        if set(dropped) == set(program.outputs):
            raise SurgeryError("that would drop every output", "leave at least one")
        _forget_constants(program, {tensor.name for tensor in dropped})
        return drop_outputs(program, dropped, keep_inputs=self.keep_inputs)


@transform("drop_unused_inputs")
class DropUnusedInputs:
    """Delete the inputs that no output depends on."""

    def apply(self, program: Program) -> Change:
        return drop_outputs(program, (), keep_inputs=False)


def drop_outputs(program: Program, dropped: Collection[Tensor], *, keep_inputs: bool) -> Dropped:
    names = tuple(tensor.name for tensor in dropped)
    read_by_tail = {tensor.name for tensor in program.tail.graph.inputs} if program.tail else set()
    program.internal_outputs |= read_by_tail.intersection(names)
    for half in program.halves:
        unwanted = {t for t in dropped if t.name not in program.internal_outputs}
        half.graph.outputs = [t for t in half.graph.outputs if t not in unwanted]
    if keep_inputs:
        return Dropped(names)
    program.trim_interface()
    needed = {tensor for half in program.halves for tensor in upstream(half.graph.outputs)[1]}
    unused = [tensor for tensor in program.inputs if tensor not in needed]
    for half in program.halves:
        half.graph.inputs = [tensor for tensor in half.graph.inputs if tensor not in unused]
    return Dropped(names, tuple(tensor.name for tensor in unused))


def _state_needed_by(kept: set[str], program: Program) -> set[str]:
    """The outputs that feed what `kept` reads in either half, at this call or a later one."""
    pairs, state = find_state_pairs(program), set[str]()
    while True:
        read = kept | state
        for half in reversed(program.halves):
            _, reached = upstream(tensor for tensor in half.graph.outputs if tensor.name in read)
            read |= {tensor.name for tensor in half.graph.inputs if tensor in reached}
        more = {output for name, output in pairs.items() if name in read} - kept - state
        if not more:
            return state
        state |= more


def _forget_constants(program: Program, names: set[str]) -> None:
    """ML-Agents' constants outlive clean-up for as long as the graph lists them."""
    unwanted = set(filter(is_policy_constant, names))
    program.graph.constants = [c for c in program.graph.constants if c.name not in unwanted]


@transform("copy_echoed_inputs")
class CopyEchoedInputs:
    """Where an input is listed as an output too, give that output the name NAME_out.

    A tail, which no importer reads, stays as it is.
    """

    def apply(self, program: Program) -> Change:
        graph, formulas = program.graph, {}
        for index, tensor in enumerate(graph.outputs):
            if tensor in graph.inputs:
                copy = Variable(program.tensor_names.fresh(f"{tensor.name}_out"))
                graph.outputs[index] = copy
                graph.nodes.append(Node("Identity", "", {}, [tensor], [copy]))
                formulas[copy.name] = Formula((tensor.name,), lambda value: value)
        return Derived(formulas)
