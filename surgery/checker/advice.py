"""Leaves out of a finding's help the options that cannot help with this model."""

import re
from functools import cached_property

from surgery.checker.target import Target
from surgery.core.graph import Node, is_named, upstream
from surgery.core.graph.symbols import public_name
from surgery.core.program import Program
from surgery.transforms.policy.shared.contract import Policy

# Each choice in a help text stands on its own, between these.
BETWEEN_CHOICES = re.compile(r"(; or |; |, or )")


class Advice:
    def __init__(self, program: Program, target: Target) -> None:
        self._program, self._target = program, target

    def useful_part(self, help: str, node: str | None) -> str:
        """`node` is the name of the finding's subject."""
        first, *rest = BETWEEN_CHOICES.split(help)
        choices = zip(["", *rest[::2]], [first, *rest[1::2]], strict=True)
        kept = [(joint, text) for joint, text in choices if text and self._can_help(text, node)]
        useful = "".join(joint + text if at else text for at, (joint, text) in enumerate(kept))
        if len(names := dict.fromkeys(filter(is_named, self._open_sizes))) == 1:
            return useful.replace("--dim NAME=", f"--dim {public_name(*names)}=")
        return useful

    def _can_help(self, choice: str, node: str | None) -> bool:
        if "--dim" in choice:
            return bool(self._open_sizes) and not self._stays_foreign
        if "--pin NAME" in choice:
            return any((t.rank or 0) < 2 or t.size == 1 for t in self._program.inputs)
        if "--range" in choice:
            return not any(bounds.finite for bounds in self._program.ranges.values())
        if "--keep" in choice:
            return len(self._program.outputs) > 1 and node not in self._needed_by_all
        return True

    @cached_property
    def _open_sizes(self) -> list[str]:
        """Those that a sample gave are not open, nor is a batch that has to stay free."""
        firsts = (tensor.shape[0] for tensor in self._program.inputs if tensor.shape)
        batches = set(firsts) if self._target.free_batch else set()
        return [
            dim
            for tensor in self._program.inputs
            if tensor.name not in self._target.sample_shapes
            for dim in (("?", "?") if tensor.shape is None else tensor.shape)
            if isinstance(dim, str) and dim not in batches
        ]

    @cached_property
    def _stays_foreign(self) -> bool:
        """No size makes a policy for package 1 of another trainer's model."""
        return self._target.ml_agents_version == 1 and Policy.view(self._program).is_foreign

    @cached_property
    def _needed_by_all(self) -> set[str]:
        first, *others = self._program.graph.outputs
        needed: set[Node] = upstream([first])[0]
        for output in others:
            if needed:
                needed &= upstream([output])[0]
        return {node.name for node in needed}
