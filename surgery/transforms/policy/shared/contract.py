"""What ML-Agents' C# side looks for in a model. It finds everything by name."""

import re
from dataclasses import dataclass

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Tensor, Variable, is_float
from surgery.core.graph.conventions import is_policy_constant
from surgery.core.graph.names import bare
from surgery.core.program import Program

CONTINUOUS, DISCRETE, OLD_ACTION = "continuous_actions", "discrete_actions", "action"
ACTIONS = (CONTINUOUS, DISCRETE, OLD_ACTION)
TWINS = {name: f"deterministic_{name}" for name in (CONTINUOUS, DISCRETE)}
SIZE_CONSTANTS = {
    CONTINUOUS: "continuous_action_output_shape",
    DISCRETE: "discrete_action_output_shape",
}
MASKS, MEMORY_IN, MEMORY_OUT = "action_masks", "recurrent_in", "recurrent_out"
OBSERVATION = re.compile(r"obs_\d+|vector_observation|visual_observation_\d+")
COUNTERS = ("batch_size", "sequence_length")
PREVIOUS_ACTION = "prev_action"
INTEGER_INPUTS = (*COUNTERS, PREVIOUS_ACTION)
OTHER_INPUTS = (MASKS, MEMORY_IN, "epsilon", *INTEGER_INPUTS)
# Package 1.x knows a memory only by the halves that Barracuda splits it into.
MEMORY_HALVES = ("_h", "_c")


@dataclass(frozen=True)
class Policy:
    """A model as ML-Agents sees it. The keys lack TensorFlow's `:0`."""

    inputs: dict[str, Variable]
    outputs: dict[str, Tensor]
    constants: dict[str, Tensor]  # outputs or not

    @classmethod
    def view(cls, program: Program) -> "Policy":
        graph = program.graph
        stored = [t for t in (*graph.constants, *graph.outputs) if is_policy_constant(t.name)]
        return cls(
            {bare(tensor.name): tensor for tensor in graph.inputs},
            {bare(tensor.name): tensor for tensor in graph.outputs},
            {bare(tensor.name): tensor for tensor in stored if tensor.value is not None},
        )

    @classmethod
    def of(cls, program: Program) -> "Policy":
        policy = cls.view(program)
        if not policy.is_recognised:
            raise SurgeryError(
                "this is not an ML-Agents policy, as it has no version_number or memory_size",
                "use keep_outputs on any other model, or wrap_policy to run it in ML-Agents",
            )
        return policy

    @property
    def is_recognised(self) -> bool:
        return "version_number" in self.constants or "memory_size" in self.constants

    @property
    def is_foreign(self) -> bool:
        """Neither a policy, nor one that has lost its constants."""
        old = self.outputs.get(OLD_ACTION)
        acts = self.has_new_actions or (old is not None and is_float(old.dtype))
        return not self.is_recognised and not (acts and self.observations)

    def numbers(self, constant: str) -> tuple[int, ...]:
        """Empty if the constant is missing."""
        value = self.constants[constant].value if constant in self.constants else None
        return () if value is None else tuple(map(int, value.ravel()))

    def number(self, constant: str) -> int | None:
        return next(iter(self.numbers(constant)), None)

    @property
    def version(self) -> int | None:
        return self.number("version_number")

    @property
    def observations(self) -> dict[str, Variable]:
        """Each kind in the order of its numbers."""
        names = sorted(filter(OBSERVATION.fullmatch, self.inputs), key=lambda n: (len(n), n))
        return {name: self.inputs[name] for name in names}

    @property
    def has_new_actions(self) -> bool:
        """Whether packages from 1.7 on can do without `action`."""
        return any(name in self.outputs for name in (*TWINS, *TWINS.values()))

    @property
    def continuous(self) -> Tensor | None:
        return self._action(CONTINUOUS)

    @property
    def discrete(self) -> Tensor | None:
        return self._action(DISCRETE)

    @property
    def log_probabilities(self) -> list[Tensor]:
        """Version 2's discrete outputs, from which C# samples."""
        old = self.outputs.get(OLD_ACTION) if self.number("is_continuous_control") == 0 else None
        found = [t for t in (self.outputs.get(DISCRETE), old) if t and is_float(t.dtype)]
        return found if self.version == 2 else []

    def reads(self, output: str) -> bool:
        """Whether any package ever looks at this output."""
        memories = (MEMORY_OUT, *(MEMORY_OUT + half for half in MEMORY_HALVES))
        return output in (*ACTIONS, *TWINS.values(), *memories) or is_policy_constant(output)

    def _action(self, kind: str) -> Tensor | None:
        if self.has_new_actions:
            return self.outputs.get(kind) or self.outputs.get(TWINS[kind])
        old_kind = DISCRETE if self.number("is_continuous_control") == 0 else CONTINUOUS
        return self.outputs.get(OLD_ACTION) if kind == old_kind else None


def width_of(tensor: Tensor) -> int:
    """The number of columns."""
    width = tensor.shape[-1] if tensor.shape else None
    if not isinstance(width, int):
        message = f'the width of "{tensor.name}" is not known'
        raise SurgeryError(message, "fix all sizes but the batch, then run fold_constants")
    return width
