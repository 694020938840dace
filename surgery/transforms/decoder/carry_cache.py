"""A decoder takes only its new tokens, and its cache becomes state."""

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.changes import Chain, Change, Derived, Dropped, Formula
from surgery.core.contract.state import Threaded
from surgery.core.contract.steps import transform
from surgery.core.graph import Tensor
from surgery.core.program import Port, Program, StateWire
from surgery.core.shapes.rules import TO_THE_END
from surgery.rewrite import Builder
from surgery.transforms.decoder.counting import count_inside
from surgery.transforms.decoder.fixed_length import fix_length
from surgery.transforms.decoder.merged import SOURCE_AXIS, take_later_branch
from surgery.transforms.decoder.ports import Cache, DecoderPorts
from surgery.transforms.optimise.fold_constants import FoldConstants

OLDEST_OPSET = 11  # which has Range
LONGEST = 1 << 16


@transform("carry_cache")
class CarryCache:
    """Make a decoder's cache of keys and values state, which starts empty.

    The attention mask and the positions are computed inside, so a call takes only the new tokens,
    and gives their logits. Other inputs, such as an encoder's output, stay, and have to keep their
    value until the next reset. A merged decoder's If on `use_cache_branch` goes.

    Options:
        max_length: Fix every size, for at most this many tokens and one a call. Generated code
            reports one more as an error.
        source_length: Fix the length of the other inputs, as `max_length` needs.
        pick_token: Give `next_token`, the likeliest after the call's last, in place of the logits.
    """

    max_length: int | None = None
    source_length: int | None = None
    pick_token: bool = False

    def __post_init__(self) -> None:
        for name, least in (("max_length", 2), ("source_length", 1)):
            if (size := getattr(self, name)) is not None and not least <= size <= LONGEST:
                raise SurgeryError(
                    f"{name} is {size}", f"give a number from {least} to {LONGEST:,}"
                )

    def apply(self, program: Program) -> Change:
        _require_plain(program)
        FoldConstants().apply(program)
        program.tidy()
        ports = DecoderPorts.of(program)
        change = _threading(program, ports, self.max_length)
        wired = ports.caches if self.max_length else [*ports.caches, *ports.sources]
        wires = [(cache.past.name, cache.present.name, cache.axis) for cache in wired]
        self._fix_sizes(program, ports)
        take_later_branch(program, ports, keep_sources=not self.max_length)
        count_inside(program, ports)
        program.tidy()
        FoldConstants().apply(program)
        program.tidy()
        if self.max_length:
            counter = fix_length(program, ports.caches, self.max_length)
            program.state = [*(StateWire(past, present) for past, present, _ in wires), counter]
        else:
            program.state = [StateWire(past, present, growing=at) for past, present, at in wires]
        program.notes += self._notes(ports)
        return Chain([*change, _pick_token(program) if self.pick_token else None])

    def _fix_sizes(self, program: Program, ports: DecoderPorts) -> None:
        sizes = {ports.tokens: 1} if self.max_length else {}
        own = {ports.tokens, *ports.made_inside, *(c.past for c in ports.caches + ports.sources)}
        if self.source_length:
            sizes |= {tensor: self.source_length for tensor in program.inputs if tensor not in own}
        for tensor, size in sizes.items():
            dims = enumerate(tensor.shape or ())
            tensor.shape = tuple(
                size if axis == SOURCE_AXIS and isinstance(dim, str) else dim for axis, dim in dims
            )

    def _notes(self, ports: DecoderPorts) -> list[str]:
        limit = f"holds up to {self.max_length:,} tokens" if self.max_length else "starts empty"
        notes = [f"the cache, of {len(ports.caches)} tensors, is state and {limit}"]
        if ports.sources and self.max_length:
            notes.append("with fixed sizes, each call computes the keys of the encoder's output")
        elif ports.sources:
            notes.append("the encoder's output is read at the first call: reset before another")
        return notes


def _require_plain(program: Program) -> None:
    if program.state or program.tail:
        raise SurgeryError("the model has state or a tail already", "put this step before those")
    if program.opset < OLDEST_OPSET:
        message = f"the model has opset {program.opset}"
        raise SurgeryError(message, f"raise that to {OLDEST_OPSET} or more with set_opset")


def _threading(program: Program, ports: DecoderPorts, limit: int | None) -> list[Change]:
    def described(caches: list[Cache]) -> dict[str, tuple[Port, int]]:
        return {cache.present.name: (Port.of(cache.past), cache.axis) for cache in caches}

    caches = ports.caches + ports.sources
    gone = [*ports.made_inside, *(cache.past for cache in caches)]
    results = [t for t in program.outputs if all(t is not cache.present for cache in caches)]
    threaded = Threaded(
        ports.tokens.name,
        described(ports.caches),
        described(ports.sources),
        ports.mask and Port.of(ports.mask),
        tuple(map(Port.of, ports.positions)),
        ports.switch and Port.of(ports.switch),
        frozenset(tensor.name for tensor in results if _is_for_each_token(tensor, ports.tokens)),
        frozenset(t.name for t in program.inputs if t not in gone and t is not ports.tokens),
        limit,
    )
    return [threaded, Dropped(inputs=tuple(tensor.name for tensor in gone))]


def _is_for_each_token(result: Tensor, tokens: Tensor) -> bool:
    """Some exports give the logits of the last token alone."""
    shape = result.shape
    return shape is None or (len(shape) > 2 and (shape[1] != 1 or (tokens.shape or ())[1] == 1))


def _pick_token(program: Program) -> Change:
    logits = next((t for t in program.outputs if t.name == "logits"), program.outputs[0])
    if logits.rank != 3:
        message = f"{Port.of(logits)} does not hold [batch, tokens, vocabulary]"
        raise SurgeryError(message, "leave out pick_token")
    b = Builder(program, "next_token")
    last = b.slice(logits, 1, -1, TO_THE_END)
    token = b.op("ArgMax", last, axis=2, keepdims=0)
    token.name = program.tensor_names.fresh("next_token")
    program.graph.outputs[program.graph.outputs.index(logits)] = token
    return Derived({token.name: Formula((logits.name,), lambda x: np.argmax(x[:, -1:], axis=2))})
