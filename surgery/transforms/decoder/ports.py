"""What each input and output of a decoder is for."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Tensor, Variable
from surgery.core.program import Port, Program
from surgery.transforms.recurrent.analysis.buffers import growing_axis, trimming_of
from surgery.transforms.recurrent.analysis.state_pairs import find_state_pairs

EXPORT_WITH_PAST = (
    "export it with its cache, as Optimum's tasks that end in -with-past do, and take the merged "
    "decoder if there is one"
)
KEEP_ALL_KEYS = "export it with a cache that keeps every key, as Optimum does"


class Cache(NamedTuple):
    past: Variable
    present: Tensor
    axis: int  # of the tokens


@dataclass(frozen=True)
class DecoderPorts:
    tokens: Variable
    caches: list[Cache]  # of self-attention, which grow
    sources: list[Cache]  # of cross-attention, which a merged decoder fills at its first call
    mask: Variable | None
    positions: list[Variable]
    switch: Variable | None  # of a merged decoder's If

    @classmethod
    def of(cls, program: Program) -> "DecoderPorts":
        caches, sources = [], []
        for taker, giver in find_state_pairs(program).items():
            past, present = program.find_input(taker), program.find_output(giver)
            if past.static_shape is None and (cut := trimming_of(present)):
                message = f"{cut} drops the oldest keys, so the cache does not tell the position"
                raise SurgeryError(message, KEEP_ALL_KEYS)
            if (axis := growing_axis(past, present)) is not None:
                caches.append(Cache(past, present, axis))
            else:
                sources.append(Cache(past, present, (past.rank or 0) - 2))
        if not caches:
            raise SurgeryError(
                "the model has no cache that grows with each token", EXPORT_WITH_PAST
            )
        switch = _named(program, "use_cache_branch")
        if sources and not switch:
            message = f'"{sources[0].past.name}" is state of another kind than a cache of keys'
            raise SurgeryError(message, "carry it all with wire_state, and feed the mask yourself")
        tokens = _named(program, "(decoder_)?input_ids", "(decoder_)?inputs_embeds")
        tokens = tokens or program.inputs[0]
        if (tokens.rank or 0) < 2:
            message = f"{Port.of(tokens)} does not hold a row of tokens for each batch"
            raise SurgeryError(message, "name the tokens' input input_ids, with rename")
        mask = _named(program, "decoder_attention_mask", "attention_mask")
        if mask and mask.rank != 2:
            message = f"{Port.of(mask)} is not the usual mask of [batch, tokens]"
            raise SurgeryError(
                message, "carry the cache with wire_state, and feed the mask yourself"
            )
        positions = [_named(program, name) for name in ("position_ids", "cache_position")]
        return cls(tokens, caches, sources, mask, list(filter(None, positions)), switch)

    @property
    def made_inside(self) -> list[Variable]:
        return list(filter(None, [self.mask, *self.positions, self.switch]))


def _named(program: Program, *patterns: str) -> Variable | None:
    inputs = (t for pattern in patterns for t in program.inputs if re.fullmatch(pattern, t.name))
    return next(inputs, None)
