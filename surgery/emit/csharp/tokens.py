"""A text model's token ids, and the inputs that follow from them."""

import re
from dataclasses import dataclass

from surgery.core.graph import Dim, Tensor, is_float
from surgery.core.graph.conventions import PAST_NAME
from surgery.core.graph.names import bare
from surgery.core.program import Program
from surgery.emit.csharp.names import CSharpNames
from surgery.emit.shared.printing import fill

IDS_NAME = re.compile(r"(input_?)?(word_)?(ids|tokens?)|token_ids", re.IGNORECASE)
LENGTH_NAME = re.compile(r"(input|text|token)s?_len(gths?|s)?", re.IGNORECASE)
# By an input's name, its value at place `i`: where there is a token, and where there is padding.
FOLLOWERS = {
    "attention_mask": ("1", "0"),
    "input_mask": ("1", "0"),
    "token_type_ids": ("0", "0"),
    "input_type_ids": ("0", "0"),
    "segment_ids": ("0", "0"),
    "position_ids": ("i", "i"),
}


@dataclass(frozen=True)
class Tokens:
    ids: Tensor
    followers: tuple[Tensor, ...]  # shaped like the ids
    lengths: tuple[Tensor, ...]  # each holds how many there are

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return (self.ids, *self.followers, *self.lengths)

    @property
    def fixed_length(self) -> int | None:
        length = (self.ids.shape or ())[-1]
        return length if isinstance(length, int) else None

    @property
    def can_pad(self) -> bool:
        return bool(self.lengths) or any("mask" in tensor.name for tensor in self.followers)


def tokens_of(program: Program) -> Tokens | None:
    rows = [t for t in program.inputs if t.rank == 2 and _may_be_one((t.shape or ())[0])]
    whole = [t for t in rows if not is_float(t.dtype) and bare(t.name) not in FOLLOWERS]
    lengths = [t for t in program.inputs if t.rank == 1 and LENGTH_NAME.fullmatch(bare(t.name))]
    named = [tensor for tensor in whole if IDS_NAME.fullmatch(bare(tensor.name))]
    found = named or (whole if lengths else [])
    # Where the caller passes a cache, the mask and the positions cover its tokens too.
    if len(found) != 1 or any(PAST_NAME.search(tensor.name) for tensor in program.inputs):
        return None
    (ids,) = found
    followers = [t for t in rows if bare(t.name) in FOLLOWERS and _is_as_long(t, ids)]
    return Tokens(ids, () if program.state else tuple(followers), tuple(lengths))


def token_methods(tokens: Tokens, names: CSharpNames, *, has_state: bool) -> str:
    """A model with state also takes one token, as it does at most calls."""
    ids, length = names.field(tokens.ids), tokens.fixed_length
    others = [names.field(tensor) for tensor in tokens.inputs[1:]]
    body = []
    if length:
        holds, wanted = ("<=", "at most ") if tokens.can_pad else ("==", "")
        body.append(f'Require(ids.Count {holds} {length}, "the model takes {wanted}{length} ids");')
    size = length or "ids.Count"
    is_padded = bool(length and tokens.can_pad)
    entries = [("ids[i]", "0"), *(FOLLOWERS[bare(tensor.name)] for tensor in tokens.followers)]
    loop = []
    for tensor, (token, padding) in zip((tokens.ids, *tokens.followers), entries, strict=True):
        value = f"i < ids.Count ? {token} : {padding}" if is_padded and token != padding else token
        body.append(f"{names.field(tensor)}.FitRow({size});")
        loop.append(f"{names.field(tensor)}[i] = {value};")
    for field in map(names.field, tokens.lengths):
        body.append(f"{field}.FitLike({field}, 0, 1)[0] = ids.Count;")
    return fill(
        "tokens.cs.in",
        field=ids,
        others=f", and {' and '.join(others)} to match" if others else "",
        body=body,
        size=size,
        loop=loop,
        one_token=[fill("token.cs.in", **names.members)] if has_state else [],
        **names.members,
    )


def _may_be_one(dim: Dim) -> bool:
    return isinstance(dim, str) or dim == 1


def _is_as_long(tensor: Tensor, ids: Tensor) -> bool:
    own, theirs = (tensor.shape or ())[1], (ids.shape or ())[1]
    return own == theirs or (isinstance(own, str) and isinstance(theirs, str))
