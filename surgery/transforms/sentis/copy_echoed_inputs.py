"""Outputs of their own for inputs that a model hands straight back."""

from surgery.core.contract.changes import Change, Derived, Formula
from surgery.core.contract.steps import transform
from surgery.core.graph import Node, Variable
from surgery.core.program import Program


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
